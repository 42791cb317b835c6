//! The two files in `state-dir` from which the service feeds the submit hook.
//!
//! `advice` is a journal of catalogue entries: a later one replaces an earlier one of its history, so publishing and
//! reloading cost only what changed. `partitions` is small, and is replaced whole. The service rebuilds both when it
//! starts, so a reader simply ignores a version that it does not know.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::domain::advice::{Cluster, Entry};
use crate::files;

const JOURNAL: &str = "advice";
const CLUSTER: &str = "partitions";
pub const HEADER: &[u8] = b"slurm-ratio advice 2\n";
const MODE: u32 = 0o600;
/// A frame is its length and its CRC, then the entry.
const FRAME_HEAD: usize = 8;
pub const MAX_ENTRY_BYTES: usize = 4 << 20;
pub const MAX_CLUSTER_BYTES: u64 = 64 << 20;
/// A journal is compacted when it is twice its live entries and this much more.
const SLACK_BYTES: u64 = 1 << 20;
/// Older facts might send a job to a partition that has since been closed.
pub const MAX_CLUSTER_AGE: Duration = Duration::from_secs(300);

pub fn write_cluster(state_dir: &Path, cluster: &Cluster) -> io::Result<()> {
    let path = state_dir.join(CLUSTER);
    files::replace(&path, &postcard::to_extend(cluster, HEADER.to_vec()).map_err(io::Error::other)?, MODE)?;
    files::give_to_folder_owner(&path)
}

/// The file's inode and time.
pub type Stamp = (u64, i64, i64);

/// When the partitions were last written, and for how much longer they can be trusted.
pub fn cluster_stamp(state_dir: &Path) -> io::Result<(Stamp, Duration)> {
    let metadata = fs::metadata(state_dir.join(CLUSTER))?;
    let life = MAX_CLUSTER_AGE.saturating_sub(metadata.modified()?.elapsed().unwrap_or_default());
    Ok(((metadata.ino(), metadata.mtime(), metadata.mtime_nsec()), life))
}

pub fn cluster_bytes(state_dir: &Path) -> io::Result<Vec<u8>> {
    files::read_limited(&state_dir.join(CLUSTER), MAX_CLUSTER_BYTES)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes.strip_prefix(HEADER).ok_or_else(other_version)?).map_err(|_| damaged())
}

pub fn stale() -> io::Error {
    io::Error::other("the service has not described the partitions for five minutes")
}

fn other_version() -> io::Error {
    io::Error::other("the service and this plugin are from different releases")
}

pub fn damaged() -> io::Error {
    io::Error::other("the snapshot is damaged; restart the service, which writes a new one")
}

#[derive(Debug)]
pub struct JournalWriter {
    path: PathBuf,
    file: BufWriter<File>,
    /// Until the first commit the journal is a draft, and readers keep the one before it.
    draft: Option<PathBuf>,
    length: u64,
    /// Where each history's latest frame starts, and its length.
    live: BTreeMap<u32, (u64, usize)>,
    live_bytes: u64,
}

impl JournalWriter {
    pub fn create(state_dir: &Path) -> io::Result<Self> {
        let path = state_dir.join(JOURNAL);
        let draft = path.with_extension("draft");
        let _ = fs::remove_file(&draft);
        let mut file =
            BufWriter::new(OpenOptions::new().read(true).write(true).create_new(true).mode(MODE).open(&draft)?);
        files::give_to_folder_owner(&draft)?;
        file.write_all(HEADER)?;
        Ok(Self { path, file, draft: Some(draft), length: HEADER.len() as u64, live: BTreeMap::new(), live_bytes: 0 })
    }

    pub fn add(&mut self, entry: &Entry) -> io::Result<()> {
        let bytes = entry.encode();
        if bytes.len() > MAX_ENTRY_BYTES {
            log::warn!("{:?} has run on too many partitions to get advice", entry.app);
            return Ok(());
        }
        let head = [(bytes.len() as u32).to_le_bytes(), crc32fast::hash(&bytes).to_le_bytes()];
        self.add_frame(entry.id, &[head.as_flattened(), &bytes].concat())
    }

    /// Shows readers all that was added.
    pub fn commit(&mut self) -> io::Result<()> {
        self.file.flush()?;
        if let Some(draft) = self.draft.take() {
            return fs::rename(draft, &self.path);
        }
        if self.length > 2 * self.live_bytes + SLACK_BYTES {
            let mut compact = Self::create(self.path.parent().unwrap_or(&self.path))?;
            let mut frame = Vec::new();
            for (&id, &(start, length)) in &self.live {
                frame.resize(length, 0);
                self.file.get_ref().read_exact_at(&mut frame, start)?;
                compact.add_frame(id, &frame)?;
            }
            compact.commit()?;
            *self = compact;
        }
        Ok(())
    }

    /// False once somebody has removed, replaced or cut the file.
    pub fn is_intact(&self) -> bool {
        is_at(self.file.get_ref(), &self.path) && self.path.metadata().is_ok_and(|file| file.len() == self.length)
    }

    fn add_frame(&mut self, id: u32, frame: &[u8]) -> io::Result<()> {
        self.file.write_all(frame)?;
        let replaced = self.live.insert(id, (self.length, frame.len())).map_or(0, |(_, length)| length as u64);
        self.live_bytes = self.live_bytes - replaced + frame.len() as u64;
        self.length += frame.len() as u64;
        Ok(())
    }
}

#[derive(Debug)]
pub struct JournalReader {
    path: PathBuf,
    file: File,
}

impl JournalReader {
    pub fn open(state_dir: &Path) -> io::Result<Self> {
        let path = state_dir.join(JOURNAL);
        let mut file = File::open(&path)?;
        let mut header = [0; HEADER.len()];
        file.read_exact(&mut header).map_err(|_| damaged())?;
        if header == HEADER { Ok(Self { path, file }) } else { Err(other_version()) }
    }

    pub fn is_current(&self, state_dir: &Path) -> bool {
        self.path.parent() == Some(state_dir) && is_at(&self.file, &self.path)
    }

    /// Hands over the whole entries after `start`, until about `at_most` bytes are read, and gives where it got to.
    /// One that is still being written is left for the next call.
    pub fn read(&self, start: u64, at_most: u64, mut take: impl FnMut(Vec<u8>)) -> io::Result<u64> {
        let (mut position, end) = (start.max(HEADER.len() as u64), self.file.metadata()?.len());
        let mut input = BufReader::with_capacity(1 << 16, &self.file);
        input.seek(SeekFrom::Start(position))?;
        let mut head = [[0; 4]; 2];
        while end.saturating_sub(position) >= FRAME_HEAD as u64 && position - start < at_most {
            input.read_exact(head.as_flattened_mut())?;
            let [length, crc] = head.map(u32::from_le_bytes);
            let next = position + FRAME_HEAD as u64 + u64::from(length);
            if length as usize > MAX_ENTRY_BYTES {
                return Err(damaged());
            } else if next > end {
                break;
            }
            let mut entry = vec![0; length as usize];
            input.read_exact(&mut entry)?;
            if crc32fast::hash(&entry) != crc {
                return Err(damaged());
            }
            take(entry);
            position = next;
        }
        Ok(position)
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    let identity = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|file| (file.dev(), file.ino()));
    identity(path.metadata()).is_some_and(|named| Some(named) == identity(file.metadata()))
}
