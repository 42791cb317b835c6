//! slurm.conf, and all that is asked of it.
#![no_main]

use slurm_ratio::config::slurm_conf::SlurmConf;
use slurm_ratio_fuzz::{file, stays_in_its_folder};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if stays_in_its_folder(bytes)
        && let Ok(conf) = SlurmConf::load(&file("slurm.conf", bytes))
    {
        let _ = (conf.cluster(), conf.controller(), conf.munge_socket(), conf.has("JobSubmitPlugins", "ratio"));
        assert_ne!(conf.node_cores("n1"), Some(0));
    }
});
