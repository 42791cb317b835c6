//! What a connection asks for, and the way back to it.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use mio::{Token, Waker};
use serde::Serialize;

use crate::service::shared::Shared;
use crate::wire::{Frame, Header, Kind, WireError};

const HTTP_METHOD: &[u8] = b"GET ";
const MAX_HTTP_BYTES: usize = 8192;

pub enum Request {
    Frame(Frame),
    Metrics,
}

pub(super) enum Parsed {
    Incomplete,
    Whole(Request),
    /// The cause, and the reply that tells it.
    Refused(String, Vec<u8>),
}

/// Judges the bytes so far, refusing as early as it can. It takes them once they are whole.
pub(super) fn parse(bytes: &mut Vec<u8>) -> Parsed {
    let refused =
        |error: WireError| Parsed::Refused(error.to_string(), Frame::refusal(&error.to_string()).into_bytes());
    if let Some(rest) = bytes.strip_prefix(HTTP_METHOD) {
        let path = rest.split(|byte| b" ?\r\n".contains(byte)).next();
        let rejected = |status, cause: &str| Parsed::Refused(cause.into(), http(status, &format!("{cause}\n")));
        return match bytes.ends_with(b"\n\r\n") || bytes.ends_with(b"\n\n") {
            _ if bytes.len() > MAX_HTTP_BYTES => {
                rejected("431 Request Header Fields Too Large", "the request is over 8192 bytes")
            }
            true if path == Some(b"/metrics") => Parsed::Whole(Request::Metrics),
            true => rejected("404 Not Found", "only /metrics is served"),
            false => Parsed::Incomplete,
        };
    }
    match bytes.first_chunk().map(Header::parse) {
        None => Parsed::Incomplete,
        Some(Err(error)) => refused(error),
        Some(Ok(header)) if !matches!(header.kind, Kind::Delivery | Kind::Query) => refused(WireError::Foreign),
        Some(Ok(header)) if bytes.len() < header.frame_bytes() => Parsed::Incomplete,
        Some(Ok(_)) => {
            Frame::parse(std::mem::take(bytes)).map_or_else(refused, |frame| Parsed::Whole(Request::Frame(frame)))
        }
    }
}

fn http(status: &str, text: &str) -> Vec<u8> {
    let kind = "Content-Type: text/plain; version=0.0.4; charset=utf-8";
    format!("HTTP/1.1 {status}\r\n{kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{text}", text.len())
        .into_bytes()
}

/// The reply goes when this is dropped, so that no connection is left waiting.
pub struct Caller {
    /// The request's, to which a signed answer is bound.
    pub credential: Vec<u8>,
    peer: IpAddr,
    speaks_http: bool,
    reply: Vec<u8>,
    token: Token,
    outbox: Outbox,
}

#[derive(Clone)]
pub(super) struct Outbox {
    pub replies: Sender<(Token, Vec<u8>)>,
    pub waker: Arc<Waker>,
}

impl Caller {
    pub(super) fn new(request: &Request, peer: IpAddr, token: Token, outbox: Outbox) -> Self {
        let speaks_http = matches!(request, Request::Metrics);
        Self { credential: Vec::new(), peer, speaks_http, reply: Vec::new(), token, outbox }
    }

    pub fn answer(mut self, answer: &impl Serialize, shared: &Shared) {
        let body = serde_json::to_vec(answer).map_err(WireError::from);
        match body.and_then(|body| shared.settings().seal.sign(Kind::Answer, &body, &self.credential)) {
            Ok(frame) => self.reply = frame.into_bytes(),
            Err(error) => self.refuse(&format!("the service cannot sign its answer: {error}"), shared),
        }
    }

    pub fn send_page(mut self, text: &str) {
        self.reply = http("200 OK", text);
    }

    /// For a failure that only the caller needs to know of.
    pub fn fail(mut self, cause: &str) {
        self.reply =
            if self.speaks_http { http("503 Service Unavailable", cause) } else { Frame::refusal(cause).into_bytes() };
    }

    pub fn refuse(self, cause: &str, shared: &Shared) {
        shared.note_refusal(self.peer, cause);
        self.fail(cause);
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        let _ = self.outbox.replies.send((self.token, std::mem::take(&mut self.reply)));
        let _ = self.outbox.waker.wake();
    }
}
