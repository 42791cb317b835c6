//! What the fuzz targets share.

use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use slurm_ratio::config::Config;
use slurm_ratio::import::Import;
use slurm_ratio::store::Store;
use slurm_ratio::table::Input;

/// A folder of this process's own, under `TMPDIR`.
pub fn scratch() -> PathBuf {
    let folder = env::temp_dir().join(format!("slurm-ratio-fuzz.{}", process::id()));
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Writes a file in the scratch folder.
pub fn file(name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch().join(name);
    fs::write(&path, bytes).unwrap();
    path
}

/// The product finds slurm.conf, and the files beside it, in the scratch folder from now on.
pub fn use_slurm_conf(text: &str) {
    // SAFETY: targets call this once, before they start any thread that could read the environment.
    unsafe { env::set_var("SLURM_CONF", file("slurm.conf", text)) };
}

/// A binary format has no readable seed, so its target damages a good file: each three bytes are a place and its new value.
pub fn damaged(good: &[u8], damage: &[u8]) -> Vec<u8> {
    let mut bytes = good.to_vec();
    for &[high, low, value] in damage.as_chunks().0 {
        bytes[usize::from(u16::from_be_bytes([high, low])) % good.len()] = value;
    }
    bytes
}

/// An `Include` could name any file of this machine.
pub fn stays_in_its_folder(conf: &[u8]) -> bool {
    let letters: Vec<u8> = conf.iter().filter(|byte| byte.is_ascii_alphabetic()).map(u8::to_ascii_lowercase).collect();
    !conf.contains(&b'/') || !letters.windows(7).any(|word| word == b"include")
}

pub fn input(bytes: &[u8]) -> Option<Input> {
    Input::new("input", Cursor::new(bytes.to_vec())).ok()
}

/// Imports into a database that is then rolled back. What went in once must not go in again.
pub fn import(bytes: &[u8]) {
    thread_local!(static STORE: Store = Store::in_memory().unwrap());
    let config = Config::default();
    let zone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let import = Import { config: &config, time_zone: Some(zone), skip_bad: true, progress: &|_, _| () };
    STORE.with(|store| {
        let run = || import.run(input(bytes)?, store).ok();
        let _ = store.write(|| -> anyhow::Result<()> {
            if run().is_some() {
                assert_eq!(run().expect("a second import").added, 0);
            }
            anyhow::bail!("undone")
        });
    });
}
