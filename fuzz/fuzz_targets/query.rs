//! The body of a query, which any user may send to the service.
#![no_main]

use slurm_ratio::config::Config;
use slurm_ratio::import::Import;
use slurm_ratio::query::{self, Context, Viewer};
use slurm_ratio::store::Store;

thread_local!(static STORE: Store = {
    let store = Store::in_memory().unwrap();
    let import = Import { config: &Config::default(), time_zone: None, skip_bad: true, progress: &|_, _| () };
    for seed in [&include_bytes!("../seeds/runs/table")[..], include_bytes!("../seeds/sacct_parsable/dump")] {
        import.run(slurm_ratio_fuzz::input(seed).unwrap(), &store).unwrap();
    }
    store
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(request) = serde_json::from_slice(bytes) else { return };
    let (config, viewer) = (&Config::default(), &Viewer::unrestricted("alice".into()));
    STORE.with(|store| drop(query::answer(request, &Context { store, config, viewer })));
});
