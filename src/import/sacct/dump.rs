//! A whole dump: its attempts gathered into jobs, and set against what the database already has.

use std::collections::HashMap;
use std::mem;

use anyhow::ensure;

use super::news::{News, job, news};
use super::own_record::{recorded_energy, recorded_setting};
use super::partitions::Partitions;
use super::sharing::Nodes;
use super::{Entry, Recorded};
use crate::config::Models;
use crate::domain::accounting::Attempt;
use crate::domain::calibration::{JobSample, rank};
use crate::domain::hostlist;
use crate::domain::job::Job;
use crate::domain::model::Alone;
use crate::domain::text::printable;
use crate::domain::time::Timestamp;
use crate::import::spool::Spool;
use crate::import::{Import, Summary};
use crate::store::{Calibrations, JobKey, Store};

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

impl Place {
    fn rank(&self) -> u64 {
        rank(self.job.0, self.job.1.checked_sub(1).map(|task| (self.job.0, task)))
    }
}

pub struct Dump {
    spool: Spool<Recorded>,
    places: Vec<Place>,
    nodes: Nodes,
    partitions: Partitions,
    /// The latest allocation row, whose steps may follow.
    open: Option<Box<Recorded>>,
    strays: Strays,
    cluster: Option<String>,
}

impl Dump {
    pub fn new() -> anyhow::Result<Self> {
        let (places, nodes, partitions, strays) = Default::default();
        Ok(Self { spool: Spool::new()?, places, nodes, partitions, open: None, strays, cluster: None })
    }

    pub fn add(&mut self, entry: Entry, summary: &mut Summary) -> anyhow::Result<()> {
        summary.steps += u64::from(matches!(entry, Entry::OtherStep | Entry::ExternStep { .. }));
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
        let Some(mut row) = self.open.take() else { return Ok(()) };
        if row.attempt.nodes == 0 {
            let runs = hostlist::runs(&row.attempt.node_list).unwrap_or_default();
            row.attempt.nodes = runs.iter().map(hostlist::HostRun::len).sum::<usize>() as u32;
        }
        let Attempt { id, start, end, ref label, .. } = row.attempt;
        let task =
            label.split_once('_').and_then(|(array, task)| Some((array.parse().ok()?, task.parse::<u32>().ok()?)));
        let job = task.map_or((id, 0), |(array, task)| (array, task.saturating_add(1)));
        self.nodes.learn_sizes(&row.attempt);
        self.partitions.learn(&row.attempt);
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
        let mut models = Models::new(import.config);
        let mut calibrations = self.samples(&ids, &shared, &mut models)?;

        store.write_many(|| {
            let mut scoring = store.scoring(&import.config.metric);
            let mut first_added: Option<JobKey> = None;
            store.indexing_afterwards(ids.len(), || {
                for (done, places) in ids.iter().enumerate() {
                    (import.progress)(done, ids.len());
                    for Folded { job: whole, attempts, has_impossible_energy } in
                        self.jobs(places, &shared, &mut models)?
                    {
                        let mut stored = store.stored_parts(&whole)?;
                        // The jobs of one dump are in one time zone, so none is another with shifted times.
                        stored.retain(|stored| {
                            first_added.is_none_or(|first| stored.key < first)
                                || whole.during().is_some_and(|during| stored.overlaps(during))
                        });
                        let news = news(whole, &attempts, &stored, store, &mut models)?;
                        summary.already_stored += u64::from(news.is_empty());
                        for News { mut job, is_update, keeps_figure } in news {
                            if !keeps_figure {
                                calibrations.estimate(&mut job, &mut models, store)?;
                            }
                            summary.impossible_energy += u64::from(has_impossible_energy);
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
                anyhow::Ok(())
            })?;
            Ok(scoring.finish()?)
        })
    }

    /// Draws each partition's samples before any job is stored, so that their order in the dump does not matter.
    fn samples(&mut self, ids: &[&[Place]], shared: &[bool], models: &mut Models<'_>) -> anyhow::Result<Calibrations> {
        let mut calibrations = Calibrations::default();
        let single = ids.iter().map(|places| (places.len() == 1).then(|| places[0].number));
        for (partition, mut metered) in self.partitions.metered_among(single) {
            let calibration = calibrations.of(&partition);
            metered.sort_unstable_by_key(|&index| ids[index as usize][0].rank());
            for places in metered.into_iter().map(|index| ids[index as usize]) {
                if !calibration.has_room_for(places[0].rank()) {
                    break;
                }
                let jobs = self.jobs(places, shared, models)?;
                jobs.iter()
                    .filter_map(|it| JobSample::of(&it.job))
                    .for_each(|it| calibration.add(places[0].rank(), it));
            }
        }
        Ok(calibrations)
    }

    /// The job of one id with its attempts; more than one where Slurm has used the id again.
    fn jobs(&mut self, places: &[Place], shared: &[bool], models: &mut Models<'_>) -> anyhow::Result<Vec<Folded>> {
        let mut jobs = Vec::with_capacity(1);
        let (mut attempts, mut latest_record) = (Vec::<Attempt>::with_capacity(places.len()), String::new());
        for place in places {
            let Recorded { mut attempt, record, .. } = self.spool.get(place.number)?;
            let mut strays = self.strays.get(&attempt.label).into_iter().flatten();
            let stray = strays.find(|&&(start, _)| holds(&attempt, start)).map(|&(_, joules)| joules);
            attempt.extern_joules = attempt.extern_joules.or(stray);
            attempt.exclusive = !shared[place.number as usize];
            attempt.node_share = match (attempt.exclusive, attempt.node_list.is_empty()) {
                (true, _) => Some(1.0),
                (_, false) => self.nodes.share(&attempt),
                (_, true) => self.partitions.share(&attempt),
            };
            models.describe(&mut attempt);
            if attempt.measured_joules().is_none() {
                let size = Some(&attempt).filter(|it| !it.node_list.is_empty()).and_then(|it| self.nodes.size(it));
                attempt.hardware.cpus = size.unwrap_or_else(|| self.partitions.most_cpus(&attempt));
            }
            if attempts.last().is_some_and(|earlier| !attempt.continues(earlier)) {
                jobs.extend(self.fold(mem::take(&mut attempts), &latest_record, models));
            }
            attempts.push(attempt);
            latest_record = record;
        }
        jobs.extend(self.fold(attempts, &latest_record, models));
        Ok(jobs)
    }

    fn fold(&self, attempts: Vec<Attempt>, record: &str, models: &mut Models<'_>) -> Option<Folded> {
        let mut job = job(&attempts, models)?;
        job.tuned = recorded_setting(record);
        let mut has_impossible_energy = attempts.iter().any(Attempt::has_impossible_energy);
        if let Some(recorded) = recorded_energy(record, &job) {
            let is_possible = recorded.joules.total() <= attempts.iter().map(Attempt::most_believed_joules).sum();
            has_impossible_energy |= !is_possible;
            job.energy = Some(recorded).filter(|_| is_possible).or(job.energy);
        }
        if let ([attempt], Some(energy)) = (&attempts[..], job.energy.as_mut().filter(|it| it.joules.metered > 0.0)) {
            let presumed = self.partitions.presumes_alone(attempt);
            energy.alone = (attempt.exclusive || presumed).then(|| Alone { presumed, ..Alone::of(attempt) });
        }
        Some(Folded { job, attempts, has_impossible_energy })
    }
}

struct Folded {
    job: Job,
    attempts: Vec<Attempt>,
    has_impossible_energy: bool,
}

fn holds(attempt: &Attempt, step_start: Timestamp) -> bool {
    (attempt.start..=attempt.end).contains(&step_start)
}
