//! `sratio savings`, and what `show` says of a job that was tuned or moved.

mod achieved;
mod on_offer;

use serde_json::Value;
use slurm_ratio::domain::energy::{Boundary, Sourced};
use slurm_ratio::domain::job::{Job, JobEnergy};
use slurm_ratio::domain::tags::{Channel, Tags};
use slurm_ratio::domain::time::Timestamp;
use slurm_ratio::domain::tuning::{Setting, Tuned};
use slurm_ratio::query::savings::{Levers, Savings};
use slurm_ratio::query::{self, Context, Query, Request, Viewer};
use slurm_ratio::store::Store;

use crate::sandbox::{Sandbox, assert_near};

const KWH: f64 = 3.6e6;
/// 2025-01-01.
const NEW_YEAR: i64 = 1_735_689_600;

/// Ann's run of `solver` on `gpu`, which takes an hour and ends at noon, `day` days into 2025.
fn run(day: u32, kwh: f64) -> Job {
    let end = Timestamp::from_seconds(NEW_YEAR + i64::from(day) * 86_400 + 43_200);
    let joules = Sourced { metered: kwh * KWH, ..Sourced::default() };
    Job {
        user: "ann".into(),
        account: "physics".into(),
        partition: "gpu".into(),
        start: Some(end.plus_seconds(-3600.0)),
        end: Some(end),
        seconds: 3600.0,
        nodes: 1,
        gpus: 1,
        energy: Some(JobEnergy { joules, boundary: Boundary::NODE, ..JobEnergy::default() }),
        tags: tags(""),
        ..Job::default()
    }
}

fn tags(more: &str) -> Tags {
    Tags::parse_strictly(&format!("app:solver {more}"), Channel::Option).unwrap()
}

fn capped(watts: u32, slowdown: f64, job: Job) -> Job {
    Job { tuned: Some(Tuned::throughout(Setting::Watts(watts))), seconds: job.seconds * slowdown, ..job }
}

fn on(partition: &str, job: Job) -> Job {
    Job { partition: partition.into(), ..job }
}

fn placed(partition: &str, job: Job) -> Job {
    Job { moved_from: Some(job.partition.clone()), ..on(partition, job) }
}

/// Numbers the jobs from 1, and stores them as the service would.
fn stored(jobs: impl IntoIterator<Item = Job>) -> Sandbox {
    let sandbox = Sandbox::new();
    let store = Store::open(&sandbox.path("db")).unwrap();
    let save = |(job, id): (Job, u32)| {
        let label = if job.label.is_empty() { id.to_string() } else { job.label.clone() };
        store.score_job(&mut Job { id, label, ..job }, &Default::default()).map(drop)
    };
    store.write(|| jobs.into_iter().zip(1..).try_for_each(save)).unwrap();
    sandbox
}

/// Twenty days at 10 kWh, of which all but every fourth have a cap that saves 2 kWh and takes 5% longer.
fn mostly_capped() -> impl Iterator<Item = Job> {
    (0..20).map(|day| if day % 4 == 0 { run(day, 10.0) } else { capped(200, 1.05, run(day, 8.0)) })
}

fn savings(sandbox: &Sandbox, args: &[&str]) -> Value {
    sandbox.json(&[&["savings"], args].concat())
}

fn lever<'a>(part: &'a Value, name: &str) -> &'a Value {
    part["levers"].as_array().unwrap().iter().find(|row| row["lever"] == name).unwrap()
}

/// As the service would answer.
fn ask(sandbox: &Sandbox, query: &impl Query, viewer: &Viewer) -> Value {
    let context = Context { store: &Store::open(&sandbox.path("db")).unwrap(), config: &Default::default(), viewer };
    query::answer(Request::new(query).unwrap(), &context).unwrap()
}

#[test]
fn hidden_jobs_are_neither_counted_nor_used_as_controls() {
    let sandbox = stored(mostly_capped().map(|job| match job.tuned {
        Some(_) => job,
        None => Job { account: "secret".into(), ..job },
    }));
    let seen_by = |user: &str, account: &str| {
        let viewer =
            Viewer { user: user.into(), jobs_hidden: true, nodes_hidden: false, coordinated: vec![account.into()] };
        ask(&sandbox, &Levers { scope: Default::default(), with_estimates: true }, &viewer)
    };
    assert_near(&seen_by("ann", "")["achieved"]["total"]["kwh"], 30.0);
    let coordinator = seen_by("bob", "physics");
    assert_near(&coordinator["used"]["kwh"], 120.0);
    assert!(coordinator["achieved"]["total"]["verdict"] == "unknown" && coordinator["restricted"] == true);
    assert_eq!(lever(&coordinator["on_offer"], "operating_points")["joules"], Value::Null);
    let stranger = seen_by("eve", "").to_string();
    assert!(!stranger.contains("solver") && stranger.contains("\"jobs\":0"), "{stranger}");
}

#[test]
fn the_first_releases_question_is_still_answered() {
    let sandbox = stored((0..6).map(|day| if day < 3 { run(day, 10.0) } else { on("new", run(day, 6.0)) }));
    let question = Savings { since: None, until: None, filter: Default::default() };
    let first = &ask(&sandbox, &question, &Viewer::unrestricted("root".into()))[0];
    assert_eq!(["owner", "app", "partition", "better"].map(|key| &first[key]), ["ann", "solver", "gpu", "new"]);
    assert_near(&first["moving_j"], 12.0 * KWH);
    assert_near(&first["joules"], 30.0 * KWH);
}

#[test]
fn the_page_has_the_same_figures_and_keeps_names_as_text() {
    let sandbox = stored(mostly_capped().map(|job| Job { user: "<b>\u{1b}[2J".into(), ..job }));
    sandbox.ok(&["report", "--html", "page.html", "--carbon", "100"]);
    let (page, text) = (std::fs::read_to_string(sandbox.path("page.html")).unwrap(), sandbox.ok(&["savings"]));
    assert!(page.contains("30 kWh (3 kgCO2e) saved in 15 run(s), which took 5.0% more run time"), "{page}");
    assert!(page.contains("solver (&lt;b&gt;") && !page.contains("(<b>"), "{page}");
    assert!(text.contains("Achieved: 30 kWh saved in 15 run(s)") && !text.contains('\u{1b}'), "{text}");
    assert!(sandbox.error(&["savings", "-S", "2026", "-E", "2025"]).contains("--since must be before --until"));
}

#[test]
fn show_says_what_was_done_to_a_job() {
    let in_part = Job { tuned: Some(Tuned::in_part(Setting::Megahertz(2000))), ..run(2, 9.0) };
    let task = |index: u32| Job { label: format!("4_{index}"), ..run(3 + index, 8.0) };
    let sandbox = stored([
        run(0, 10.0),
        capped(250, 1.0, placed("new", run(1, 8.0))),
        in_part,
        task(0),
        capped(200, 1.0, task(1)),
    ]);
    let show = |args: &[&str]| sandbox.ok(&[&["show"], args].concat());
    assert!(!show(&["1"]).contains("Tuned") && !show(&["1"]).contains("Moved"));
    assert!(show(&["2"]).contains("Tuned   ran under a GPU power cap of 250W\nMoved   ran on new instead of gpu"));
    assert!(show(&["3"]).contains("ran only in part under a clock limit of 2000MHz"));
    assert!(show(&["4"]).contains("1 of 2 jobs ran under a GPU power cap of 200W"));
    let [plain, both, partly] = ["1", "2", "3"].map(|job| sandbox.json(&["show", job]));
    assert_eq!([&both["tune"], &both["moved_from"], &partly["tune"]], ["250W", "gpu", "mixed"]);
    assert!(plain["tune"].is_null() && both["moved"].as_str().unwrap().contains("part:auto"));
    let compared = show(&["2", "3"]).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(compared.contains("Moved by part:auto from gpu - Tuned 250W 2000MHz, only in part"), "{compared}");
}
