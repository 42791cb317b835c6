//! Carries the outbox to the service, oldest first, and keeps it within its bound meanwhile.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;

use super::folder::json_files;
use super::{Complaint, Folder, outbox};
use crate::domain::ledger::Ledger;
use crate::domain::receipt::Message;
use crate::wire::{Client, WireError};

const FILES_PER_DELIVERY: usize = 64;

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
}

impl Courier {
    pub fn new(folder: Folder) -> Self {
        Self { folder, complaint: Complaint::default(), synced: PathBuf::new() }
    }

    /// Delivers up to `at_most` files. False if the service could not be reached or would not take them.
    pub fn round(&mut self, client: &Client, max_waiting: usize, at_most: usize, news: &mut News) -> bool {
        let files = json_files(&self.folder.outbox());
        let mut waiting = files.as_slice();
        for batch in files.chunks(FILES_PER_DELIVERY).take(at_most.div_ceil(FILES_PER_DELIVERY)) {
            if let Err(error) = deliver(client, batch, news) {
                self.complaint.raise(&format_args!("{error}; receipts wait in {}", self.folder.outbox().display()));
                let (oldest, kept) = waiting.split_at(waiting.len().saturating_sub(max_waiting));
                oldest.iter().for_each(|file| drop_file(file, "the spool is full", news));
                self.sync(kept);
                return false;
            }
            self.complaint.clear("the service is back");
            waiting = waiting.split_at(batch.len()).1;
        }
        true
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

fn deliver(client: &Client, batch: &[PathBuf], news: &mut News) -> Result<(), WireError> {
    let (mut messages, mut read) = (Vec::new(), Vec::new());
    for file in batch {
        match outbox::read(file) {
            Ok(mut more) => {
                messages.append(&mut more);
                read.push(file);
            }
            Err(cause) if is_damage(&cause) => drop_file(file, &format!("it is damaged ({cause})"), news),
            Err(cause) => log::debug!("cannot read {}: {cause}", file.display()),
        }
    }
    match (client.deliver(&messages), batch) {
        (Ok(ack), _) => news.ended.extend(ack.ended),
        // One message that can never go must not hold up the others.
        (Err(error @ WireError::TooLarge { .. }), [only]) => drop_file(only, &error.to_string(), news),
        (Err(WireError::TooLarge { .. }), _) => return batch.chunks(1).try_for_each(|one| deliver(client, one, news)),
        (Err(error), _) => return Err(error),
    }
    read.into_iter().for_each(|file| drop(fs::remove_file(file)));
    Ok(())
}

fn is_damage(cause: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, InvalidData, UnexpectedEof};
    matches!(cause.kind(), InvalidData | UnexpectedEof | FileTooLarge)
}

fn drop_file(file: &Path, why: &str, news: &mut News) {
    let describe = |message: &Message| match message {
        Message::Receipt(receipt) => {
            let joules = receipt.share.as_ref().map_or(0.0, |share| share.tally.energy.total().joules());
            format!("; the receipt of job {} ({joules:.0} J)", receipt.job)
        }
        Message::Balance(balance) => format!("; a balance of {} half-hours", balance.periods.len()),
    };
    let contents: String = outbox::read(file).unwrap_or_default().iter().map(describe).collect();
    if fs::remove_file(file).is_ok() {
        log::error!("dropped {}, as {why}{contents}", file.display());
        news.dropped += 1;
    }
}

/// The pipe through which whoever fills the outbox wakes the courier.
pub struct Doorbell(Option<File>);

impl Doorbell {
    pub fn open(folder: &Folder) -> Self {
        let _ = nix::unistd::mkfifo(&folder.doorbell(), Mode::S_IRUSR | Mode::S_IWUSR);
        Self(outbox::open_doorbell(folder, true).ok())
    }

    pub fn wait(&mut self, at_most: Duration) {
        let Some(pipe) = &mut self.0 else { return std::thread::sleep(at_most.min(Duration::from_secs(1))) };
        let _ = poll(
            &mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)],
            PollTimeout::try_from(at_most).unwrap_or(PollTimeout::MAX),
        );
        let _ = pipe.read(&mut [0; 4096]);
    }
}
