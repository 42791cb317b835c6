//! The file in which a sensor process leaves its latest readings, for root's eyes only.
//!
//! It is overwritten in place, several times a second, which needs no free space and no journal
//! entry. A checksum tells a reader that came in the middle of a write to try again.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::feed_forms::{self, Feed};
use super::sysfs::Attribute;

/// The format's name and version; then come the body's length and checksum.
const MAGIC: [u8; 4] = *b"SRF1";
const HEADER_BYTES: usize = 12;
const MAX_BYTES: usize = 1 << 16;

pub(super) struct FeedWriter(File);

impl FeedWriter {
    pub fn open(folder: &Path, name: &str) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        options.open(folder.join(name)).map(Self)
    }

    pub fn write(&self, feed: &Feed) -> io::Result<()> {
        let body = feed_forms::write(feed)?;
        if HEADER_BYTES + body.len() > MAX_BYTES {
            return Err(io::Error::other("the readings are larger than 64 kB"));
        }
        let header = [MAGIC, (body.len() as u32).to_le_bytes(), crc32fast::hash(&body).to_le_bytes()];
        self.0.write_all_at(&[header.as_flattened(), &body].concat(), 0)
    }
}

pub(super) struct FeedReader {
    file: Attribute,
    buffer: Vec<u8>,
}

impl FeedReader {
    pub fn open(folder: &Path, name: &str) -> Self {
        Self { file: Attribute::open(folder.join(name)), buffer: vec![0; 2048] }
    }

    pub fn latest(&mut self) -> Option<Feed> {
        for _ in 0..3 {
            let length = self.file.read_into(&mut self.buffer).ok()?;
            if let Some(feed) = decode(&self.buffer[..length]) {
                return Some(feed);
            }
            if length == self.buffer.len() {
                self.buffer.resize(MAX_BYTES, 0);
            }
        }
        None
    }
}

fn decode(bytes: &[u8]) -> Option<Feed> {
    let (header, rest) = bytes.split_at_checked(HEADER_BYTES)?;
    let &[MAGIC, length, checksum] = header.as_chunks().0 else { return None };
    let body = rest.get(..u32::from_le_bytes(length) as usize)?;
    (crc32fast::hash(body).to_le_bytes() == checksum).then(|| feed_forms::read(body))?
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;
    use crate::domain::gpu_use::CardLoad;
    use crate::domain::meter::{Observation, Rank, Zone};
    use crate::sensor::device::Device;

    #[test]
    fn a_feed_may_grow_and_shrink_and_damage_is_no_reading() {
        let dir = tempfile::tempdir().unwrap();
        let feed =
            |length| Feed { observations: vec![Observation::failure("ipmi", "x".repeat(length))], ..Feed::default() };
        let mut reader = FeedReader::open(dir.path(), "ipmi");
        assert_eq!(reader.latest(), None);
        let writer = FeedWriter::open(dir.path(), "ipmi").unwrap();
        for length in [10, 9000, 10] {
            writer.write(&feed(length)).unwrap();
            assert_eq!(reader.latest(), Some(feed(length)));
        }
        let mut bytes = fs::read(dir.path().join("ipmi")).unwrap();
        bytes[HEADER_BYTES + 4] ^= 1;
        fs::write(dir.path().join("ipmi"), bytes).unwrap();
        assert_eq!(reader.latest(), None);
    }

    #[test]
    fn loads_follow_the_part_that_the_first_release_reads() {
        let plain = Feed { observations: vec![Observation::failure("nvml", "lost".into())], ..Feed::default() };
        let load = CardLoad { card: 3, units: 1, busy: Some(0.5), memory_bytes: None };
        let loaded = Feed { loads: vec![load], ..plain.clone() };
        let body = feed_forms::write(&loaded).unwrap();
        assert_eq!(feed_forms::read(&body), Some(loaded));

        let (_, observations, _): (Duration, Vec<Observation>, Vec<Device>) = postcard::from_bytes(&body).unwrap();
        assert_eq!(observations, plain.observations);
        assert_eq!(feed_forms::read(&body[..body.len() - 1]), Some(plain));
    }

    #[test]
    fn feeds_are_written_as_the_first_release_wrote_them() {
        let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1/nodes/metered/sensors");
        let dir = tempfile::tempdir().unwrap();
        let mut seen = Vec::new();
        for name in fs::read_dir(&samples).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
            let feed = FeedReader::open(&samples, &name).latest().unwrap();
            FeedWriter::open(dir.path(), &name).unwrap().write(&feed).unwrap();
            assert!(fs::read(samples.join(&name)).unwrap().starts_with(&fs::read(dir.path().join(&name)).unwrap()));
            seen.extend(feed.observations);
        }
        let of = |id: &str| {
            let found = seen.iter().find(|seen| seen.sensor.id == id).unwrap();
            (found.sensor.zone, found.sensor.rank, found.reading.as_ref().ok().and_then(|reading| reading.watts))
        };
        assert_eq!(of("nvml:1"), (Zone::Gpu(1), Rank::First, Some(60.0)));
        assert_eq!(of("nvml:2"), (Zone::Gpu(2), Rank::First, None));
        assert_eq!(of("ipmi:dcmi"), (Zone::Node, Rank::Third, Some(2000.0)));
        assert_eq!(of("site:psu"), (Zone::Dram, Rank::Declared, Some(80.0)));
        assert_eq!(of("grace:module-0"), (Zone::Module, Rank::First, Some(700.0)));
    }
}
