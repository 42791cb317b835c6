//! The bytes on the wire: a header, a MUNGE credential, and a body of JSON.
//!
//! The header is `SRAT`, the version (1 byte), the kind (1), and the big-endian lengths of the
//! credential (2) and the body (4).

use super::WireError;

const MAGIC: [u8; 4] = *b"SRAT";
const VERSION: u8 = 1;
const MAX_CREDENTIAL_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A node's messages, as a list.
    Delivery = 1,
    Query = 2,
    Answer = 3,
    /// The cause, as plain text. It needs no signature, since it grants nothing.
    Refusal = 4,
}

impl Kind {
    /// The largest body. A year-long job's receipt takes 0.5 MB, and `show` about 1.5 kB a node.
    pub const fn limit(self) -> usize {
        match self {
            Self::Delivery => 4 << 20,
            Self::Query | Self::Refusal => 64 << 10,
            Self::Answer => 256 << 20,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    credential_bytes: usize,
    body_bytes: usize,
}

impl Header {
    pub const BYTES: usize = 12;

    /// Refuses what is over the limits before any of it is read.
    pub fn parse(bytes: &[u8; Self::BYTES]) -> Result<Self, WireError> {
        let [magic @ .., version, kind, c0, c1, b0, b1, b2, b3] = *bytes;
        if magic != MAGIC {
            return Err(WireError::Foreign);
        }
        if version != VERSION {
            return Err(WireError::Version(version));
        }
        let known = [Kind::Delivery, Kind::Query, Kind::Answer, Kind::Refusal];
        let kind = known.into_iter().find(|known| *known as u8 == kind).ok_or(WireError::Foreign)?;
        Self::new(kind, u16::from_be_bytes([c0, c1]).into(), u32::from_be_bytes([b0, b1, b2, b3]) as usize)
    }

    /// The length of the whole frame.
    pub fn frame_bytes(&self) -> usize {
        Self::BYTES + self.credential_bytes + self.body_bytes
    }

    fn bytes(&self) -> Vec<u8> {
        let lengths = ((self.credential_bytes as u16).to_be_bytes(), (self.body_bytes as u32).to_be_bytes());
        [&MAGIC[..], &[VERSION, self.kind as u8], &lengths.0, &lengths.1].concat()
    }

    fn new(kind: Kind, credential_bytes: usize, body_bytes: usize) -> Result<Self, WireError> {
        for (bytes, limit) in [(credential_bytes, MAX_CREDENTIAL_BYTES), (body_bytes, kind.limit())] {
            if bytes > limit {
                return Err(WireError::TooLarge { bytes, limit });
            }
        }
        Ok(Self { kind, credential_bytes, body_bytes })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    header: Header,
    bytes: Vec<u8>,
}

impl Frame {
    pub fn new(kind: Kind, credential: &[u8], body: &[u8]) -> Result<Self, WireError> {
        let header = Header::new(kind, credential.len(), body.len())?;
        Ok(Self { header, bytes: [&header.bytes(), credential, body].concat() })
    }

    /// All of a frame that comes before its body.
    pub(super) fn head(kind: Kind, credential: &[u8], body_bytes: usize) -> Result<Vec<u8>, WireError> {
        Ok([&Header::new(kind, credential.len(), body_bytes)?.bytes(), credential].concat())
    }

    pub fn refusal(cause: &str) -> Self {
        let cause: String = cause.chars().take(Kind::Refusal.limit() / 4).collect();
        Self::new(Kind::Refusal, &[], cause.as_bytes()).expect("a character takes at most four bytes")
    }

    /// `bytes` must be exactly one frame.
    pub fn parse(bytes: Vec<u8>) -> Result<Self, WireError> {
        let header = Header::parse(bytes.first_chunk().ok_or(WireError::Foreign)?)?;
        if header.frame_bytes() == bytes.len() { Ok(Self { header, bytes }) } else { Err(WireError::Foreign) }
    }

    pub fn kind(&self) -> Kind {
        self.header.kind
    }

    pub fn credential(&self) -> &[u8] {
        &self.bytes[Header::BYTES..][..self.header.credential_bytes]
    }

    pub fn body(&self) -> &[u8] {
        &self.bytes[Header::BYTES + self.header.credential_bytes..]
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_is_fixed() {
        let frame = Frame::new(Kind::Query, b"cred", b"{}").unwrap();
        assert_eq!(frame.bytes(), b"SRAT\x01\x02\x00\x04\x00\x00\x00\x02cred{}");
        let parsed = Frame::parse(frame.into_bytes()).unwrap();
        assert_eq!((parsed.kind(), parsed.credential(), parsed.body()), (Kind::Query, &b"cred"[..], &b"{}"[..]));
    }

    #[test]
    fn a_header_is_judged_before_its_body_comes() {
        assert!(matches!(Header::parse(b"SRAT\x01\x01\x00\x04\xff\xff\xff\xff"), Err(WireError::TooLarge { .. })));
        assert!(matches!(Header::parse(b"SRAT\x01\x01\xff\xff\x00\x00\x00\x00"), Err(WireError::TooLarge { .. })));
        assert!(matches!(Header::parse(b"SRAT\x02\x01\x00\x00\x00\x00\x00\x00"), Err(WireError::Version(2))));
        assert!(matches!(Header::parse(b"SSH-2.0-Open"), Err(WireError::Foreign)));
    }

    #[test]
    fn a_cut_frame_is_refused() {
        let whole = Frame::new(Kind::Delivery, b"cred", b"[]").unwrap().into_bytes();
        assert!((0..whole.len()).all(|length| Frame::parse(whole[..length].to_vec()).is_err()));
    }
}
