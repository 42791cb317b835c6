//! A line with the prolog's GPUs, and then gres.conf.
#![no_main]

use slurm_ratio::sensor::gpus::{Shards, claims};
use slurm_ratio_fuzz::{file, scratch, stays_in_its_folder, use_slurm_conf};

libfuzzer_sys::fuzz_target!(init: use_slurm_conf("NodeName=n1 Gres=gpu:2,shard:8"), |text: &str| {
    let Some((gpus, conf)) = text.split_once('\n').filter(|_| stays_in_its_folder(text.as_bytes())) else { return };
    file("gres.conf", conf);
    let (variable, feeds) = (|_: &str| Some(gpus.to_owned()), scratch().join("no-feeds"));
    let cards = claims(variable, "n1", &feeds);
    let shards = Shards::of_step(variable, "n1", &feeds).map(|shards| shards.narrow(&cards)).unwrap_or_default();
    assert!(cards.iter().chain(&shards).all(|claim| claim.parts <= claim.of), "{cards:?} {shards:?}");
});
