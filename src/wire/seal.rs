//! Signs frames, and tells who signed one.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use ring::digest::{Context, SHA256};

use super::{Frame, Kind, WireError};
use crate::slurm::munge::Munge;

/// Starts every payload, so that neither Slurm nor we take the other's credential for our own.
const PURPOSE: &[u8] = b"sratio";

/// A credential carries the digest of its frame. A reply's also covers the request's credential,
/// so that it answers that request and no other.
#[derive(Clone, Debug)]
pub struct Seal {
    munge: Munge,
    slurm_uid: u32,
}

impl Seal {
    pub fn new(munge_socket: Option<PathBuf>, slurm_uid: u32) -> Self {
        Self { munge: Munge::new(munge_socket), slurm_uid }
    }

    /// `asked` is the credential of the request that this frame answers; empty for a request.
    pub fn sign(&self, kind: Kind, body: &[u8], asked: &[u8]) -> Result<Frame, WireError> {
        Frame::new(kind, &self.munge.encode(&payload(kind, body, asked))?, body)
    }

    /// For a body that is too long to hold: gives the bytes of its frame that go before it.
    pub(crate) fn sign_apart(&self, kind: Kind, body: impl Read, asked: &[u8]) -> anyhow::Result<Vec<u8>> {
        let (mut digest, mut body, mut length) = (digest(kind, asked), BufReader::with_capacity(64 << 10, body), 0);
        while let chunk @ [_, ..] = body.fill_buf()? {
            let count = chunk.len();
            digest.update(chunk);
            body.consume(count);
            length += count;
        }
        Ok(Frame::head(kind, &self.munge.encode(&finish(digest))?, length)?)
    }

    /// The uid that signed exactly this frame.
    pub fn signer(&self, frame: &Frame, asked: &[u8]) -> Result<u32, WireError> {
        let vouched = self.munge.decode(frame.credential())?;
        let intact = vouched.payload == payload(frame.kind(), frame.body(), asked);
        if intact { Ok(vouched.uid) } else { Err(WireError::Altered) }
    }

    /// Whether `uid` is root or SlurmUser, who alone speak for a node or for the service.
    pub fn trusts(&self, uid: u32) -> bool {
        uid == 0 || uid == self.slurm_uid
    }
}

fn payload(kind: Kind, body: &[u8], asked: &[u8]) -> Vec<u8> {
    let mut digest = digest(kind, asked);
    digest.update(body);
    finish(digest)
}

/// The body is yet to be added.
fn digest(kind: Kind, asked: &[u8]) -> Context {
    let mut digest = Context::new(&SHA256);
    for part in [&[kind as u8][..], &(asked.len() as u64).to_be_bytes(), asked] {
        digest.update(part);
    }
    digest
}

fn finish(digest: Context) -> Vec<u8> {
    [PURPOSE, digest.finish().as_ref()].concat()
}
