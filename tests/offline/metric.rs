//! The worked examples of docs/metric.md, and references that stay fixed until the site names another.

use std::path::Path;

use slurm_ratio::config::Config;
use slurm_ratio::domain::energy::{Boundary, Rule, Sourced};
use slurm_ratio::domain::job::{Job, JobEnergy, Outcome};
use slurm_ratio::domain::record::{self, Record};
use slurm_ratio::domain::tags::{Channels, Tags};
use slurm_ratio::domain::time::Timestamp;
use slurm_ratio::store::Store;

use crate::sandbox::Sandbox;

fn job(id: u32, comment: &str, seconds: f64, joules: f64) -> Job {
    let joules = Sourced { metered: joules, ..Sourced::default() };
    let start = Timestamp::from_seconds(i64::from(id) * 10_000);
    Job {
        id,
        label: id.to_string(),
        start: Some(start),
        end: Some(start.plus_seconds(seconds)),
        seconds,
        energy: Some(JobEnergy { joules, boundary: Boundary::NODE, rule: Rule::Activity, ..JobEnergy::default() }),
        tags: Tags::resolve(&Channels { comment: Some(comment.into()), ..Channels::default() }, ""),
        ..Job::default()
    }
}

/// Each section's jobs are scored in order, under that section's settings, in a database of their own.
#[test]
fn every_worked_example_holds() {
    let mut checked = 0;
    for section in include_str!("../../docs/metric.md").split("\n## ") {
        let settings = section.split("```toml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap_or_default();
        let site = Config::parse(settings, Path::new("docs/metric.md")).unwrap().metric;
        let store = Store::in_memory().unwrap();
        let mut rows =
            section.lines().skip_while(|line| !line.starts_with("| job |")).take_while(|line| line.starts_with('|'));
        let cells = |row: &'static str| row.split('|').map(|cell| cell.trim().trim_matches('`')).collect::<Vec<_>>();
        let headings = rows.next().map(cells).unwrap_or_default();
        for row in rows.skip(1).map(cells) {
            let cell = |heading| headings.iter().position(|&name| name == heading).map_or("", |column| row[column]);
            let number = |heading| cell(heading).parse().unwrap_or(0.0);
            let channels = Channels {
                comment: Some(cell("tags").into()),
                reported: cell("reported").into(),
                ..Channels::default()
            };
            let mut job = Job {
                user: cell("user").into(),
                name: cell("name").into(),
                partition: cell("partition").into(),
                cores: number("cores") as u32,
                outcome: if cell("state") == "FAILED" { Outcome::Failed } else { Outcome::Completed },
                tags: Tags::resolve(&channels, ""),
                ..job(number("job") as u32, "", number("seconds"), number("joules"))
            };
            job.energy.take_if(|_| cell("joules") == "unknown");
            store.score_job(&mut job, &site).unwrap();
            let line = record::line(&job).unwrap();
            for (key, shown) in cell("record").split(' ').map(|word| word.split_once('=').unwrap()) {
                assert_eq!(Record::find(&line).unwrap().get(key), Some(shown), "{row:?} gave {line}");
            }
            assert_eq!(line.contains("note="), cell("record").contains("note="), "{row:?} gave {line}");
            let score = job.score.clone().unwrap();
            for (heading, value) in [("EDP", score.edp), ("overkill joules", score.overkill_joules)] {
                assert!(
                    cell(heading).is_empty() || value.map(f64::round) == Some(number(heading)),
                    "{row:?}: {value:?}"
                );
            }
            store.score_job(&mut job, &site).unwrap();
            assert_eq!(record::line(&job).unwrap(), line, "scoring twice changed {row:?}");
            checked += 1;
        }
    }
    assert!(checked >= 25, "only {checked} examples were found");
}

/// The example under "Rescoring" in docs/metric.md.
#[test]
fn an_admin_names_a_reference_and_rescores() {
    let (sandbox, site) = (Sandbox::new(), Config::default().metric);
    let store = Store::open(&sandbox.path("db")).unwrap();
    let mut failed = Job { outcome: Outcome::Failed, ..job(3, "app:lstm", 1.0, 1.0) };
    for job in [&mut job(1, "app:lstm", 100.0, 2000.0), &mut job(2, "app:lstm", 50.0, 1800.0), &mut failed] {
        store.score_job(job, &site).unwrap();
    }
    let a =
        |id| Record::find(&record::line(&store.jobs_with_id(id).unwrap()[0].1).unwrap()).unwrap().number("a").unwrap();
    assert_eq!(sandbox.json(&["rescore"])["changed"], 0);
    assert_eq!([a(1), a(2)], [1.0, 1.667]);

    let page = include_str!("../../docs/metric.md");
    let command = page.lines().find_map(|line| line.strip_prefix("$ sratio rescore ")).unwrap();
    sandbox.ok(&["rescore"].into_iter().chain(command.split(' ')).collect::<Vec<_>>());
    assert_eq!([a(1), a(2)], [0.6667, 1.0]);
    assert!(page.contains("`a=1` and `a=1.667` become `a=0.6667` and `a=1`"));
    store.score_job(&mut job(4, "app:lstm", 50.0, 1800.0), &site).unwrap();
    assert_eq!(a(4), 1.0);
    assert!(sandbox.error(&["rescore", "--reference", "3"]).contains("not a good run"));
}

#[test]
fn a_reference_follows_late_news_of_its_own_job() {
    let (store, site) = (Store::in_memory().unwrap(), Config::default().metric);
    let a = |mut job: Job| store.score_job(&mut job, &site).map(|_| job.score.unwrap().a).unwrap();
    assert_eq!(
        [a(job(1, "app:x", 10.0, 1.0)), a(job(1, "app:x", 40.0, 1.0)), a(job(2, "app:x", 10.0, 1.0))],
        [1.0, 1.0, 3.0]
    );
}

#[test]
fn overkill_is_found_whatever_the_order_of_an_import() {
    let sandbox = Sandbox::new();
    let rows = "x,a,10,1000,0.995,0.98\n".repeat(2) + &"x,a,10,750,0.98,0.98\n".repeat(3);
    sandbox
        .write("runs.csv", format!("app,partition,elapsed_s,energy_j,accuracy,ra\n{rows}"))
        .ok(&["import", "runs.csv"]);
    let mut wasted = Vec::new();
    let note = |_, job: Job| {
        wasted.push(job.score.unwrap().overkill_joules.map(f64::round));
        anyhow::Ok(())
    };
    Store::open(&sandbox.path("db")).unwrap().each_job(note).unwrap();
    assert_eq!(wasted, [Some(250.0), Some(250.0), None, None, None]);
}
