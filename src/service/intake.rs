//! Verifies requests, and stores nodes' messages before it acknowledges them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::{io, iter, slice};

use anyhow::{anyhow, ensure};
use crossbeam_channel::Sender;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::daemons::Listening;
use super::database::Database;
use super::directory::Directory;
use super::listener::{Caller, Request};
use super::problems::Problems;
use super::queries::{Queries, Question};
use super::schedule::now;
use super::settings::LiveSettings;
use super::threads::{Threads, contained, forever};
use super::vitals::MessageCounts;
use super::worker::Bell;
use crate::domain::live::Pulse;
use crate::domain::receipt::Message;
use crate::store::StoreError;
use crate::wire::{Ack, Delivery, Frame, Kind};

/// They mostly wait for munged, which has two threads unless the site gives it more.
const WORKERS: usize = 4;
/// Deliveries in one commit.
const GROUP: usize = 512;
const DUTY: &str = "store what nodes send";

pub struct Intake {
    pub settings: &'static LiveSettings,
    pub database: &'static Database,
    pub directory: &'static Directory,
    pub queries: &'static Queries,
    pub listening: &'static Listening,
    pub problems: &'static Problems,
    pub messages: &'static MessageCounts,
    pub to_score: &'static Bell,
}

enum Work {
    Verify(Frame, Caller),
    Acknowledge(Delivery, Caller),
}

/// What all queries have. The first release names no cluster.
#[derive(Deserialize)]
struct Envelope<Body> {
    name: String,
    cluster: Option<String>,
    body: Option<Body>,
}

enum Verified {
    Delivery(Delivery),
    Question(Question),
    Pulse(Pulse),
}

impl Intake {
    /// Starts its threads, and gives the function to which the listener hands each whole request.
    pub fn start(self, threads: &mut Threads) -> io::Result<impl Fn(Request, Caller) + use<>> {
        // The listener limits how much is under way, so neither channel needs a bound.
        let (to_workers, work) = crossbeam_channel::unbounded();
        let (to_writer, deliveries) = mpsc::channel();
        let intake = forever(self);
        for _ in 0..WORKERS {
            let (work, to_writer) = (work.clone(), to_writer.clone());
            threads.spawn("intake", move || {
                for work in work {
                    match work {
                        Work::Verify(frame, caller) => match contained(|| intake.verify(frame)) {
                            Ok(Verified::Delivery(delivery)) => drop(to_writer.send((delivery, caller))),
                            Ok(Verified::Question(question)) => intake.queries.submit(question, caller),
                            Ok(Verified::Pulse(pulse)) => intake.take_pulse(pulse, caller),
                            Err(error) => caller.refuse(&error.to_string()),
                        },
                        Work::Acknowledge(delivery, caller) => intake.acknowledge(delivery, caller),
                    }
                }
            })?;
        }
        let stored = to_workers.clone();
        threads.spawn("writer", move || intake.write(&deliveries, &stored))?;
        Ok(move |request, caller| match request {
            Request::Frame(frame) => drop(to_workers.send(Work::Verify(frame, caller))),
            Request::Metrics => intake.queries.submit(Question::Metrics, caller),
        })
    }

    fn verify(&self, frame: Frame) -> anyhow::Result<Verified> {
        let seal = &self.settings.get().seal;
        let uid = seal.signer(&frame, &[])?;
        if frame.kind() == Kind::Query {
            // Nearly all are pulses, and this reads one in a single pass.
            if seal.trusts(uid)
                && let Ok(Envelope { name, cluster, body: Some(pulse) }) = serde_json::from_slice(frame.body())
                && name == Pulse::NAME
            {
                return self.admit(cluster.as_deref()).map(|()| Verified::Pulse(pulse));
            }
            let Envelope { name, cluster, body } = serde_json::from_slice(frame.body())?;
            self.admit(cluster.as_deref())?;
            if name != Pulse::NAME {
                return Ok(Verified::Question(Question::new(&name, uid, frame)));
            }
            ensure!(seal.trusts(uid), "only root and SlurmUser may report for a node, not uid {uid}");
            return Ok(Verified::Pulse(serde_json::from_str(body.map_or("", RawValue::get))?));
        }
        ensure!(seal.trusts(uid), "only root and SlurmUser may send receipts, not uid {uid}");
        let unreadable =
            |cause| anyhow!("the service cannot read these messages ({cause}): it may be older than the node");
        let delivery = Delivery::read(frame.body()).map_err(unreadable)?;
        self.admit(delivery.cluster.as_deref())?;
        Ok(Verified::Delivery(delivery))
    }

    fn take_pulse(&self, pulse: Pulse, mut caller: Caller) {
        let pause = caller.sent_at().map(|at| self.database.board.take(pulse, at));
        caller.let_reply_linger();
        caller.answer_unsigned(&pause);
    }

    fn admit(&self, cluster: Option<&str>) -> anyhow::Result<()> {
        let own = self.database.cluster.as_str();
        let named = cluster.unwrap_or(own);
        ensure!(
            named == own,
            "this is the service of the cluster {own:?}, not of {named:?}: \
             give each cluster its own [service] address and state-dir in ratio.toml"
        );
        Ok(())
    }

    /// Whatever has come during one commit goes into the next, so the disk's pace does not limit the nodes'.
    fn write(&self, deliveries: &Receiver<(Delivery, Caller)>, stored: &Sender<Work>) {
        let commit = |group: &[Delivery]| -> Result<(), StoreError> {
            let mut messages = group.iter().flat_map(|delivery| &delivery.messages);
            self.database.write(|store| messages.try_for_each(|message| store.take(message, now())))
        };
        while let Ok(first) = deliveries.recv() {
            let (group, callers): (Vec<_>, Vec<_>) = iter::once(first).chain(deliveries.try_iter()).take(GROUP).unzip();
            let together = commit(&group);
            let mut failure = None;
            for (delivery, caller) in group.into_iter().zip(callers) {
                // After a failure each is tried alone, lest one bad delivery sink the others time and again.
                match if together.is_ok() { Ok(()) } else { commit(slice::from_ref(&delivery)) } {
                    Ok(()) => {
                        self.messages.taken.fetch_add(delivery.messages.len() as u64, Relaxed);
                        for message in &delivery.messages {
                            if let Message::Receipt(receipt) = message {
                                self.database.board.note_end(receipt);
                            }
                        }
                        drop(stored.send(Work::Acknowledge(delivery, caller)));
                    }
                    Err(error) => {
                        caller.refuse(&format!("the service cannot {DUTY}: {error}"));
                        failure = Some(error.to_string());
                    }
                }
            }
            if failure.is_some() {
                self.listening.interrupt();
            }
            self.problems.report(DUTY, failure);
            self.to_score.ring();
        }
    }

    fn acknowledge(&self, Delivery { messages, passed_over, .. }: Delivery, caller: Caller) {
        if !passed_over.is_empty() {
            let what = format!("skipped messages from {}", caller.peer());
            let cause = "this release cannot read them, so the node keeps them: upgrade the service";
            self.messages.passed_over.note(passed_over.len() as u64, &what, cause);
        }
        let latest = messages.iter().rev().find_map(|message| match message {
            Message::Balance(balance) => Some(balance),
            Message::Receipt(_) => None,
        });
        let ended = latest.map(|balance| self.directory.ended(balance)).unwrap_or_default();
        caller.answer(&Ack { ended, passed_over }, &self.settings.get().seal);
    }
}
