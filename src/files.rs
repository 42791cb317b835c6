//! Small files, read with a limit and written whole.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::decode;

/// Refuses a file of more than `limit` bytes without reading past them.
pub fn read_limited(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {limit} bytes")));
    }
    Ok(bytes)
}

/// Unicode as editors save it, with any line ending. Other bytes become U+FFFD.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let bytes = read_limited(path, limit)?;
    let text = decode::unicode(&bytes);
    let text = text.trim_end_matches(['\0', '\u{1a}']);
    if text.contains('\0') {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 text: save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Replaces the file by rename, so that a reader sees the old bytes or the new and never a mixture.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let draft = path.with_extension(format!("draft{}", std::process::id()));
    let write = || {
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(&draft)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.write_all(bytes)?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// A service run as root must still leave files that SlurmUser can open.
pub fn give_to_folder_owner(path: &Path) -> io::Result<()> {
    match path.parent().filter(|_| nix::unistd::geteuid().is_root()) {
        Some(folder) => std::os::unix::fs::lchown(path, Some(fs::metadata(folder)?.uid()), None),
        None => Ok(()),
    }
}
