//! Verifies requests, and stores nodes' messages before it acknowledges them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use anyhow::{bail, ensure};

use super::Threads;
use super::listener::{Caller, Request};
use super::queries::{QueryQueue, Question};
use super::shared::{Shared, lock, now};
use super::worker::contained;
use crate::domain::receipt::Message;
use crate::store::StoreError;
use crate::wire::{self, Ack, Frame, Kind};

/// They mostly wait for munged, which has two threads unless the site gives it more.
const WORKERS: usize = 4;
/// Deliveries in one commit.
const GROUP: usize = 512;
const DUTY: &str = "store what nodes send";

enum Work {
    Verify(Frame, Caller),
    Acknowledge(Delivery),
}

struct Delivery {
    messages: Vec<Message>,
    passed_over: Vec<usize>,
    caller: Caller,
}

/// Starts its threads, and gives the function to which the listener hands each whole request.
pub fn start(
    shared: &Arc<Shared>,
    queries: Arc<QueryQueue>,
    threads: &mut Threads,
) -> std::io::Result<impl Fn(Request, Caller) + use<>> {
    // The listener limits how much is under way, so neither channel needs a bound.
    let (to_workers, work) = mpsc::channel();
    let (to_writer, deliveries) = mpsc::channel();
    let work = Arc::new(Mutex::new(work));
    for _ in 0..WORKERS {
        let (work, to_writer, queries) = (work.clone(), to_writer.clone(), queries.clone());
        threads.spawn("intake", shared, move |shared| {
            let next = || lock(&work).recv().ok();
            while let Some(work) = next() {
                match work {
                    Work::Verify(frame, caller) => verify(&frame, caller, &to_writer, &queries, shared),
                    Work::Acknowledge(delivery) => acknowledge(delivery, shared),
                }
            }
        })?;
    }
    let stored = to_workers.clone();
    threads.spawn("writer", shared, move |shared| write(&deliveries, &stored, shared))?;
    Ok(move |request, caller| match request {
        Request::Frame(frame) => drop(to_workers.send(Work::Verify(frame, caller))),
        Request::Metrics => queries.submit(Question::Metrics, caller),
    })
}

fn verify(frame: &Frame, mut caller: Caller, to_writer: &Sender<Delivery>, queries: &QueryQueue, shared: &Shared) {
    enum Verified {
        Messages(wire::Delivery),
        Question(Question),
    }
    let seal = &shared.settings().seal;
    let verified = contained(|| {
        let uid = seal.signer(frame, &[])?;
        if frame.kind() == Kind::Query {
            return Ok(Verified::Question(Question::Query { uid, request: serde_json::from_slice(frame.body())? }));
        }
        ensure!(seal.trusts(uid), "only root and SlurmUser may send receipts, not uid {uid}");
        match wire::Delivery::read(frame.body()) {
            Ok(delivery) => Ok(Verified::Messages(delivery)),
            Err(cause) => bail!("the service cannot read these messages ({cause}): it may be older than the node"),
        }
    });
    caller.credential = frame.credential().into();
    match verified {
        Ok(Verified::Messages(wire::Delivery { messages, passed_over })) => {
            drop(to_writer.send(Delivery { messages, passed_over, caller }));
        }
        Ok(Verified::Question(question)) => queries.submit(question, caller),
        Err(error) => caller.refuse(&error.to_string(), shared),
    }
}

/// Whatever has come during one commit goes into the next, so the disk's pace does not limit the nodes'.
fn write(deliveries: &Receiver<Delivery>, stored: &Sender<Work>, shared: &Shared) {
    let commit = |group: &[Delivery]| -> Result<(), StoreError> {
        let mut messages = group.iter().flat_map(|delivery| &delivery.messages);
        shared.write(|store| messages.try_for_each(|message| store.take(message, now())))
    };
    while let Ok(first) = deliveries.recv() {
        let group: Vec<_> = std::iter::once(first).chain(deliveries.try_iter().take(GROUP - 1)).collect();
        let together = commit(&group);
        let mut failure = None;
        for delivery in group {
            // After a failure each is tried alone, lest one bad delivery sink the others time and again.
            match if together.is_ok() { Ok(()) } else { commit(std::slice::from_ref(&delivery)) } {
                Ok(()) => {
                    shared.messages_taken.fetch_add(delivery.messages.len() as u64, Relaxed);
                    drop(stored.send(Work::Acknowledge(delivery)));
                }
                Err(error) => {
                    delivery.caller.refuse(&format!("the service cannot {DUTY}: {error}"), shared);
                    failure = Some(error.to_string());
                }
            }
        }
        if failure.is_some() {
            shared.was_deaf();
        }
        shared.report(DUTY, failure);
        shared.to_score.ring();
    }
}

fn acknowledge(Delivery { messages, passed_over, caller }: Delivery, shared: &Shared) {
    let latest = messages.iter().rev().find_map(|message| match message {
        Message::Balance(balance) => Some(balance),
        Message::Receipt(_) => None,
    });
    let ended = latest.map(|balance| shared.directory.ended(balance)).unwrap_or_default();
    caller.answer(&Ack { ended, passed_over }, shared);
}
