//! Captures from real machines, under `RATIO_TEST_DATA`. Those of tools' output feed the stand-ins.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use slurm_ratio::domain::model::{Model, Use};

use super::{Machine, dcmi_reply, thousandths};
use crate::sandbox::public_data;
use crate::stand_ins::bmc::{Bmc, around_power};

fn capture(path: &str) -> Option<PathBuf> {
    public_data(&format!("captures/{path}"))
}

/// The first number after the first of `labels` that the text has.
fn number_after(text: &str, labels: &[&str]) -> Option<f64> {
    let (_, rest) = labels.iter().find_map(|label| text.split_once(label))?;
    rest.trim_start_matches([' ', ':']).split([' ', '<', '\n']).next()?.parse().ok()
}

#[test]
fn rapl() {
    let Some(sets) = capture("rapl") else { return };
    let client = Machine::new().survey_with(&sets.join("node_exporter"), &[]);
    assert_eq!((client.figure().0, client.counted()), ("cpu", vec!["rapl:package-0"]));
    assert_eq!(client.sensor("rapl:package-0")["counter_j"], 240_422.366_267);
    let server = Machine::new().survey_with(&sets.join("ceems"), &[]);
    assert_eq!((server.figure().0, server.counted().len()), ("cpu+dram", 4));
    assert_eq!(server.sum("rapl:", "counter_j"), thousandths(478_187.603_835));
}

#[test]
fn cray() {
    let Some(root) = capture("cray/ceems") else { return };
    let survey = Machine::new().survey_with(&root, &[]);
    assert_eq!((survey.figure(), survey.counted()), (("node", Some(873.0)), vec!["cray:energy"]));
    let parts = ["cray:energy", "cray:accel", "cray:cpu", "cray:memory"];
    assert_eq!(parts.map(|part| survey.sum(part, "watts")), [873.0, 682.0, 83.0, 75.0]);
    let joules = [1_360_621_494.0, 1_000_842_181.0, 139_431_088.0, 104_283_458.0];
    assert_eq!(parts.map(|part| survey.sum(part, "counter_j")), joules);
}

#[test]
fn hwmon() {
    let Some(sets) = capture("hwmon") else { return };
    let unknown = Machine::new().survey_with(&sets.join("ceems"), &[]);
    assert_eq!((unknown.figure(), unknown.sensors().count()), (("model", None), 4));
    assert_eq!(
        [unknown.sum("hwmon:", "watts"), unknown.sum("hwmon:", "counter_j")],
        [270.0 + 156.0, 22_323.0 + 9509.0]
    );

    let text = fs::read_to_string(sets.join("telegraf/sensors-u-power_meter.txt")).unwrap();
    let [watts, seconds] = ["average:", "interval:"].map(|label| number_after(&text, &[label]).unwrap());
    let files = format!("name=power_meter; power1_average={}; power1_average_interval={}", watts * 1e6, seconds * 1e3);
    let acpi = Machine::new().hwmon(0, &files).survey();
    assert_eq!(acpi.figure(), ("model", None));
    acpi.assert_why("acpi:power-meter-0", "reads zero");
}

#[test]
fn ipmi() {
    let Some(sets) = capture("ipmi") else { return };
    let captures = [
        ("ceems/freeipmi.txt", "Current Power", 332.0),
        ("ceems/ipmitool.txt", "Instantaneous power reading", 2578.0),
        ("ceems/ipmiutil.txt", "Current Power", 49.0),
        ("telegraf/ipmitool.txt", "Instantaneous power reading", 167.0),
    ];
    for (file, label, watts) in captures {
        let text = fs::read_to_string(sets.join(file)).unwrap();
        let average = number_after(
            &text,
            &["over sample period", "Average Power over sampling duration", "Avg Power over sample duration"],
        );
        let machine = Machine::new();
        machine.ipmi(&dcmi_reply(number_after(&text, &[label]).unwrap() as u16, average.unwrap() as u16, true));
        let keys =
            format!("name = 'tool'\nboundary = 'node'\nunit = 'W'\nafter = '{label}'\nfile = {:?}", sets.join(file));
        let survey = machine.configure(&format!("[[sensors.site]]\n{keys}")).survey();
        assert_eq!([survey.sum("ipmi:", "watts"), survey.sum("site:", "watts")], [watts; 2]);
    }
}

#[test]
fn redfish() {
    let Some(sets) = capture("redfish") else { return };
    let ask = |bmc: Bmc| {
        let machine = Machine::new();
        machine.survey_with(&machine.0.path(""), &["--redfish", &bmc.url])
    };
    let mockup = |name: &str| {
        let root = sets.join(name);
        ask(Bmc::serving(None, move |path| fs::read_to_string(root.join(&path[1..]).join("index.json")).ok()))
    };
    for (name, watts) in
        [("libredfish-dell-r750-a", 614.0), ("libredfish-dgx-h100", 1950.0), ("dmtf-rackmount1", 374.0)]
    {
        assert_eq!(mockup(name).figure(), ("node", Some(watts)), "{name}");
    }
    let lenovo = mockup("libredfish-lenovo");
    assert_eq!((lenovo.figure(), lenovo.sum("redfish:1/", "watts")), (("node", Some(708.0)), 99.0 + 14.0));
    let gh200 = mockup("libredfish-gh200");
    assert_eq!(gh200.figure(), ("cpu+dram+gpu", Some(310.114)));
    assert_eq!(gh200.sum("redfish:", "counter_j"), thousandths(1_593_105.973 + 1_375_312.543));
    for (file, watts) in [("telegraf/dell_power.json", 429.0), ("telegraf/hp_power.json", 221.0)] {
        let power = fs::read_to_string(sets.join(file)).unwrap();
        assert_eq!(ask(Bmc::serving(None, around_power(power))).figure(), ("node", Some(watts)));
    }
}

#[test]
fn nvidia() {
    let Some(set) = capture("nvidia/telegraf") else { return };
    let card = |(minor, name): (usize, &&str)| {
        let text = fs::read_to_string(set.join(format!("{name}.xml"))).unwrap();
        let watts = number_after(&text, &["<power_draw>", "<average_power_draw>"]);
        watts.map_or(format!("{minor} 0 none\n"), |watts| format!("{minor} {watts} power\n"))
    };
    let names = ["a100-sxm4-v12", "a10g", "tesla-t4", "rtx-3080-v13", "quadro-p400"];
    let survey = Machine::new().nvidia(&names.iter().enumerate().map(card).collect::<String>()).survey();
    let watts: Vec<_> = survey.sensors().map(|sensor| sensor["watts"].as_f64()).collect();
    assert_eq!(watts, [Some(67.03), Some(25.58), Some(26.78), Some(139.62), None]);
}

#[test]
fn amdgpu() {
    let Some(set) = capture("amdgpu/telegraf") else { return };
    for (name, watts) in [("mi100_rocm571", Some(229.0)), ("mi100_rocm602", Some(162.0)), ("rx6700xt_rocm602", None)] {
        let report: Value = serde_json::from_slice(&fs::read(set.join(format!("{name}.json"))).unwrap()).unwrap();
        let cards =
            report.as_object().unwrap().values().filter_map(|card| card["Average Graphics Package Power (W)"].as_str());
        let machine = Machine::new();
        for (number, watts) in cards.enumerate() {
            let power = watts.parse::<f64>().map(|watts| format!("; power1_average={}", watts * 1e6));
            machine.hwmon(number, &format!("name=amdgpu{}", power.unwrap_or_default()));
        }
        let survey = machine.survey();
        assert_eq!((survey.figure().1, survey.sensors().count() > 0), (watts, true));
    }
}

#[test]
fn the_range_around_a_sites_own_watts_is_the_spread_of_the_models_data_set() {
    let Some(set) = capture("green-algorithms/v3.0") else { return };
    let sorted = |file: &str, column: usize| {
        let text = fs::read_to_string(set.join(file)).unwrap();
        let mut watts: Vec<f64> =
            text.lines().skip(2).filter_map(|row| row.split(',').nth(column)?.parse().ok()).collect();
        watts.sort_by(f64::total_cmp);
        watts
    };
    let range = |used| {
        let estimate = Model { core_watts: Some(12.0), ..Model::default() }.estimate(used);
        [estimate.low.joules(), estimate.high.joules()]
    };
    let (cores, gpus) = (sorted("TDP_cpu.csv", 3), sorted("TDP_gpu.csv", 1));
    assert_eq!(
        range(Use { cpu_seconds: 1.0, ..Use::default() }),
        [5, 95].map(|percent| cores[cores.len() * percent / 100])
    );
    assert_eq!(range(Use { gpu_seconds: 1.0, ..Use::default() }), [gpus[0], gpus[gpus.len() - 1]]);
}
