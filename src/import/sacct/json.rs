//! `sacct --json`, from 21.08 on, a job at a time.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::resources::Resources;
use super::{Entry, Recorded};
use crate::domain::accounting::Attempt;
use crate::domain::record::Record;
use crate::domain::text::printable;
use crate::domain::time::Timestamp;
use crate::table::{self, Input, InputError};

/// A job with all the 40,000 steps that Slurm allows by default.
const MAX_JOB_BYTES: usize = 512 << 20;
/// In the year 2106, just below Slurm's markers for no value.
const LAST_SECOND: f64 = 4_294_967_293.0;

#[derive(Deserialize)]
struct JsonJob {
    job_id: u32,
    time: Times,
    name: Option<Text>,
    user: Option<Text>,
    account: Option<Text>,
    partition: Option<Text>,
    cluster: Option<Text>,
    nodes: Option<Text>,
    #[serde(default)]
    comment: Comments,
    #[serde(default)]
    array: Part,
    #[serde(default)]
    het: Part,
    #[serde(default)]
    state: State,
    #[serde(default)]
    tres: Tres,
    steps: Option<Vec<Step>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Times {
    submission: Number,
    start: Number,
    end: Number,
    suspended: Number,
    total: CpuTime,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CpuTime {
    seconds: Number,
    microseconds: Number,
}

#[derive(Default, Deserialize)]
struct Comments {
    job: Option<Text>,
    system: Option<Text>,
    administrator: Option<Text>,
}

/// A place in an array or in a heterogeneous job.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    job_id: Number,
    #[serde(alias = "task_id", alias = "job_offset")]
    index: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    /// One word, or from 23.11 a list of the state and its flags.
    current: Value,
}

impl State {
    /// A requeued attempt is `["PENDING", "REQUEUED"]`: such a flag says more than the state.
    fn word(&self) -> &str {
        const FLAGS: [&str; 6] = ["REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT", "RESIZING", "REVOKED"];
        let words = || self.current.as_array().into_iter().flatten().chain([&self.current]).filter_map(Value::as_str);
        words().find(|word| FLAGS.contains(word)).or_else(|| words().next()).unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
struct Tres {
    allocated: Option<Vec<Count>>,
}

#[derive(Deserialize)]
struct Count {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    count: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    step: StepName,
    time: Times,
    statistics: Statistics,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StepName {
    /// `"extern"`, `{"step_id": "extern"}` or `"7.extern"`, by the release.
    id: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Statistics {
    energy: Energy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Energy {
    consumed: Number,
}

/// Bare or null, or from 23.02 `{"set": true, "infinite": false, "number": 7}`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "Value")]
struct Number(Option<f64>);

impl TryFrom<Value> for Number {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match &value {
            Value::Null => Ok(None),
            Value::Number(number) => Ok(number.as_f64()),
            Value::Object(_) => {
                Ok(value["number"].as_f64().filter(|_| value["set"] == true && value["infinite"] != true))
            }
            _ => Err("expected a number"),
        }
        .map(Self)
    }
}

impl Number {
    fn time(self) -> Option<Timestamp> {
        self.0
            .filter(|seconds| (1.0..=LAST_SECOND).contains(seconds))
            .map(|seconds| Timestamp::from_seconds(seconds as i64))
    }
}

/// Slurm passes on whatever bytes a user typed.
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Lossy;
        impl Visitor<'_> for Lossy {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text, E> {
                Ok(Text(table::tidy(&table::decode(bytes)).into_owned()))
            }
        }
        input.deserialize_bytes(Lossy)
    }
}

impl JsonJob {
    fn entry(self) -> Result<Entry, String> {
        let text = |text: Option<Text>| text.map(|text| text.0).unwrap_or_default();
        let part = |part: &Part| part.job_id.0.filter(|&id| id > 0.0).zip(part.index.0);
        let label = match (part(&self.array), part(&self.het)) {
            (Some((array, task)), _) => format!("{array}_{task}"),
            (_, Some((leader, offset))) => format!("{leader}+{offset}"),
            _ => self.job_id.to_string(),
        };
        let name = |count: &Count| match count.name.as_deref() {
            None | Some("") => count.kind.clone(),
            Some(name) => format!("{}/{name}", count.kind),
        };
        let counts: Vec<_> =
            self.tres.allocated.iter().flatten().filter_map(|count| Some((name(count), count.count.0?))).collect();
        let held = Resources::from_counts(counts.iter().map(|(name, count)| (name.as_str(), *count)));
        let steps = self.steps.unwrap_or_default();
        let is_extern = |id: &Value| id.as_str().or(id["step_id"].as_str()).is_some_and(|id| id.ends_with("extern"));
        let cpu_seconds =
            |time: &Times| time.total.seconds.0.unwrap_or(0.0) + time.total.microseconds.0.unwrap_or(0.0) / 1e6;
        let attempt = Attempt {
            id: self.job_id,
            label,
            name: text(self.name),
            user: text(self.user),
            account: text(self.account),
            partition: text(self.partition),
            comment: text(self.comment.job),
            submit: self.time.submission.time(),
            suspended_seconds: self.time.suspended.0.unwrap_or(0.0).max(0.0),
            node_list: text(self.nodes),
            nodes: held.nodes,
            cores: held.cores,
            gpus: held.gpus,
            memory_mb: held.memory_mb,
            // Some releases leave the job's own total at 0.
            cpu_seconds: Some(cpu_seconds(&self.time).max(steps.iter().map(|step| cpu_seconds(&step.time)).sum())),
            joules: counts.iter().find(|(name, _)| name == "energy").map(|&(_, joules)| joules),
            extern_joules: steps
                .iter()
                .find(|step| is_extern(&step.step.id))
                .and_then(|step| step.statistics.energy.consumed.0),
            ..Attempt::default()
        };
        let comments = [text(self.comment.system), text(self.comment.administrator)];
        let record = comments.iter().find_map(|comment| Record::find(comment)).map_or("", Record::as_str).into();
        Entry::of(
            Recorded { attempt, record, cluster: text(self.cluster) },
            self.state.word(),
            self.time.start.time(),
            self.time.end.time(),
        )
    }
}

pub fn read(
    mut input: Input,
    take: &mut dyn FnMut(Result<Entry, InputError>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let file = input.name().to_owned();
    let (room, mut failure) = (Cell::new(MAX_JOB_BYTES), None);
    let mut each = |job: JsonJob| {
        room.set(MAX_JOB_BYTES);
        let place = format!("job {}", job.job_id);
        let entry = job.entry().map_err(|problem| InputError::Row { file: file.clone(), place, problem });
        take(entry).map_err(|error| failure = Some(error)).is_ok()
    };
    let mut parser =
        serde_json::Deserializer::from_reader(BufReader::new(Limited { source: input.bytes(), room: &room }));
    // Dumps that were joined follow each other.
    let outcome = loop {
        match parser.deserialize_map(Jobs(&mut each)) {
            Ok(()) if parser.end().is_err() => {}
            outcome => break outcome,
        }
    };
    match (failure, outcome) {
        (Some(failure), _) => Err(failure),
        (None, outcome) => outcome.map_err(|cause| {
            let cause: String = printable(&cause.to_string()).chars().take(300).collect();
            InputError::File { file, problem: format!("it is not the output of sacct --json: {cause}") }.into()
        }),
    }
}

/// Visits the document, and then its list of jobs. The function says whether to go on.
struct Jobs<'a>(&'a mut dyn FnMut(JsonJob) -> bool);

impl<'de> Visitor<'de> for Jobs<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of jobs")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut document: A) -> Result<(), A::Error> {
        let mut has_jobs = false;
        while let Some(key) = document.next_key::<String>()? {
            has_jobs |= key == "jobs";
            match key.as_str() {
                "jobs" => document.next_value_seed(Jobs(self.0))?,
                _ => document.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        if has_jobs { Ok(()) } else { Err(de::Error::missing_field("jobs")) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut jobs: A) -> Result<(), A::Error> {
        while let Some(job) = jobs.next_element()? {
            if !self.0(job) {
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Jobs<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_seq(self)
    }
}

struct Limited<'a, R> {
    source: R,
    room: &'a Cell<usize>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer)?;
        let room = self.room.get().checked_sub(read);
        self.room.set(room.ok_or_else(|| io::Error::other(format!("one job takes more than {MAX_JOB_BYTES} bytes")))?);
        Ok(read)
    }
}
