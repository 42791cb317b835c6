//! Carries the outbox to the service, oldest first, and keeps it within its bound meanwhile.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::slice;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use super::folder::json_files;
use super::{Complaint, Folder, outbox};
use crate::domain::ledger::Ledger;
use crate::domain::receipt::Message;
use crate::wire::{Ack, Client, WireError};

const FILES_PER_DELIVERY: usize = 64;
/// How often a service that is too old for some messages is offered one of them again.
const OFFER_EVERY: Duration = Duration::from_secs(300);
/// How the first release's service refuses a whole delivery for one message that it does not know.
const CANNOT_READ: &str = "the service cannot read these messages";

/// What a round has learned that belongs in the ledger.
#[derive(Debug, Default)]
pub struct News {
    ended: BTreeSet<u32>,
    dropped: u64,
}

impl News {
    pub fn enter_into(&self, ledger: &mut Ledger) {
        ledger.dropped += self.dropped;
        let ended: Vec<u32> = ledger.stepless().filter(|job| self.ended.contains(job)).collect();
        ended.into_iter().for_each(|job| ledger.abandon(job));
    }
}

pub struct Courier {
    folder: Folder,
    complaint: Complaint,
    /// Files up to this one are on the disk, not only in its cache.
    synced: PathBuf,
    /// The held file that the service last passed over, and when.
    offered: Option<(PathBuf, Instant)>,
    holding: Complaint,
}

impl Courier {
    pub fn new(folder: Folder) -> Self {
        Self {
            folder,
            complaint: Complaint::default(),
            synced: PathBuf::new(),
            offered: None,
            holding: Complaint::default(),
        }
    }

    /// Delivers up to `at_most` files. False if the service could not be reached or would not take them.
    pub fn round(&mut self, client: &Client, max_waiting: usize, at_most: usize, news: &mut News) -> bool {
        let files = json_files(&self.folder.outbox());
        let mut waiting = files.as_slice();
        for batch in files.chunks(FILES_PER_DELIVERY).take(at_most.div_ceil(FILES_PER_DELIVERY)) {
            if let Err(error) = self.deliver(client, batch, news) {
                self.complaint.raise(&format_args!("{error}; receipts wait in {}", self.folder.outbox().display()));
                let (oldest, kept) = waiting.split_at(waiting.len().saturating_sub(max_waiting));
                oldest.iter().for_each(|file| drop_file(file, "the spool is full", news));
                self.sync(kept);
                // It may come back as a later release.
                self.offered = None;
                return false;
            }
            self.complaint.clear("the service is back");
            waiting = waiting.split_at(batch.len()).1;
        }
        self.offer_held(client, max_waiting, at_most, news);
        true
    }

    /// Stops at a file that is still too new, and goes on behind it the next time, so that none blocks the others.
    fn offer_held(&mut self, client: &Client, max_waiting: usize, at_most: usize, news: &mut News) {
        if self.offered.as_ref().is_some_and(|(_, at)| at.elapsed() < OFFER_EVERY) {
            return;
        }
        let mut files = json_files(&self.folder.held());
        files
            .drain(..files.len().saturating_sub(max_waiting))
            .for_each(|file| drop_file(&file, "the spool is full", news));
        let tried = self.offered.take().map_or(0, |(last, _)| files.partition_point(|file| *file <= last));
        files.rotate_left(tried);
        for file in files.iter().take(at_most) {
            if self.deliver(client, slice::from_ref(file), news).is_err() || file.exists() {
                self.offered = Some((file.clone(), Instant::now()));
                let held = self.folder.held();
                return self.holding.raise(&format_args!(
                    "the service is too old for some of this node's messages: upgrade it; they wait in {}",
                    held.display()
                ));
            }
        }
        self.holding.clear("the service has taken the messages that it was too old for");
    }

    fn deliver(&self, client: &Client, batch: &[PathBuf], news: &mut News) -> Result<(), WireError> {
        let mut read = Vec::new();
        for file in batch {
            match outbox::read(file) {
                Ok(messages) => read.push((file, messages)),
                Err(cause) if is_damage(&cause) => drop_file(file, &format!("it is damaged ({cause})"), news),
                Err(cause) => log::debug!("cannot read {}: {cause}", file.display()),
            }
        }
        let messages: Vec<&RawValue> = read.iter().flat_map(|(_, messages)| messages).map(Box::as_ref).collect();
        let ack = match (send(client, &messages), batch) {
            (Ok(ack), _) => ack,
            // One message that can never go must not hold up the others.
            (Err(error @ WireError::TooLarge { .. }), [only]) => {
                drop_file(only, &error.to_string(), news);
                return Ok(());
            }
            (Err(WireError::TooLarge { .. }), _) => {
                return batch.chunks(1).try_for_each(|one| self.deliver(client, one, news));
            }
            (Err(error), _) => return Err(error),
        };
        news.ended.extend(ack.ended);
        let mut places = 0..;
        for (file, mut messages) in read {
            messages.retain(|_| places.next().is_some_and(|place| ack.passed_over.contains(&place)));
            if let Err(cause) = self.leave_only(file, &messages) {
                log::debug!("cannot clear {}: {cause}", file.display());
            }
        }
        Ok(())
    }

    /// What the service has passed over is held apart, where it delays nothing.
    fn leave_only(&self, file: &Path, passed_over: &[Box<RawValue>]) -> io::Result<()> {
        if passed_over.is_empty() {
            return fs::remove_file(file);
        }
        let held = self.folder.held().join(file.file_name().unwrap_or_default());
        outbox::write(&held, passed_over)?;
        [&held, &self.folder.held()].into_iter().try_for_each(|path| File::open(path)?.sync_all())?;
        if held == file { Ok(()) } else { fs::remove_file(file) }
    }

    /// What has to wait must outlast a power cut. What is delivered at once is spared the cost.
    fn sync(&mut self, waiting: &[PathBuf]) {
        let Some(newest) = waiting.last().filter(|newest| **newest > self.synced) else { return };
        for path in waiting.iter().filter(|file| **file > self.synced).chain([&self.folder.outbox()]) {
            let _ = File::open(path).and_then(|file| file.sync_all());
        }
        self.synced.clone_from(newest);
    }
}

fn send(client: &Client, messages: &[&RawValue]) -> Result<Ack, WireError> {
    match client.deliver_stored(messages) {
        Err(WireError::Refused(why)) if why.starts_with(CANNOT_READ) => {
            if messages.len() == 1 {
                return Ok(Ack { passed_over: vec![0], ..Ack::default() });
            }
            let (first, second) = messages.split_at(messages.len() / 2);
            let (mut ack, rest) = (send(client, first)?, send(client, second)?);
            ack.ended.extend(rest.ended);
            ack.passed_over.extend(rest.passed_over.iter().map(|place| place.saturating_add(first.len())));
            Ok(ack)
        }
        outcome => outcome,
    }
}

fn is_damage(cause: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, InvalidData, UnexpectedEof};
    matches!(cause.kind(), InvalidData | UnexpectedEof | FileTooLarge)
}

fn drop_file(file: &Path, why: &str, news: &mut News) {
    let describe = |message: Box<RawValue>| match outbox::understand(&message) {
        Some(Message::Receipt(receipt)) => {
            let joules = receipt.share.as_ref().map_or(0.0, |share| share.tally.energy.total().joules());
            format!("; the receipt of job {} ({joules:.0} J)", receipt.job)
        }
        Some(Message::Balance(balance)) => format!("; the ledger totals of {} half-hours", balance.periods.len()),
        None => "; a message of a later release".into(),
    };
    let contents: String = outbox::read(file).unwrap_or_default().into_iter().map(describe).collect();
    if fs::remove_file(file).is_ok() {
        log::error!("dropped {}, as {why}{contents}", file.display());
        news.dropped += 1;
    }
}
