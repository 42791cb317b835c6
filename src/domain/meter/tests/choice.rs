//! Which sensors count.

use super::*;

fn labels(measured: &Measurement) -> (&str, &str, f64) {
    (&measured.meter, measured.boundary.as_str(), measured.energy.total().joules())
}

fn laptop(t: f64) -> Vec<Observation> {
    vec![
        counter("rapl:psys", Zone::Platform, 9.61 * t),
        package(3.78 * t),
        ranked(Rank::Second, counter("rapl-mmio:package-0", Zone::Cpu, 3.78 * t)),
        counter("rapl:core-0", Zone::CpuRail, 0.84 * t),
        counter("rapl:uncore-0", Zone::CpuRail, 0.21 * t),
    ]
}

fn server(t: f64) -> Vec<Observation> {
    vec![
        gauge("ipmi:dcmi", Zone::Node, 800.0),
        package(200.0 * t),
        counter("rapl:dram-0", Zone::Dram, 30.0 * t),
        counter("nvml:0", Zone::Gpu(0), 250.0 * t),
        counter("nvml:1", Zone::Gpu(1), 70.0 * t),
    ]
}

#[test]
fn nested_and_repeated_rapl_zones_are_never_summed() {
    assert_eq!(labels(&Bench::default().run(0..3, laptop).unwrap()), ("rapl:psys", "platform", 9.61));
    let mut bench = Bench::default();
    assert_eq!(labels(&bench.run(0..3, |t| laptop(t).split_off(1)).unwrap()), ("rapl:package-0", "cpu", 3.78));
    assert_eq!(bench.why("rapl-mmio:package-0"), "the same boundary as rapl:package-0, which is preferred");
}

#[test]
fn the_widest_meter_counts_and_the_parts_are_its_breakdown() {
    let measured = Bench::default().run(0..3, server).unwrap();
    assert_eq!(labels(&measured), ("ipmi:dcmi", "node", 800.0));
    let parts = measured.cpu.into_iter().chain(measured.dram).chain(measured.gpus.iter().map(|gpu| gpu.energy));
    assert_eq!(parts.map(Microjoules::joules).collect::<Vec<_>>(), [200.0, 30.0, 250.0, 70.0]);
    assert!(!measured.unmetered_gpus);
}

#[test]
fn without_a_wide_meter_the_disjoint_parts_are_summed() {
    let measured = Bench::default().run(0..3, |t| server(t).split_off(1)).unwrap();
    assert_eq!(labels(&measured), ("rapl:package-0+rapl:dram-0+nvml:0+nvml:1", "cpu+dram+gpu", 550.0));
}

#[test]
fn two_supplies_are_added_and_one_alone_is_not_the_node() {
    let supplies = |_| vec![gauge("site:a", Zone::Node, 200.0), gauge("site:b", Zone::Node, 180.0)];
    let mut bench = Bench::default();
    bench.run(0..=10, supplies);
    assert_eq!(bench.joules(), [3800.0, 0.0, 0.0]);

    let mut bench = Bench::default();
    assert_eq!(bench.run(0..2, |t| vec![supplies(t).remove(0), failing(supplies(t).remove(1))]), None);
    assert_eq!(bench.why("site:a"), "incomplete without site:b");
    assert_eq!(Bench::default().sample(0.0, &[]), None);
}

#[test]
fn a_meter_that_leaves_out_the_gpus_loses_its_place() {
    let mut bench = Bench::default();
    let seen = |t| [vec![gauge("ipmi:dcmi", Zone::Node, 300.0)], server(t).split_off(1)].concat();
    assert_eq!(bench.run(0..15, seen).unwrap().boundary.as_str(), "cpu+dram+gpu");
    assert_eq!(bench.faults(), "ipmi:dcmi: it reads less than the parts inside it\n");
}

#[test]
fn a_short_survey_passes_over_a_frozen_psys_as_the_node_does() {
    let mut bench = Bench { setup: Setup { evidence_seconds: 0.0, ..Setup::default() }, ..Bench::default() };
    let measured = bench.run(0..2, |t| vec![counter("rapl:psys", Zone::Platform, 7.0), package(100.0 * t)]).unwrap();
    assert_eq!(labels(&measured), ("rapl:package-0", "cpu", 100.0));
    assert_eq!(bench.why("rapl:psys"), "it reads less than the parts inside it; its counter has not moved");
}

#[test]
fn parts_may_exceed_their_whole_a_little_and_are_scaled_to_fit() {
    let seen = |_| {
        vec![
            gauge("grace:module-1", Zone::Module, 144.309),
            gauge("grace:socket-1", Zone::Cpu, 48.357),
            gauge("nvml:1", Zone::Gpu(1), 100.0),
        ]
    };
    let measured = Bench::default().run(0..60, seen).unwrap();
    assert_eq!(labels(&measured), ("grace:module-1", "cpu+dram+gpu", 144.309));
    assert!(measured.cpu.unwrap() + measured.gpus[0].energy <= measured.energy.total());
}

#[test]
fn a_five_minute_average_is_the_last_resort_and_is_inferred() {
    let mut meter = gauge("acpi:power-meter-0", Zone::Node, 400.0);
    meter.sensor.window = 300.0;
    assert_eq!(Bench::default().run(0..3, |t| vec![meter.clone(), package(99.0 * t)]).unwrap().meter, "rapl:package-0");
    let mut bench = Bench::default();
    bench.run(0..3, |_| vec![meter.clone()]);
    assert_eq!(bench.joules(), [0.0, 800.0, 0.0]);
}

#[test]
fn a_pin_chooses_but_cannot_add_a_part_to_its_parent() {
    let pinned = |patterns: &[&str]| {
        let pinned = patterns.iter().map(|pattern| WildMatch::new(pattern)).collect();
        let mut bench = Bench { setup: Setup { pinned, ..Setup::default() }, ..Bench::default() };
        (bench.run(0..3, server).unwrap().energy.total().joules(), bench.faults().starts_with("sensors.use"))
    };
    assert_eq!(pinned(&["rapl:*"]), (230.0, false));
    assert_eq!(pinned(&["rapl:*", "ipmi:*"]), (800.0, false));
    assert_eq!(pinned(&["cray:*"]), (800.0, true));
}

#[test]
fn declared_watts_and_losses_are_assigned() {
    let setup = Setup { extra_watts: 50.0, loss: 0.1, boundary: Some(Boundary::NODE), ..Setup::default() };
    let measured = Bench { setup, ..Bench::default() }.run(0..3, |t| vec![package(200.0 * t)]).unwrap();
    assert_eq!(labels(&measured), ("rapl:package-0", "node", 270.0));
    assert_eq!(measured.energy.assigned.joules(), 70.0);
}

#[test]
fn what_pinned_sensors_miss_is_not_added_to_the_meter_that_replaces_them() {
    let setup = Setup { pinned: vec![WildMatch::new("rapl:*")], extra_watts: 60.0, loss: 0.08, ..Setup::default() };
    let mut bench = Bench { setup, ..Bench::default() };
    let measured = bench.run(0..3, |_| vec![gauge("ipmi:dcmi", Zone::Node, 300.0)]).unwrap();
    assert_eq!(labels(&measured), ("ipmi:dcmi", "node", 300.0));
    assert_eq!(bench.state.explain(&bench.setup).watts, Some(300.0));
}

#[test]
fn a_card_is_counted_once_under_two_numberings() {
    let seen = |t: f64| {
        let accel = ranked(Rank::Last, counter("cray:accel0_energy", Zone::Gpu(0), 310.0 * t));
        vec![counter("cray:energy", Zone::Node, 900.0 * t), accel, gauge("amdgpu:128", Zone::Gpu(128), 300.0)]
    };
    let measured = Bench::default().run(0..3, seen).unwrap();
    assert_eq!(measured.gpus, [GpuEnergy { card: 128, energy: Microjoules::from_joules(300.0) }]);
    assert!(!measured.unmetered_gpus);
}

#[test]
fn a_gpu_without_a_reading_is_flagged_inside_a_node_meter() {
    let seen = |t| vec![gauge("ipmi:dcmi", Zone::Node, 800.0), failing(counter("nvml:0", Zone::Gpu(0), t))];
    let measured = Bench::default().run(0..3, seen).unwrap();
    assert!(measured.unmetered_gpus && measured.gpus.is_empty());
}

#[test]
fn dies_that_mirror_one_counter_count_once_and_true_dies_add_up() {
    let dies = |offset: f64| {
        move |t: f64| {
            // Once, the reader is held up between the two files.
            let late = if t == 20.0 { 90.0 } else { 0.0 };
            let mut second = counter("rapl:package-0-die-1", Zone::Cpu, offset + 150.0 * t + late);
            second.sensor.twin = Some("rapl:package-0-die-0".into());
            vec![counter("rapl:package-0-die-0", Zone::Cpu, 150.0 * t), second]
        }
    };
    for (offset, joules) in [(0.01, 4500.0), (5000.0, 9000.0)] {
        let mut bench = Bench::default();
        bench.run(0..=30, dies(offset));
        assert_eq!(bench.joules(), [joules, 0.0, 0.0]);
    }
}
