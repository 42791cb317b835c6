//! The two files that the submit hook reads, damaged, and a job's `--constraint` put to them.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use slurm_ratio::advisor::{Advisor, Publisher};
use slurm_ratio::config::Config;
use slurm_ratio::domain::advice::{NodeShape, Partition, Request};
use slurm_ratio::domain::tags::{Channel, Tags};
use slurm_ratio::import::Import;
use slurm_ratio::store::Store;
use slurm_ratio_fuzz::{damaged, file, input, scratch};

const FILES: [&str; 2] = ["advice", "partitions"];

static GOOD: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let (store, config) = (Store::in_memory().unwrap(), Config::default());
    let import = Import { config: &config, time_zone: None, skip_bad: false, progress: &|_, _| () };
    import.run(input(include_bytes!("../seeds/runs/table")).unwrap(), &store).unwrap();
    let shapes = vec![NodeShape { count: 2, cpus: 8, ..NodeShape::default() }];
    let partitions = ["fast", "lean"].map(|name| Partition {
        name: name.into(),
        up: true,
        shapes: shapes.clone(),
        ..Partition::default()
    });
    Publisher::new(&scratch()).publish(&store, &config, &partitions).unwrap();
    FILES.map(|name| fs::read(scratch().join(name)).unwrap())
});

libfuzzer_sys::fuzz_target!(|input: (&[u8], &[u8], &str)| {
    let (journal, partitions, constraint) = input;
    file(FILES[0], damaged(&GOOD[0], journal));
    file(FILES[1], damaged(&GOOD[1], partitions));
    let advisor = Advisor::default();
    advisor.refresh(&scratch());
    let tags = Tags::parse_strictly("ra:0.9 app:fit", Channel::Comment).unwrap();
    let request = Request {
        partition: "fast".into(),
        features: constraint.into(),
        tags,
        cpus: 1,
        nodes: 1,
        ..Request::default()
    };
    let verdict = advisor.review(&request, &Config::default());
    assert!(verdict.message.is_none_or(|message| !message.contains('\u{1b}')));
});
