//! `sratio sensors` on made-up trees, on stand-ins that speak the real protocols, and on public captures.

mod captures;
mod devices;
mod files;
mod instinct;
mod redfish;

use std::path::Path;

use serde_json::Value;

use crate::sandbox::Sandbox;
use crate::stand_ins;

/// A node's `sys/` and `dev/`, and its ratio.toml.
struct Machine(Sandbox);

struct Survey(Value);

impl Machine {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("sys/kernel/hostname", "n1");
        Self(sandbox)
    }

    /// `{dir}` stands for the machine's folder.
    fn configure(&self, toml: &str) -> &Self {
        self.0.write("ratio.toml", toml.replace("{dir}", &self.0.path("").to_string_lossy()));
        self
    }

    /// `files` is `name=content`, separated by semicolons.
    fn folder(&self, path: &str, files: &str) -> &Self {
        for (name, content) in files.split(';').map(|file| file.trim().split_once('=').unwrap()) {
            self.0.write(&format!("sys/{path}/{name}"), format!("{content}\n"));
        }
        self
    }

    fn hwmon(&self, number: usize, files: &str) -> &Self {
        self.folder(&format!("class/hwmon/hwmon{number}"), files)
    }

    fn rapl(&self, zone: &str, name: &str, microjoules: u64) -> &Self {
        let files = format!("name={name}; energy_uj={microjoules}; max_energy_range_uj=262143328850");
        self.folder(&format!("class/powercap/intel-rapl{zone}"), &files)
    }

    fn nvidia(&self, cards: &str) -> &Self {
        self.0.write("cards", cards);
        stand_ins::build("nvml", &self.0.path("libnvidia-ml.so.1"));
        self
    }

    fn ipmi(&self, reply: &[u8]) -> &Self {
        self.0.write("dev/ipmi0", reply);
        stand_ins::build("ipmi", &self.0.path("ipmi.so"));
        self
    }

    fn survey(&self) -> Survey {
        self.survey_with(&self.0.path(""), &[])
    }

    fn survey_with(&self, root: &Path, options: &[&str]) -> Survey {
        let mut command = self.0.command(&["sensors", "--json", "--node", "n1", "--root"]);
        command.arg(root).args(options);
        command.env("LD_LIBRARY_PATH", self.0.path("")).env("NVML_STAND_IN", self.0.path("cards"));
        command.envs(Some(self.0.path("ipmi.so")).filter(|shim| shim.exists()).map(|shim| ("LD_PRELOAD", shim)));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        println!("{}", String::from_utf8_lossy(&output.stdout));
        Survey(serde_json::from_slice(&output.stdout).unwrap())
    }
}

impl Survey {
    /// The boundary, and the watts to a thousandth.
    fn figure(&self) -> (&str, Option<f64>) {
        (self.0["box"].as_str().unwrap(), self.0["watts"].as_f64().map(thousandths))
    }

    fn sensors(&self) -> impl Iterator<Item = &Value> {
        self.0["sensors"].as_array().unwrap().iter()
    }

    fn counted(&self) -> Vec<&str> {
        self.sensors().filter(|sensor| sensor["counted"] == true).map(|sensor| sensor["id"].as_str().unwrap()).collect()
    }

    #[track_caller]
    fn sensor(&self, id: &str) -> &Value {
        self.sensors().find(|sensor| sensor["id"] == id).expect(id)
    }

    /// Of `field`, over the sensors whose ids start so.
    fn sum(&self, start: &str, field: &str) -> f64 {
        let chosen = self.sensors().filter(|sensor| sensor["id"].as_str().unwrap().starts_with(start));
        thousandths(chosen.filter_map(|sensor| sensor[field].as_f64()).sum())
    }

    #[track_caller]
    fn assert_why(&self, id: &str, words: &str) {
        let why = self.sensor(id)["why"].as_str().unwrap();
        assert!(why.contains(words), "{id}: {why}");
    }
}

fn thousandths(value: f64) -> f64 {
    (value * 1e3).round() / 1e3
}

/// The reply to Get Power Reading, with other watts in the places of the minimum, maximum and average.
fn dcmi_reply(watts: u16, average: u16, active: bool) -> Vec<u8> {
    let watts = [watts, 6, 4294, average].map(u16::to_le_bytes);
    [&[0, 0xdc], watts.as_flattened(), &[0; 4], &300_000_u32.to_le_bytes(), &[if active { 0x40 } else { 0 }]].concat()
}
