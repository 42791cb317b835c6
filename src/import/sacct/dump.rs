//! A whole dump: its attempts gathered into jobs, and set against what the database already has.

use std::collections::HashMap;
use std::mem;

use anyhow::ensure;

use super::sharing::Nodes;
use super::{Entry, Recorded, fuller};
use crate::config::Config;
use crate::domain::accounting::{self, Attempt};
use crate::domain::energy::{Rule, Source, Sourced};
use crate::domain::gpu_use::GpuUse;
use crate::domain::hostlist;
use crate::domain::job::{Job, JobEnergy, Origin};
use crate::domain::model::Model;
use crate::domain::record::Record;
use crate::domain::tags::{Channels, JobNames, Tags, site_tags};
use crate::domain::text::printable;
use crate::domain::time::{Interval, Timestamp};
use crate::import::spool::Spool;
use crate::import::{Import, Summary};
use crate::store::{JobKey, Store, Stored};

/// By label, the extern steps that did not follow their row, as in a dump that was sorted.
type Strays = HashMap<String, Vec<(Timestamp, f64)>>;

/// Enough of an attempt to put it in order. Sorted, a job's attempts lie together, oldest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// The raw id and 0, or an array's id and one more than the task's.
    job: (u32, u32),
    start: Timestamp,
    end: Timestamp,
    number: u32,
}

pub struct Dump {
    spool: Spool<Recorded>,
    places: Vec<Place>,
    nodes: Nodes,
    /// The latest allocation row, whose steps may follow.
    open: Option<Box<Recorded>>,
    strays: Strays,
    cluster: Option<String>,
}

impl Dump {
    pub fn new() -> anyhow::Result<Self> {
        let (places, nodes, strays) = Default::default();
        Ok(Self { spool: Spool::new()?, places, nodes, open: None, strays, cluster: None })
    }

    pub fn add(&mut self, entry: Entry, summary: &mut Summary) -> anyhow::Result<()> {
        match entry {
            Entry::OtherStep => {}
            Entry::ExternStep { label, start, joules } => match &mut self.open {
                Some(row) if row.attempt.label == label && holds(&row.attempt, start) => {
                    row.attempt.extern_joules = Some(joules)
                }
                _ if joules > 0.0 => self.strays.entry(label).or_default().push((start, joules)),
                _ => {}
            },
            Entry::NeverRan => summary.never_ran += 1,
            Entry::Unfinished => summary.unfinished += 1,
            Entry::Attempt(row) => {
                let first = self.cluster.get_or_insert_with(|| row.cluster.clone());
                ensure!(
                    *first == row.cluster,
                    "the dump holds the clusters {} and {}, whose job ids may clash: dump each with sacct -M, \
                     and give each its own --db",
                    printable(first),
                    printable(&row.cluster)
                );
                self.close()?;
                self.open = Some(row);
            }
        }
        Ok(())
    }

    fn close(&mut self) -> anyhow::Result<()> {
        let Some(row) = self.open.take() else { return Ok(()) };
        let Attempt { id, start, end, ref label, .. } = row.attempt;
        let task =
            label.split_once('_').and_then(|(array, task)| Some((array.parse().ok()?, task.parse::<u32>().ok()?)));
        let job = task.map_or((id, 0), |(array, task)| (array, task.saturating_add(1)));
        self.nodes.learn_sizes(&row.attempt);
        self.places.push(Place { job, start, end, number: self.spool.push(&row)? });
        Ok(())
    }

    pub fn store(mut self, import: &Import<'_>, store: &Store, summary: &mut Summary) -> anyhow::Result<()> {
        self.close()?;
        let mut shared = vec![false; self.places.len()];
        // Dumps of overlapping periods repeat rows.
        self.places
            .sort_unstable_by_key(|place| (place.start, place.job, std::cmp::Reverse((place.end, place.number))));
        self.places.dedup_by_key(|place| (place.start, place.job));
        for place in &self.places {
            self.nodes.occupy(place.number, &self.spool.get(place.number)?.attempt, &mut shared);
        }
        let mut places = mem::take(&mut self.places);
        places.sort_unstable();
        let mut ids: Vec<&[Place]> = places.chunk_by(|one, other| one.job == other.job).collect();
        ids.sort_by_key(|places| places.last().map(|place| place.end));

        store.write_many(|| {
            let (mut scoring, mut models) = (store.scoring(&import.config.metric), Models::new(import.config));
            let mut first_added: Option<JobKey> = None;
            for (done, places) in ids.iter().enumerate() {
                (import.progress)(done, ids.len());
                for (whole, attempts) in self.jobs(places, &shared, &mut models)? {
                    let mut stored = store.stored_parts(&whole)?;
                    // The jobs of one dump are in one time zone, so none is another with shifted times.
                    stored.retain(|stored| {
                        first_added.is_none_or(|first| stored.key < first)
                            || whole.during().is_some_and(|during| stored.overlaps(during))
                    });
                    let news = news(whole, &attempts, &stored, store, &mut models)?;
                    summary.already_stored += u64::from(news.is_empty());
                    for News { mut job, is_update } in news {
                        summary.impossible_energy += u64::from(attempts.iter().any(Attempt::has_impossible_energy));
                        summary.count_energy(&job);
                        if is_update {
                            summary.updated += 1;
                            scoring.save(&mut job)?;
                        } else {
                            summary.added += 1;
                            first_added = first_added.or(Some(scoring.add(&mut job)?));
                        }
                    }
                }
            }
            Ok(scoring.finish()?)
        })
    }

    /// The job of one id with its attempts; more than one where Slurm has used the id again.
    fn jobs(
        &mut self,
        places: &[Place],
        shared: &[bool],
        models: &mut Models<'_>,
    ) -> anyhow::Result<Vec<(Job, Vec<Attempt>)>> {
        let mut jobs = Vec::with_capacity(1);
        let (mut attempts, mut latest_record) = (Vec::<Attempt>::with_capacity(places.len()), String::new());
        for place in places {
            let Recorded { mut attempt, record, .. } = self.spool.get(place.number)?;
            let mut strays = self.strays.get(&attempt.label).into_iter().flatten();
            let stray = strays.find(|&&(start, _)| holds(&attempt, start)).map(|&(_, joules)| joules);
            attempt.extern_joules = attempt.extern_joules.or(stray);
            attempt.exclusive = !shared[place.number as usize];
            if attempts.last().is_some_and(|earlier| !attempt.continues(earlier)) {
                jobs.extend(job(&attempts, &latest_record, models).zip(Some(mem::take(&mut attempts))));
            }
            attempts.push(attempt);
            latest_record = record;
        }
        jobs.extend(job(&attempts, &latest_record, models).zip(Some(attempts)));
        Ok(jobs)
    }
}

fn holds(attempt: &Attempt, step_start: Timestamp) -> bool {
    (attempt.start..=attempt.end).contains(&step_start)
}

struct News {
    job: Job,
    is_update: bool,
}

/// What a job's attempts add to its `stored` parts. What the service measured always stands.
fn news(
    whole: Job,
    attempts: &[Attempt],
    stored: &[Stored],
    store: &Store,
    models: &mut Models<'_>,
) -> anyhow::Result<Vec<News>> {
    let added = |job| News { job, is_update: false };
    let covers = |stored: &Stored| whole.start <= Some(stored.start) && whole.end >= Some(stored.end);
    Ok(match stored {
        [] => vec![added(whole)],
        parts if parts.iter().any(|stored| stored.origin == Origin::Service) => Vec::new(),
        [stored] if stored.is_shifted(&whole) || covers(stored) => {
            let has_more_attempts = !stored.is_shifted(&whole);
            let job = match store.job(stored.key)? {
                Some(old) => fuller::of(old, whole, has_more_attempts),
                None => has_more_attempts.then_some(whole),
            };
            job.map(|job| News { job: tagged(job, models.config), is_update: true }).into_iter().collect()
        }
        // Dumps that begin or end within a requeued job: the attempts outside the stored ones count on their own.
        parts => {
            let is_stored = |attempt: &Attempt| {
                parts.iter().any(|stored| stored.overlaps(Interval::new(attempt.start, attempt.end)))
            };
            attempts.split(is_stored).filter_map(|outside| job(outside, "", models)).map(added).collect()
        }
    })
}

fn job(attempts: &[Attempt], record: &str, models: &mut Models<'_>) -> Option<Job> {
    let mut job = accounting::fold(attempts, |attempt| models.of(attempt))?;
    job.origin = Origin::Sacct;
    job.energy = recorded_energy(record, &job).or(job.energy);
    Some(tagged(job, models.config))
}

fn tagged(mut job: Job, config: &Config) -> Job {
    let names = JobNames { account: &job.account, partition: &job.partition, job_name: &job.name };
    let channels = Channels { comment: Some(job.comment.clone()), ..Channels::default() };
    job.tags = Tags::resolve(&channels, &site_tags(&config.tags.rules, names));
    job
}

/// Where our plugin measured the job, its record has the job's own share, with the labels that sacct's column lacks.
fn recorded_energy(record: &str, job: &Job) -> Option<JobEnergy> {
    fn word<T: serde::de::DeserializeOwned>(word: &str) -> Option<T> {
        serde_json::from_value(word.into()).ok()
    }
    let record = Record::find(record)?;
    let rule = word(record.get("rule")?).filter(|&rule| rule != Rule::Slurm)?;
    let total = record.number("j").filter(|&joules| joules >= 0.0)? - record.number("cryo").unwrap_or(0.0);
    if record.number("tries").unwrap_or(1.0) != f64::from(job.tries) {
        return None;
    }
    let mut joules = Sourced::default();
    *match word(record.get("src")?)? {
        Source::Metered => &mut joules.metered,
        Source::Inferred => &mut joules.inferred,
        Source::Assigned => &mut joules.assigned,
    } = total.max(0.0);
    let partial = record.get("note").is_some_and(|notes| notes.contains("partial"));
    let folded = job.energy.iter().filter(|folded| folded.joules.total() > 0.0);
    let scaled = folded
        .flat_map(|folded| folded.by_half_hour.iter().map(|(&at, part)| (at, part * total / folded.joules.total())));
    Some(JobEnergy {
        joules,
        boundary: word(record.get("box")?)?,
        rule,
        partial,
        by_half_hour: scaled.collect(),
        gpus: record.number("gpu-model").map(|modelled_energy| GpuUse { modelled_energy, ..GpuUse::default() }),
        ..JobEnergy::default()
    })
}

/// The model of a job's first node.
struct Models<'a> {
    config: &'a Config,
    by_node: HashMap<String, Model>,
}

impl<'a> Models<'a> {
    fn new(config: &'a Config) -> Self {
        Self { config, by_node: HashMap::new() }
    }

    fn of(&mut self, attempt: &Attempt) -> Model {
        let node = hostlist::first(&attempt.node_list);
        self.by_node.entry(node.unwrap_or_default()).or_insert_with_key(|node| self.config.node(node).model).clone()
    }
}
