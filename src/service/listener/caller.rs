//! The way back to a client whose request is being worked on.

use std::io::Seek;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use mio::{Token, Waker};
use serde::Serialize;
use tempfile::{SpooledData, SpooledTempFile};

use super::LINGER;
use super::reply::Reply;
use super::request::{Request, http};
use crate::service::problems::Incidents;
use crate::wire::{Frame, Kind, Seal};

/// The reply goes when this is dropped, so that no connection is left waiting.
pub struct Caller {
    /// The request's, to which a signed answer is bound. None for HTTP.
    credential: Option<Vec<u8>>,
    peer: IpAddr,
    hung_up: Arc<AtomicBool>,
    /// The uptime at which the request came. None if the client had closed its side by then.
    pub(super) arrived: Option<Duration>,
    reply: Reply,
    handed_over: Instant,
    may_linger: bool,
    token: Token,
    outbox: Outbox,
}

#[derive(Clone)]
pub(super) struct Outbox {
    pub replies: Sender<(Token, Reply)>,
    pub waker: Arc<Waker>,
    pub refusals: &'static Incidents,
}

impl Outbox {
    pub fn note_refusal(&self, peer: IpAddr, cause: &str) {
        self.refusals.note(1, &format!("refused a request from {peer}"), cause);
    }
}

impl Caller {
    pub(super) fn new(request: &Request, peer: IpAddr, hung_up: Arc<AtomicBool>, token: Token, outbox: Outbox) -> Self {
        let credential = match request {
            Request::Frame(frame) => Some(frame.credential().into()),
            Request::Metrics => None,
        };
        Self {
            credential,
            peer,
            hung_up,
            arrived: None,
            reply: Reply::default(),
            handed_over: Instant::now(),
            may_linger: false,
            token,
            outbox,
        }
    }

    pub fn peer(&self) -> IpAddr {
        self.peer
    }

    /// None if that is not known: the request may have waited in the kernel until its sender gave up.
    pub fn sent_at(&self) -> Option<Duration> {
        self.arrived
    }

    /// Known only of one that sent a query.
    pub fn has_hung_up(&self) -> bool {
        self.hung_up.load(Relaxed)
    }

    /// Spares waking the listener, which in a large cluster the next request does within milliseconds.
    pub fn let_reply_linger(&mut self) {
        self.may_linger = true;
    }

    pub fn answer(self, answer: &impl Serialize, seal: &Seal) {
        self.send_signed(|asked| Ok(seal.sign(Kind::Answer, &serde_json::to_vec(answer)?, asked)?.into_bytes().into()));
    }

    /// For what grants nothing and is not secret. It spares munged a call.
    pub fn answer_unsigned(self, answer: &impl Serialize) {
        self.send_signed(|_| Ok(Frame::new(Kind::Answer, &[], &serde_json::to_vec(answer)?)?.into_bytes().into()));
    }

    pub fn answer_bytes(self, answer: &[u8], seal: &Seal) {
        self.send_signed(|asked| Ok(seal.sign(Kind::Answer, answer, asked)?.into_bytes().into()));
    }

    pub fn answer_spooled(self, json: SpooledTempFile, seal: &Seal) {
        self.send_signed(|asked| match json.into_inner() {
            SpooledData::InMemory(json) => Ok(seal.sign(Kind::Answer, json.get_ref(), asked)?.into_bytes().into()),
            SpooledData::OnDisk(mut file) => {
                file.rewind()?;
                let (head, length) = (seal.sign_apart(Kind::Answer, &file, asked)?, file.metadata()?.len());
                Ok(Reply::with_file(head, file, length))
            }
        });
    }

    pub fn send_page(self, text: &str) {
        self.send(http("200 OK", text).into());
    }

    /// For a failure that only the caller needs to know of.
    pub fn fail(self, cause: &str) {
        let reply = match self.credential {
            Some(_) => Frame::refusal(cause).into_bytes(),
            None => http("503 Service Unavailable", cause),
        };
        self.send(reply.into());
    }

    pub fn refuse(self, cause: &str) {
        self.outbox.note_refusal(self.peer, cause);
        self.fail(cause);
    }

    fn send_signed(self, sign: impl FnOnce(&[u8]) -> anyhow::Result<Reply>) {
        match sign(self.credential.as_deref().unwrap_or_default()) {
            Ok(reply) => self.send(reply),
            Err(error) => self.refuse(&format!("the service cannot sign its answer: {error}")),
        }
    }

    pub(super) fn send(mut self, reply: Reply) {
        self.reply = reply;
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        let _ = self.outbox.replies.send((self.token, std::mem::take(&mut self.reply)));
        if !self.may_linger || self.handed_over.elapsed() >= LINGER / 2 {
            let _ = self.outbox.waker.wake();
        }
    }
}
