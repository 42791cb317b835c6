//! Rows that have been checked, waiting in a temporary file to be stored in another order.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;

use anyhow::{Context, ensure};
use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::MAX_JOBS;

const TROUBLE: &str = "cannot use a temporary file (TMPDIR names its folder)";
/// Rows are asked for in about the order of the file, so one read serves many.
const BLOCK_BYTES: u64 = 4096;
const BLOCKS_KEPT: usize = 1024;

pub struct Spool<T> {
    file: BufWriter<File>,
    /// Where each row begins, and where the last one ends.
    offsets: Vec<u64>,
    buffer: Vec<u8>,
    /// By where they begin in the file.
    blocks: HashMap<u64, Vec<u8>>,
    rows: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn new() -> anyhow::Result<Self> {
        let file = BufWriter::with_capacity(1 << 16, tempfile::tempfile().context(TROUBLE)?);
        Ok(Self { file, offsets: vec![0], buffer: Vec::new(), blocks: HashMap::default(), rows: PhantomData })
    }

    /// Gives the row's number.
    pub fn push(&mut self, row: &T) -> anyhow::Result<u32> {
        let number = self.offsets.len() - 1;
        ensure!(number < MAX_JOBS, "the file holds more than {MAX_JOBS} jobs: import it in parts");
        self.blocks.clear();
        self.buffer.clear();
        postcard::to_io(row, &mut self.buffer)?;
        self.file.write_all(&self.buffer).context(TROUBLE)?;
        self.offsets.push(self.offsets[number] + self.buffer.len() as u64);
        Ok(number as u32)
    }

    pub fn get(&mut self, number: u32) -> anyhow::Result<T> {
        let (start, end) = (self.offsets[number as usize], self.offsets[number as usize + 1]);
        self.file.flush().context(TROUBLE)?;
        self.buffer.clear();
        if self.blocks.len() >= BLOCKS_KEPT {
            self.blocks.clear();
        }
        let file_bytes = self.offsets[self.offsets.len() - 1];
        for from in (start - start % BLOCK_BYTES..end).step_by(BLOCK_BYTES as usize) {
            let block = match self.blocks.entry(from) {
                Entry::Occupied(kept) => kept.into_mut(),
                Entry::Vacant(place) => {
                    let mut block = vec![0; BLOCK_BYTES.min(file_bytes - from) as usize];
                    self.file.get_ref().read_exact_at(&mut block, from).context(TROUBLE)?;
                    place.insert(block)
                }
            };
            self.buffer.extend(&block[start.saturating_sub(from) as usize..BLOCK_BYTES.min(end - from) as usize]);
        }
        Ok(postcard::from_bytes(&self.buffer)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_any_length_come_back_in_any_order_and_between_pushes() {
        let (mut spool, row) = (Spool::new().unwrap(), |number: u32| format!("{number} ").repeat(number as usize * 3));
        for number in 0..1000 {
            assert_eq!(spool.push(&row(number)).unwrap(), number);
            assert_eq!(spool.get(number).unwrap(), row(number));
        }
        for number in (0..1000).map(|turn| turn * 7 % 1000) {
            assert_eq!(spool.get(number).unwrap(), row(number));
        }
    }
}
