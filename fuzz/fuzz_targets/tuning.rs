//! What a user can forge on its way to a node: a job's settings, and where it was moved from.
#![no_main]

use std::sync::LazyLock;

use slurm_ratio::config::Config;
use slurm_ratio::domain::advice::Placement;
use slurm_ratio::domain::tuning::{Knob, Order, Setting};

const SITE: &str = "
[tuning.partition.gpu]
gpu-watts = [250, 200]
[tuning.partition.gp]
gpu-mhz = [1200]
[tuning.partition.cpu]
cpu-mhz = [2000]
";
const LISTED: [(&str, Knob, u32); 4] = [
    ("gpu", Knob::GpuWatts, 250),
    ("gpu", Knob::GpuWatts, 200),
    ("gp", Knob::GpuMhz, 1200),
    ("cpu", Knob::CpuMhz, 2000),
];

static CONFIG: LazyLock<Config> = LazyLock::new(|| Config::parse(SITE, "ratio.toml".as_ref()).unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(setting) = text.parse::<Setting>() {
        assert!((1..=Setting::MAX).contains(&setting.value()));
        assert_eq!(setting.to_string().parse::<Setting>(), Ok(setting));
    }
    for partition in ["gpu", "gp", "cpu", "untuned"] {
        let mut items = text.split(',').filter_map(|item| item.split_once('='));
        let asked = items.find(|(name, _)| *name == partition).map(|(_, setting)| setting.parse::<Setting>());
        let listed =
            LISTED.into_iter().find(|&(name, knob, value)| name == partition && asked == Some(Ok(knob.at(value))));
        let listed = listed.map(|(name, knob, value)| Order { partition: name.into(), knob, value });
        let checked = Order::checked(text, partition, &CONFIG.tuning);
        assert_eq!(checked.is_err(), asked.is_some() && listed.is_none());
        assert_eq!(checked.ok().flatten(), listed);

        if let Some(home) = Placement::home(text, partition) {
            let mut names = text.split(',');
            assert!(home != partition && names.next() == Some(home) && names.any(|target| target == partition));
        }
    }
});
