//! Rows that have been checked, waiting in a temporary file to be stored in another order.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;

use anyhow::{Context, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::MAX_JOBS;

const TROUBLE: &str = "cannot use a temporary file (TMPDIR names its folder)";

pub struct Spool<T> {
    file: BufWriter<File>,
    /// Where each row begins, and where the last one ends.
    offsets: Vec<u64>,
    buffer: Vec<u8>,
    rows: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn new() -> anyhow::Result<Self> {
        let file = BufWriter::with_capacity(1 << 16, tempfile::tempfile().context(TROUBLE)?);
        Ok(Self { file, offsets: vec![0], buffer: Vec::new(), rows: PhantomData })
    }

    /// Gives the row's number.
    pub fn push(&mut self, row: &T) -> anyhow::Result<u32> {
        let number = self.offsets.len() - 1;
        ensure!(number < MAX_JOBS, "the file holds more than {MAX_JOBS} jobs: import it in parts");
        self.buffer.clear();
        postcard::to_io(row, &mut self.buffer)?;
        self.file.write_all(&self.buffer).context(TROUBLE)?;
        self.offsets.push(self.offsets[number] + self.buffer.len() as u64);
        Ok(number as u32)
    }

    pub fn get(&mut self, number: u32) -> anyhow::Result<T> {
        let (start, end) = (self.offsets[number as usize], self.offsets[number as usize + 1]);
        self.file.flush().context(TROUBLE)?;
        self.buffer.resize((end - start) as usize, 0);
        self.file.get_ref().read_exact_at(&mut self.buffer, start).context(TROUBLE)?;
        Ok(postcard::from_bytes(&self.buffer)?)
    }
}
