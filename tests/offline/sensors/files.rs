//! Sensors that are files. The trees are made up, after the kernel's documents.

use std::fs;

use super::Machine;

#[test]
fn rapl_zones_go_by_name_and_each_counts_once() {
    let machine = Machine::new();
    machine.rapl(":0", "package-0", 1 << 30).rapl(":2", "package-1", 1 << 33).rapl("-mmio:0", "package-0", 1 << 30);
    machine.rapl(":0:0", "core", 5).rapl(":0:1", "dram", 7).rapl(":0/intel-rapl:0:1", "dram", 7);
    machine.rapl(":2/intel-rapl:2:0", "dram", 9).folder("class/powercap/intel-rapl", "enabled=1");
    let survey = machine.survey();
    assert_eq!(survey.figure(), ("cpu+dram", None));
    assert_eq!(survey.counted(), ["rapl:package-0", "rapl:package-1", "rapl:dram-0", "rapl:dram-1"]);
    survey.assert_why("rapl-mmio:package-0", "the same boundary as rapl:package-0");
    survey.assert_why("rapl:core-0", "inside the processor");

    let survey = machine.rapl(":1", "psys", 1 << 35).survey();
    assert_eq!((survey.figure().0, survey.counted()), ("platform", vec!["rapl:psys"]));
    survey.assert_why("rapl:package-1", "inside rapl:psys");
}

#[test]
fn the_kernels_microjoules_are_taken_as_they_are_whatever_the_zones_unit() {
    let machine = Machine::new();
    machine.rapl(":0", "package-0", 61_035_156);
    machine.folder("class/powercap/intel-rapl:0:0", "name=dram; energy_uj=15300000; max_energy_range_uj=65712999613");
    assert_eq!(machine.survey().sum("rapl:dram", "counter_j"), 15.3);
}

#[test]
fn a_socket_listed_once_for_each_die_counts_once() {
    let machine = Machine::new();
    machine.rapl(":0", "package-0-die-0", 9_000_000_000).rapl(":1", "package-0-die-1", 9_000_004_000);
    machine.rapl(":2", "package-1-die-0", 2_000_000_000).rapl(":3", "package-1-die-1", 5_000_000_000);
    let survey = machine.survey();
    assert_eq!(survey.counted(), ["rapl:package-0-die-0", "rapl:package-1-die-0", "rapl:package-1-die-1"]);
    survey.assert_why("rapl:package-0-die-1", "the same counter as rapl:package-0-die-0");
}

#[test]
fn dies_that_are_numbered_across_the_sockets_count_once_a_socket() {
    let machine = Machine::new();
    for die in 0..8 {
        let (socket, microjoules) = (die / 4, 9_000_000_000 * (1 + die / 4) + 1000 * die);
        machine.rapl(&format!(":{die}"), &format!("package-{socket}-die-{die}"), microjoules);
        machine.rapl(&format!(":{die}:0"), "dram", microjoules / 2);
    }
    let counted = ["rapl:package-0-die-0", "rapl:package-1-die-4", "rapl:dram-0-die-0", "rapl:dram-1-die-4"];
    assert_eq!(machine.survey().counted(), counted);
}

#[test]
fn cray_counts_the_node_and_nothing_that_only_looks_like_a_counter() {
    let machine = Machine::new();
    let files = "energy=9000 J 17 us; power=500 W 17 us; cpu_energy=800 J; cpu_power=90 W; power_cap=0 W; \
                 accel0_energy=3000 J; accel0_power=300 W; capped_energy=5 J; freshness=4; startup=1";
    let survey = machine.folder("cray/pm_counters", files).rapl(":0", "package-0", 5).survey();
    assert_eq!((survey.figure(), survey.counted()), (("node", Some(500.0)), vec!["cray:energy"]));
    assert_eq!((survey.sensors().count(), survey.sum("cray:accel", "watts")), (4, 300.0));
}

#[test]
fn the_acpi_meter_is_found_in_either_layout_and_is_not_believed_blindly() {
    let machine = Machine::new();
    let old_layout = "device/name=power_meter; device/power1_average=312000000; device/power1_average_interval=1000";
    assert_eq!(machine.hwmon(3, old_layout).survey().figure(), ("node", Some(312.0)));
    let survey = machine.hwmon(3, "name=power_meter; power1_average=4294967295000").survey();
    assert_eq!(survey.figure(), ("model", None));
    survey.assert_why("acpi:power-meter-0", "impossible");
}

#[test]
fn grace_adds_one_level_across_its_sockets() {
    let machine = Machine::new();
    let rail = |number, label: &str, watts: u32| {
        let files = format!("name=power_meter; device/power1_oem_info={label}; device/power1_average={watts}000000");
        machine.hwmon(number, &files);
    };
    for socket in 0..2 {
        rail(socket, &format!("Grace Power Socket {socket}"), 100);
        rail(2 + socket, &format!("CPU Power Socket {socket}"), 70);
        rail(4 + socket, &format!("SysIO Power Socket {socket}"), 3);
    }
    assert_eq!(machine.survey().figure(), ("cpu", Some(200.0)));
    rail(6, "Module Power Socket 0", 400);
    rail(7, "Module Power Socket 1", 350);
    assert_eq!(machine.nvidia("0 250 power\n1 200 power\n").survey().figure(), ("cpu+dram+gpu", Some(750.0)));
}

#[test]
fn graces_newer_labels_name_the_same_rails() {
    let machine = Machine::new();
    let rails = [("Total Input", 150), ("CPU Rail Input", 70), ("CPU Rail Output", 55), ("DRAM Input", 8)];
    let labels = rails.map(|(rail, watts)| (format!("{rail} Power in uW"), watts));
    for (number, (label, watts)) in labels.into_iter().chain([("Total CPU Energy In uJ".into(), 900)]).enumerate() {
        let files = format!("power1_oem_info={label} socket 0; power1_average={watts}000000");
        machine.hwmon(number, &format!("name=power_meter; {files}"));
    }
    let survey = machine.survey();
    assert_eq!((survey.figure(), survey.sum("grace:cores", "watts")), (("cpu", Some(150.0)), 70.0));
}

#[test]
fn an_ampere_socket_is_its_two_supplies_however_they_are_numbered() {
    let machine = Machine::new();
    for (socket, cores, io) in [(0, 1, 2), (1, 1, 0)] {
        let cores = format!("power{cores}_label=CPU power; power{cores}_input=90000000");
        let io = format!("power{io}_label=IO power; power{io}_input=25500000");
        machine.hwmon(socket, &format!("name=apm_xgene; temp1_input=40000; {cores}; {io}"));
    }
    let survey = machine.survey();
    assert_eq!((survey.figure(), survey.sum("ampere:io", "watts")), (("cpu", Some(231.0)), 51.0));
}

#[test]
fn amd_processors_have_three_views_of_which_one_counts() {
    let machine = Machine::new();
    machine.hwmon(0, "name=amd_hsmp_hwmon; power1_input=110000000; power1_cap=400000000");
    machine.hwmon(1, "name=amd_hsmp_hwmon; power1_input=120000000");
    assert_eq!(machine.survey().figure(), ("cpu", Some(230.0)));
    let counters = "name=amd_energy; energy1_label=Ecore000; energy1_input=1; energy9_label=Esocket0; \
                    energy9_input=50; energy10_label=Esocket1; energy10_input=60";
    assert_eq!(machine.hwmon(2, counters).survey().counted(), ["amd-energy:socket-0", "amd-energy:socket-1"]);
    machine.rapl(":0", "package-0", 50).rapl(":1", "package-1", 60);
    assert_eq!(machine.survey().counted(), ["rapl:package-0", "rapl:package-1"]);
}

#[test]
fn amd_gpus_count_once_each_and_never_on_top_of_their_processor() {
    let machine = Machine::new();
    machine
        .hwmon(0, "name=amdgpu; power1_average=200000000; power1_input=230000000; device/drm/renderD131/dev=226:131");
    machine.hwmon(1, "name=amdgpu; power1_input=500000000; device/device=0x7408");
    machine.hwmon(2, "name=amdgpu; power1_input=0; device/device=0x7408");
    machine.hwmon(4, "name=amdgpu; power1_input=25000000; in1_label=vddnb; device/drm/renderD140/dev=226:140");
    let survey = machine.survey();
    assert_eq!((survey.figure(), survey.counted()), (("gpu", Some(700.0)), vec!["amdgpu:129", "amdgpu:131"]));

    let apu = Machine::new();
    apu.hwmon(0, "name=amdgpu; power1_input=550000000; device/device=0x74a0").rapl(":0", "package-0", 5);
    assert_eq!(apu.survey().figure(), ("cpu+dram+gpu", Some(550.0)));
}

#[test]
fn intel_gpus_count_the_card_and_not_its_tiles_or_package() {
    let machine = Machine::new();
    machine.hwmon(0, "name=i915; energy1_input=9000000").hwmon(1, "name=i915_gt0; energy1_input=4000000");
    machine.hwmon(2, "name=xe; energy1_label=card; energy1_input=7000000; energy2_label=pkg; energy2_input=5000000");
    let survey = machine.survey();
    assert_eq!(survey.counted(), ["intel-gpu:128", "intel-gpu:129"]);
    survey.assert_why("intel-gpu:128-gt0", "inside a GPU");
    survey.assert_why("intel-gpu:129-pkg", "inside a GPU");
}

#[test]
fn a_site_pins_ignores_and_declares() {
    let machine = Machine::new();
    machine
        .hwmon(0, "name=power_meter; power1_average=300000000")
        .hwmon(1, "name=amd_hsmp_hwmon; power1_input=100000000");
    let survey = machine.configure("[sensors]\nuse = ['hsmp']\nextra-watts = 40\nloss-percent = 10").survey();
    assert_eq!((survey.figure(), &survey.0["src"]), (("cpu", Some(150.0)), &"inferred".into()));
    survey.assert_why("acpi:power-meter-0", "not listed in");
    let survey = machine.configure("[[node]]\nnames = 'n[1-2]'\nsensors.ignore = ['acpi']").survey();
    assert_eq!((survey.figure(), survey.sensors().count()), (("cpu", Some(100.0)), 1));
}

#[test]
fn the_table_shows_the_tree_and_what_cannot_be_read() {
    let machine = Machine::new();
    machine.hwmon(0, "name=power_meter; power1_average=300000000").hwmon(1, "name=odd\u{1b}[2J; power1_input=5000000");
    machine.rapl(":0", "package-0", 0);
    fs::write(machine.0.path("sys/class/powercap/intel-rapl:0/energy_uj"), "busy").unwrap();
    let table = machine.0.ok(&["sensors", "--root", "."]);
    assert!(table.starts_with("300 W, box=node src=metered\n"), "{table}");
    assert!(table.contains("\n  rapl:package-0 ") && table.contains("contains \"busy\"") && !table.contains('\u{1b}'));
    assert!(machine.0.error(&["sensors", "--root", "sys"]).contains("has no sys/"));
}
