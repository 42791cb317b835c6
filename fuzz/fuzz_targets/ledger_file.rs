//! A node's ledger after damage on the disk. Unless it claims a later format, the node must go on.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use slurm_ratio::domain::ledger::Attempt;
use slurm_ratio::node::{Folder, Node, Site};
use slurm_ratio_fuzz::{damaged, file, scratch, use_slurm_conf};

static GOOD: LazyLock<Vec<u8>> = LazyLock::new(|| {
    (1..3).for_each(prolog);
    let mut bytes = fs::read(scratch().join("ratio/ledger")).unwrap();
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() + 64);
    bytes
});

fn prolog(job: u32) {
    let folder = Folder::new(scratch().to_str().unwrap(), "n1");
    let site = Site::load(&folder, "n1").unwrap();
    Node::open(folder, site).unwrap().prolog(job, Attempt::default(), |_| None).unwrap();
}

libfuzzer_sys::fuzz_target!(init: use_slurm_conf("NodeName=n1 CPUs=4"), |damage: &[u8]| {
    let bytes = damaged(&GOOD, damage);
    fs::remove_dir_all(scratch().join("ratio")).unwrap();
    fs::create_dir(scratch().join("ratio")).unwrap();
    file("ratio/ledger", &bytes);
    (3..5).for_each(prolog);
    let deferred = fs::read_dir(scratch().join("ratio/deferred")).unwrap().count();
    assert!(deferred == 0 || bytes[8..12] != GOOD[8..12]);
});
