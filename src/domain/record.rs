//! The line of `key=value` words that a job gets in sacct, and its place among other tools' text.

use std::fmt::Write;
use std::ops::Range;

use super::job::{Job, JobEnergy};
use super::text::significant;

const UNKNOWN: &str = "n/a";
/// The last word of every record. `cr=` is the first.
const VERSION: &str = "v=1";

/// None for a job that has not been scored.
pub fn line(job: &Job) -> Option<String> {
    let (score, energy) = (job.score.as_ref()?, job.energy.as_ref());
    let or_unknown = |value: Option<String>| value.unwrap_or_else(|| UNKNOWN.into());
    let notes: Vec<_> = score.notes.iter().map(ToString::to_string).collect();
    let words = [
        ("cr", Some(or_unknown(score.cr.map(significant)))),
        ("ra", Some(accuracy(score.ra.value))),
        ("cf", Some(significant(score.cf.value))),
        ("a", Some(significant(score.a))),
        ("eerc", Some(or_unknown(score.eerc.map(significant)))),
        ("unit", Some(score.work.value.unit.clone())),
        ("j", Some(or_unknown(energy.map(|energy| format!("{:.0}", energy.joules.total().round()))))),
        ("box", Some(energy.map(|energy| energy.boundary.clone()).unwrap_or_default().to_string())),
        ("src", Some(or_unknown(energy.map(|energy| energy.joules.source().to_string())))),
        ("rule", Some(energy.map(|energy| energy.rule).unwrap_or_default().to_string())),
        ("gpu-model", energy.and_then(JobEnergy::modelled_gpu_joules).map(|j| format!("{j:.0}"))),
        ("cryo", energy.map(|energy| energy.cryogenic_joules).filter(|&j| j > 0.0).map(|j| format!("{j:.0}"))),
        ("acc", job.tags.acc.map(accuracy)),
        ("tune", job.tuned.map(|tuned| tuned.to_string())),
        ("tries", (job.tries > 1).then(|| job.tries.to_string())),
        ("note", (!notes.is_empty()).then(|| notes.join(","))),
    ];
    let mut line = String::new();
    for (key, value) in words {
        if let Some(value) = value {
            let _ = write!(line, "{key}={value} ");
        }
    }
    Some(line + VERSION)
}

/// Four digits, but five nines stay five nines: rounding them to 1 would name another requirement.
pub fn accuracy(value: f64) -> String {
    Some(significant(value)).filter(|rounded| rounded != "1").unwrap_or_else(|| value.to_string())
}

/// A record found in a field of sacct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a>(&'a str);

impl<'a> Record<'a> {
    pub fn find(field: &'a str) -> Option<Self> {
        span(field).map(|span| Self(&field[span]))
    }

    pub fn as_str(self) -> &'a str {
        self.0
    }

    pub fn get(self, key: &str) -> Option<&'a str> {
        self.0.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    /// None when the key is absent or `n/a`.
    pub fn number(self, key: &str) -> Option<f64> {
        self.get(key)?.parse().ok().filter(|number: &f64| number.is_finite())
    }
}

/// `field` with `line` in place of any earlier record. Other tools' text is kept, byte for byte.
pub fn merge(field: &str, line: &str) -> String {
    match span(field) {
        Some(old) => format!("{}{line}{}", &field[..old.start], &field[old.end..]),
        None if field.is_empty() => line.into(),
        // Tools such as Jobstats know their own text by how the field begins.
        None => format!("{field} {line}"),
    }
}

/// From a word `cr=..` followed by `ra=..`, through unbroken `key=value` words, to the version.
fn span(field: &str) -> Option<Range<usize>> {
    field.match_indices("cr=").find_map(|(start, _)| {
        if field[..start].ends_with(char::is_alphanumeric) {
            return None;
        }
        let mut end = start;
        for (index, word) in field[start..].split(' ').enumerate() {
            let (key, value) = word.split_once('=')?;
            if index > 0 && key == "cr" || index == 1 && key != "ra" {
                return None;
            }
            if key == "v" {
                return Some(start..end + "v=".len() + value.bytes().take_while(u8::is_ascii_digit).count());
            }
            end += word.len() + 1;
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::domain::energy::Sourced;
    use crate::domain::metric::{MetricSettings, Reference, References, Score};
    use crate::domain::tags::{Channel, Tags};

    const LINE: &str = "cr=2 ra=1 cf=1 v=1";

    #[test]
    fn other_text_is_kept_and_an_old_record_replaced() {
        assert_eq!(merge("", LINE), LINE);
        assert_eq!(merge("JS1:H4sI==", LINE), format!("JS1:H4sI== {LINE}"));
        assert_eq!(merge("bb: ok\ncr=1 ra=1 v=1\nlater v=3", LINE), format!("bb: ok\n{LINE}\nlater v=3"));
        assert_eq!(merge("cr=77 by admin v=1", LINE), format!("cr=77 by admin v=1 {LINE}"));
    }

    #[test]
    fn five_nines_are_not_rounded_to_one() {
        assert_eq!([0.99999, 0.98, 1.0, 0.123456].map(accuracy), ["0.99999", "0.98", "1", "0.1235"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn merging_twice_is_merging_once(field in "(cr=|ra=|v=|[0-9a-zé=]| |\n){0,20}") {
            let once = merge(&field, LINE);
            prop_assert_eq!(Record::find(&once).map(Record::as_str), Some(LINE));
            prop_assert_eq!(merge(&once, LINE), once);
        }

        #[test]
        fn cr_recomputes_from_the_line(ra in 0.01..1.0, cf in 0.1..9.0, work in 1e-3..1e12, joules in 1e-2..1e12, seconds in 0.01..1e6) {
            let mut job = Job {
                seconds,
                energy: Some(JobEnergy { joules: Sourced { metered: joules, ..Sourced::default() }, ..JobEnergy::default() }),
                tags: Tags::parse_strictly(&format!("app:x ra:{ra} cf:{cf} work:{work}MB"), Channel::Comment).unwrap(),
                ..Job::default()
            };
            let (site, app) = (MetricSettings::default(), Reference { work: 1e3, seconds: 60.0, ..Reference::default() });
            job.score = Some(Score::alone(&job, &site).against(&job, References { app, partition: None }, &site));
            let line = line(&job).unwrap();
            let [cr, a, eerc, cf, ra] = ["cr", "a", "eerc", "cf", "ra"].map(|key| Record::find(&line).unwrap().number(key).unwrap());
            prop_assert!((a * eerc / (cf * ra) / cr - 1.0).abs() < 0.003, "{line}");
        }
    }
}
