//! Where the bytes of people's files become text. Every decision about an encoding is a library's.

use std::borrow::Cow;
use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The detector takes a country's domain as a hint. This one makes Windows-1252 its first choice after UTF-8.
const WESTERN_EUROPE: &[u8] = b"fr";

/// For formats that are UTF-8 by their own rules, unless a byte-order mark says that an editor has saved UTF-16.
pub fn unicode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// Turns a stream that is marked as UTF-16 into UTF-8, so that its lines can be found. Others pass as they are.
pub fn unmarked(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// One line or name, with the encoding that it was read in. Slurm passes on whatever bytes each user typed,
/// so a dump as a whole has no encoding.
pub fn line(bytes: &[u8]) -> (Cow<'_, str>, &'static Encoding) {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    let encoding = detector.guess(Some(WESTERN_EUROPE), Utf8Detection::Allow);
    (encoding.decode_without_bom_handling(bytes).0, encoding)
}
