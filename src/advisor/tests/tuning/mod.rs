//! From scored jobs, through the snapshot, to the setting that a job gets.

mod learning;
mod wishes;

use std::cell::Cell;

use super::{ALICE, Site, job};
use crate::domain::advice::autotune::Choice;
use crate::domain::advice::{Gres, Request};
use crate::domain::job::{Job, Outcome};
use crate::domain::time::Timestamp;
use crate::domain::tuning::{Setting, Tuned};

const CAPS: &str = "[tuning.partition.old]\ngpu-watts = [275, 250, 225, 200]\n";
/// Seconds and joules at the hardware's own setting and at each cap. 225 W is the best within a tenth more time.
type Curve = [(f64, f64); 5];
const LSTM: Curve = [(600.0, 1000.0), (606.0, 950.0), (615.0, 900.0), (636.0, 850.0), (780.0, 840.0)];

thread_local!(static CLOCK: Cell<i64> = const { Cell::new(0) });

/// A job with one GPU that ends after all before it. 0 W is the hardware's own setting.
fn run(tags: &str, watts: u32, curve: Curve) -> Job {
    let (seconds, joules) = curve[if watts == 0 { 0 } else { (300 - watts as usize) / 25 }];
    CLOCK.set(CLOCK.get() + 1000);
    Job {
        gpus: 1,
        end: Some(Timestamp::from_seconds(CLOCK.get())),
        tuned: (watts > 0).then_some(Tuned::throughout(Setting::Watts(watts))),
        ..job(ALICE, "old", tags, seconds, joules)
    }
}

fn ended(outcome: Outcome, watts: u32) -> Job {
    Job { outcome, ..run("app:lstm", watts, LSTM) }
}

fn request(tags: &str) -> Request {
    Request { gres_per_node: Gres::parse_list("gpu:1"), ..super::request(tags) }
}

fn auto() -> Request {
    request("app:lstm tune:auto")
}

impl Site {
    /// With three runs at each of `watts`.
    fn having_run(settings: &str, watts: &[u32]) -> Self {
        let site = Self::new(settings);
        watts.iter().for_each(|&watts| site.add(3, run("app:lstm", watts, LSTM)));
        site
    }

    fn tune(&mut self, request: &Request) -> Choice {
        self.review(request);
        self.advisor.tune(request, &self.config)
    }

    fn watts(&mut self, request: &Request) -> u32 {
        self.tune(request).settings.first().map_or(0, |(_, setting)| setting.value())
    }

    fn line(&mut self, request: &Request) -> String {
        self.tune(request).lines.join("\n")
    }

    /// The caps of so many jobs, each of which ends before the next is submitted.
    fn play(&mut self, jobs: usize, curve: Curve) -> Vec<u32> {
        let one = |_| {
            let watts = self.watts(&auto());
            self.add(1, run("app:lstm", watts, curve));
            watts
        };
        (0..jobs).map(one).collect()
    }
}
