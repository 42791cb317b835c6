//! A table of runs that were measured some other way, such as a site's own benchmarks.

use std::collections::HashMap;

use jiff::tz::TimeZone;
use ring::digest;
use serde::{Deserialize, Serialize};

use super::spool::Spool;
use super::{Import, MAX_SECONDS, Summary};
use crate::domain::accounting::{ceiling, most_joules};
use crate::domain::energy::{Boundary, Sourced};
use crate::domain::job::{Job, JobEnergy, Origin};
use crate::domain::tags::{Channel, Key, Tags, Work};
use crate::domain::time::Timestamp;
use crate::domain::tuning::Tuned;
use crate::store::Store;
use crate::stored::{self, record};
use crate::table::{Column, Input, InputError, Row, Table};

const COLUMNS: [Column; 15] = [
    Column::required("app"),
    Column::required("partition"),
    Column::required("elapsed_s").unit("s"),
    Column::required("energy_j").unit("J"),
    Column::optional("work"),
    Column::optional("unit").or(&["work_unit"]),
    Column::optional("nodes"),
    Column::optional("accuracy").or(&["acc"]),
    Column::optional("ra"),
    Column::optional("cf"),
    Column::optional("user"),
    Column::optional("account"),
    Column::optional("end"),
    Column::optional("box").or(&["boundary"]),
    Column::optional("tune"),
];
/// 100 MW for five years.
const MAX_JOULES: f64 = 1e8 * MAX_SECONDS;
const MAX_NAME_BYTES: usize = 255;

#[derive(Serialize, Deserialize)]
struct Run {
    app: String,
    partition: String,
    seconds: f64,
    joules: f64,
    work: Option<Work>,
    nodes: u32,
    accuracy: Option<f64>,
    ra: Option<f64>,
    cf: Option<f64>,
    user: String,
    account: String,
    end: Option<Timestamp>,
    boundary: Boundary,
}

record! {
    /// The database keeps a hash of this text. So no key may move, and one that is added must count only when set.
    Fingerprinted = Run {
        "app" => app: String,
        "partition" => partition: String,
        "seconds" => seconds: f64,
        "joules" => joules: f64,
        "work" => work: Option<FingerprintedWork>,
        "nodes" => nodes: u32,
        "accuracy" => accuracy: Option<f64>,
        "ra" => ra: Option<f64>,
        "cf" => cf: Option<f64>,
        "user" => user: String,
        "account" => account: String,
        "end" => end: Option<i64>,
        "boundary" => boundary: stored::quantities::Boundary,
    }

    FingerprintedWork = Work {
        "amount" => amount: f64,
        "unit" => unit: String,
    }
}

pub fn import(input: Input, import: &Import<'_>, store: &Store, summary: &mut Summary) -> anyhow::Result<()> {
    let zone = import.time_zone.clone().unwrap_or(TimeZone::UTC);
    let mut table = Table::new(input, &COLUMNS)?;
    let mut spool = Spool::new()?;
    let mut order = Vec::new();
    let max_watts = import.config.highest_node_watts();
    let mut may_span_nodes = 0;
    while let Some(row) = table.next_row().transpose() {
        match row.and_then(|row| Ok((Run::read(&row, &zone)?, tuned(&row)?))) {
            Ok((run, tuned)) => {
                let is_too_high = run.joules > most_joules(run.nodes.max(1), run.seconds, max_watts);
                // Without a count of nodes, only a ceiling that the site has stated is held against a run.
                if is_too_high && (run.nodes > 0 || max_watts.is_some()) {
                    summary.impossible_energy += 1;
                } else {
                    may_span_nodes += u64::from(is_too_high);
                    order.push((run.end, spool.push(&(run, tuned))?));
                }
            }
            Err(error) => import.note_bad(error, summary)?,
        }
    }
    import.refuse_bad(summary)?;
    summary.warnings.extend(table.input().warning());
    summary.warnings.extend((may_span_nodes > 0).then(|| {
        format!(
            "{may_span_nodes} run(s) drew more than the {} W of one node, and were taken to span several: \
             add the column nodes, or give --max-node-watts",
            ceiling(max_watts)
        )
    }));
    order.sort_unstable();

    store.write_many(|| {
        let mut scoring = store.scoring(&import.config.metric);
        let mut copies = HashMap::<_, u32>::new();
        for (done, &(_, number)) in order.iter().enumerate() {
            (import.progress)(done, order.len());
            let (run, tuned) = spool.get(number)?;
            let fingerprint = run.fingerprint(tuned)?;
            let copy = *copies.entry(fingerprint).and_modify(|copies| *copies += 1).or_default();
            if store.claim_run(&fingerprint, copy)? {
                scoring.save(&mut Job { tuned, ..run.into_job() })?;
                summary.added += 1;
            } else {
                summary.already_stored += 1;
            }
        }
        Ok(scoring.finish()?)
    })
}

/// An empty cell and `off` are the hardware's own setting.
fn tuned(row: &Row<'_>) -> Result<Option<Tuned>, InputError> {
    match row.value("tune").filter(|text| !text.eq_ignore_ascii_case("off")).map(Tuned::of_word) {
        Some(None) => {
            Err(row.bad("tune", "must be the setting that the run had, such as 250W or 2000MHz, or else empty or off"))
        }
        tuned => Ok(tuned.flatten()),
    }
}

impl Run {
    fn read(row: &Row<'_>, zone: &TimeZone) -> Result<Self, InputError> {
        let positive = |column, most: f64| match row.required_number(column)? {
            value if value > 0.0 && value <= most => Ok(value),
            _ => Err(row.bad(column, format!("must be above 0 and at most {most:e}"))),
        };
        let name = |column| match row.text(column) {
            text if text.len() > MAX_NAME_BYTES => {
                Err(row.bad(column, format!("is longer than {MAX_NAME_BYTES} bytes")))
            }
            "" if column == "partition" => Err(row.bad(column, "")),
            text => Ok(text.to_owned()),
        };
        let mut tags = Tags::default();
        tags.set(Key::App, row.text("app"), Channel::Imported).map_err(|bad| row.bad("app", bad.problem))?;
        for (column, key) in [("accuracy", Key::Acc), ("ra", Key::Ra), ("cf", Key::Cf)] {
            // What is no plain number, such as 98% or n2, is left to the grammar of tags.
            let plain = row.number(column).ok().flatten().map(|number| number.to_string());
            if let Some(text) = plain.as_deref().or(row.value(column)) {
                tags.set(key, text, Channel::Imported).map_err(|bad| row.bad(column, bad.problem))?;
            }
        }
        let work = row.number("work")?.map(|amount| {
            let unit = row.value("unit").unwrap_or("units");
            Work::new(amount, unit).map_err(|problem| row.bad(if amount > 0.0 { "unit" } else { "work" }, problem))
        });
        let boundary = row.value("box").map(str::parse::<Boundary>).transpose().map_err(|bad| row.error(bad))?;
        Ok(Self {
            app: tags.app.unwrap_or_default(),
            partition: name("partition")?,
            seconds: positive("elapsed_s", MAX_SECONDS)?,
            joules: positive("energy_j", MAX_JOULES)?,
            work: work.transpose()?,
            nodes: row.count("nodes")?.unwrap_or(0),
            accuracy: tags.acc,
            ra: tags.ra,
            cf: tags.cf,
            user: name("user")?,
            account: name("account")?,
            end: row.time("end", zone)?,
            boundary: boundary.unwrap_or_default(),
        })
    }

    /// Of the values, not of how they were written.
    fn fingerprint(&self, tuned: Option<Tuned>) -> serde_json::Result<[u8; 16]> {
        let setting = tuned.map(|tuned| tuned.to_string()).unwrap_or_default();
        let digest =
            digest::digest(&digest::SHA256, (stored::to_json::<Fingerprinted, _>(self)? + &setting).as_bytes());
        Ok(digest.as_ref().first_chunk().copied().unwrap_or_default())
    }

    fn into_job(self) -> Job {
        let given = [
            (Key::App, true),
            (Key::Work, self.work.is_some()),
            (Key::Acc, self.accuracy.is_some()),
            (Key::Ra, self.ra.is_some()),
            (Key::Cf, self.cf.is_some()),
        ];
        let channels = given.into_iter().filter_map(|(key, given)| given.then_some((key, Channel::Imported))).collect();
        let (metered, inferred) =
            if self.boundary == Boundary::MODEL { (0.0, self.joules) } else { (self.joules, 0.0) };
        let joules = Sourced { metered, inferred, assigned: 0.0 };
        Job {
            origin: Origin::RunsTable,
            name: self.app.clone(),
            user: self.user,
            account: self.account,
            partition: self.partition,
            start: self.end.map(|end| end.plus_seconds(-self.seconds)),
            end: self.end,
            seconds: self.seconds,
            tries: 1,
            nodes: self.nodes,
            node_seconds: (self.nodes > 0).then(|| f64::from(self.nodes) * self.seconds),
            energy: Some(JobEnergy { joules, boundary: self.boundary, ..JobEnergy::default() }),
            tags: Tags {
                app: Some(self.app),
                work: self.work,
                acc: self.accuracy,
                ra: self.ra,
                cf: self.cf,
                channels,
                ..Tags::default()
            },
            ..Job::default()
        }
    }
}
