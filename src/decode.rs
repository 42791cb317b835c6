//! Where the bytes of people's files become text.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs::{UTF_8, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// For formats that are UTF-8 by their own rules, unless a byte-order mark says that an editor has saved UTF-16.
pub fn unicode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// Turns a stream that is marked as UTF-16 into UTF-8, so that its lines can be found. Others pass as they are.
pub fn unmarked(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// One line or name, and whether it is UTF-8. Slurm passes on whatever bytes each user typed, so a dump as a whole has
/// no encoding. A line is too short for a detector, which takes `µm²|` for Chinese and swallows the pipe.
pub fn line(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    match UTF_8.decode_without_bom_handling_and_without_replacement(bytes) {
        Some(text) => (text, true),
        None => (WINDOWS_1252.decode_without_bom_handling(bytes).0, false),
    }
}
