//! What a connection asks for.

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

pub(super) fn http(status: &str, text: &str) -> Vec<u8> {
    let kind = "Content-Type: text/plain; version=0.0.4; charset=utf-8";
    format!("HTTP/1.1 {status}\r\n{kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{text}", text.len())
        .into_bytes()
}
