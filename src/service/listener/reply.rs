//! The bytes that go back to a client.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// An empty one only closes the connection.
#[derive(Default)]
pub struct Reply {
    head: Vec<u8>,
    /// What follows the head, with its length.
    file: Option<(File, u64)>,
}

impl From<Vec<u8>> for Reply {
    fn from(head: Vec<u8>) -> Self {
        Self { head, file: None }
    }
}

impl Reply {
    pub fn with_file(head: Vec<u8>, file: File, length: u64) -> Self {
        Self { head, file: Some((file, length)) }
    }

    /// Its bytes in a file if it has one, else its bytes in memory.
    pub fn size(&self) -> (bool, u64) {
        self.file.as_ref().map_or((false, self.head.len() as u64), |&(_, length)| (true, length))
    }

    /// Some of what comes after the first `sent` bytes. Empty at the end.
    pub fn rest<'a>(&'a self, sent: u64, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        match (sent.checked_sub(self.head.len() as u64), &self.file) {
            (None, _) => Ok(&self.head[sent as usize..]),
            (Some(_), None) => Ok(&[]),
            (Some(offset), Some((file, _))) => file.read_at(buffer, offset).map(|count| &buffer[..count]),
        }
    }
}
