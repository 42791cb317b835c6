//! Redfish against a local service whose resources are made up.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{Machine, Survey};
use crate::stand_ins::bmc::{Bmc, around_power, make_certificates};

fn server() -> impl Fn(&str) -> Option<String> + Send + Sync + Clone {
    around_power(r#"{"PowerControl": [{"PowerConsumedWatts": 410}]}"#.into())
}

fn ask(machine: &Machine, bmc: &Bmc) -> Survey {
    machine.survey_with(&machine.0.path(""), &["--redfish", &bmc.url])
}

fn with_password(machine: &Machine, mode: u32, trust: &str) {
    machine.0.write("password", "s3cret\r\n");
    fs::set_permissions(machine.0.path("password"), Permissions::from_mode(mode)).unwrap();
    machine.configure(&format!("[sensors.redfish]\nuser = 'meter'\npassword-file = '{{dir}}/password'\n{trust}"));
}

fn secure(machine: &Machine) -> Bmc {
    make_certificates(&machine.0.path(""));
    Bmc::serving(Some(&machine.0.path("")), server())
}

fn link(path: &str) -> Value {
    json!({"@odata.id": path})
}

fn serving(resources: Value) -> Bmc {
    Bmc::serving(None, move |path| resources.get(path).map(Value::to_string))
}

#[test]
fn a_bmc_is_trusted_through_a_ca_or_a_pin() {
    let machine = Machine::new();
    let bmc = secure(&machine);
    for trust in ["ca-file = '{dir}/ca.pem'", "pinned-certificate = '{dir}/bmc.pem'"] {
        with_password(&machine, 0o600, trust);
        assert_eq!(ask(&machine, &bmc).figure(), ("node", Some(410.0)));
    }
    assert!(bmc.requests.lock().unwrap().iter().all(|head| head.contains("Basic bWV0ZXI6czNjcmV0\r\n")));
}

#[test]
fn the_password_goes_to_no_stranger_and_must_be_private() {
    let machine = Machine::new();
    let bmc = secure(&machine);
    let cases = [
        (0o600, "ca-file = '{dir}/other.pem'", "check [sensors.redfish] ca-file"),
        (0o600, "pinned-certificate = '{dir}/other.pem'", "not the pinned one"),
        (0o640, "ca-file = '{dir}/ca.pem'", "chmod 600"),
    ];
    for (mode, trust, why) in cases {
        with_password(&machine, mode, trust);
        ask(&machine, &bmc).assert_why("redfish", why);
    }
    let plain = Bmc::serving(None, server());
    with_password(&machine, 0o600, &format!("url = '{}'", plain.url));
    machine.survey().assert_why("redfish", "only to an https:// url");
    assert!(bmc.requests.lock().unwrap().is_empty() && plain.requests.lock().unwrap().is_empty());
}

#[test]
fn a_password_that_is_not_unicode_is_not_tried() {
    let machine = Machine::new();
    let bmc = secure(&machine);
    with_password(&machine, 0o600, "ca-file = '{dir}/ca.pem'");
    machine.0.write("password", b"gr\xfcn\n");
    ask(&machine, &bmc).assert_why("redfish", "password is not UTF-8");
    assert!(bmc.requests.lock().unwrap().is_empty());
}

#[test]
fn a_refused_login_is_not_repeated() {
    let bmc = Bmc::answering(None, |_| ("401 Unauthorized".into(), String::new()));
    let machine = Machine::new();
    ask(machine.configure("[sensors.redfish]\npoll-seconds = 0.1"), &bmc).assert_why("redfish", "refused the login");
    assert_eq!(bmc.requests.lock().unwrap().len(), 1);
}

#[test]
fn links_and_redirects_never_leave_the_bmc() {
    let other = Bmc::serving(None, server());
    let (absolute, disguised) = (format!("{}/redfish/v1", other.url), format!("@{}/c", &other.url["http://".len()..]));
    let redirects = Bmc::answering(None, move |_| (format!("302 Found\r\nLocation: {absolute}"), String::new()));
    ask(&Machine::new(), &redirects).assert_why("redfish", "is not a Redfish service");
    ask(&Machine::new(), &serving(json!({"/redfish/v1": {"Chassis": link(&disguised)}})))
        .assert_why("redfish", "no chassis");
    assert!(other.requests.lock().unwrap().is_empty());
}

#[test]
fn a_bmc_that_is_silent_or_talks_nonsense_is_named() {
    let silent = Bmc::serving(None, |_| {
        loop {
            std::thread::park()
        }
    });
    ask(Machine::new().configure("[sensors]\ntimeout-seconds = 1"), &silent).assert_why("redfish", "timeout");
    ask(&Machine::new(), &Bmc::serving(None, |_| Some("<html>".into()))).assert_why("redfish", "no JSON");
    ask(&Machine::new(), &Bmc::serving(None, |_| Some(" ".repeat(5 << 20)))).assert_why("redfish", "limit");
}

#[test]
fn pages_that_go_round_in_a_circle_end_the_search() {
    let page = json!({"Members": [{}], "Members@odata.nextLink": "/c"});
    let bmc = serving(json!({"/redfish/v1": {"Chassis": link("/c")}, "/c": page}));
    ask(&Machine::new(), &bmc).assert_why("redfish", "no chassis");
}

#[test]
fn numbers_come_as_strings_and_lists_as_objects() {
    let answer = |power: &str| ask(&Machine::new(), &Bmc::serving(None, around_power(power.into())));
    assert_eq!(answer(r#"{"PowerControl": {"PowerConsumedWatts": "215.5"}}"#).figure(), ("node", Some(215.5)));
    answer(r#"{"PowerControl": [{"PowerConsumedWatts": "N/A"}]}"#).assert_why("redfish", "no chassis");
}

#[test]
fn a_shared_bmc_needs_to_be_told_the_chassis() {
    let sled = |name: &str| {
        let systems = [link(&format!("/s/{name}"))];
        json!({"ChassisType": "Sled", "Links": {"ComputerSystems": systems}, "EnvironmentMetrics": link(&format!("/m/{name}"))})
    };
    let bmc = serving(json!({
        "/redfish/v1": {"Chassis": link("/c")},
        "/c": {"Members": [link("/c/n0")], "Members@odata.nextLink": "/c?skip=1"},
        "/c?skip=1": {"Members": [link("/c/n1")]},
        "/c/n0": sled("n0"),
        "/c/n1": sled("n1"),
        "/m/n0": {"PowerWatts": {"Reading": 100}},
        "/m/n1": {"PowerWatts": {"Reading": 250}, "EnergyJoules": {"Reading": 7200}, "EnergykWh": {"Reading": 0.002}},
    }));
    let machine = Machine::new();
    ask(&machine, &bmc).assert_why("redfish", "several nodes (n0, n1)");
    let survey = ask(machine.configure("[sensors.redfish]\nchassis = '{node}'"), &bmc);
    assert_eq!((survey.figure(), survey.sum("redfish:n1", "counter_j")), (("node", Some(250.0)), 7200.0));
}

#[test]
fn live_watts_are_preferred_to_a_counter_with_coarse_steps() {
    for (kwh, counter_j) in [(12.3, None), (12.345, None), (12.3456, Some(44_444_160.0))] {
        let bmc = serving(json!({
            "/redfish/v1": {"Chassis": link("/c")},
            "/c": {"Members": [link("/c/1")]},
            "/c/1": {"EnvironmentMetrics": link("/m")},
            "/m": {"PowerWatts": {"Reading": 250}, "EnergykWh": {"Reading": kwh}},
        }));
        assert_eq!(ask(&Machine::new(), &bmc).sensor("redfish:1")["counter_j"].as_f64(), counter_j);
    }
}

#[test]
fn among_sensors_only_the_nodes_is_taken() {
    let bmc = serving(json!({
        "/redfish/v1": {"Chassis": link("/c")},
        "/c": {"Members": [link("/c/1")]},
        "/c/1": {"Sensors": link("/s"), "Power": link("/dangling")},
        "/s": {"Members": [link("/s/psu"), link("/s/flag"), link("/s/7")]},
        "/s/psu": {"Reading": 300, "ReadingUnits": "W", "PhysicalContext": "PowerSupply"},
        "/s/flag": {"Name": "Sys Power", "Reading": 1, "ReadingType": "Power", "ReadingUnits": ""},
        "/s/7": {"Name": "Sys Power", "Reading": 580, "ReadingType": "Current", "ReadingUnits": "Watts"},
    }));
    assert_eq!(ask(&Machine::new(), &bmc).figure(), ("node", Some(580.0)));
}

#[test]
fn a_certificate_of_version_1_is_refused_for_that_reason() {
    let machine = Machine::new();
    // The second form is for OpenSSL before 3.2.
    let make = "new='openssl req -new -newkey rsa:2048 -nodes -subj /CN=bmc -keyout bmc.key -config /dev/null'
                $new -x509v1 -out bmc.pem || { $new -out csr; openssl x509 -req -in csr -key bmc.key -out bmc.pem; }";
    let made = Command::new("sh").args(["-c", make]).current_dir(machine.0.path("")).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    with_password(&machine, 0o600, "pinned-certificate = '{dir}/bmc.pem'");
    ask(&machine, &Bmc::serving(Some(&machine.0.path("")), server())).assert_why("redfish", "X.509 version 1");
}

/// Its `Power` answers with `status` at these requests, counted from 0.
fn stumbling(status: &'static str, at: &'static [usize]) -> Bmc {
    let (count, resources) = (AtomicUsize::new(0), server());
    Bmc::answering(None, move |path| {
        let stumbles = path.ends_with("Power") && at.contains(&count.fetch_add(1, Ordering::Relaxed));
        (if stumbles { status } else { "200 OK" }.into(), resources(path).unwrap_or_default())
    })
}

#[test]
fn one_stray_answer_costs_no_pause_and_no_new_search() {
    let machine = Machine::new();
    machine.configure("[sensors.redfish]\npoll-seconds = 0.1");
    for status in ["401 Unauthorized", "403 Forbidden", "404 Not Found", "500 Oops", "503 Busy"] {
        let bmc = stumbling(status, &[2]);
        // A survey is short, and on a loaded machine may end at the stray answer.
        assert!((0..5).any(|_| ask(&machine, &bmc).figure() == ("node", Some(410.0))), "{status}");
        let requests = bmc.requests.lock().unwrap();
        assert!(requests[3..7].iter().all(|head| head.contains("Power")), "{status}: {requests:?}");
    }
    let bmc = stumbling("401 Unauthorized", &[1, 2]);
    ask(&machine, &bmc).assert_why("redfish", "refused the login");
    assert!(bmc.requests.lock().unwrap().len() <= 6);
}

/// The chassis with these ids and resources; one that is null answers 500. `/p/WATTS` and `/m/WATTS` give that much.
fn with_chassis(chassis: Value, systems: usize) -> Survey {
    let bmc = Bmc::answering(None, move |path| {
        let ids = chassis.as_object().unwrap().keys();
        let body = match path.rsplit_once('/').unwrap() {
            ("/redfish", _) => json!({"Chassis": link("/c"), "Systems": link("/s")}),
            ("", "c") => json!({"Members": ids.map(|id| link(&format!("/c/{id}"))).collect::<Value>()}),
            ("", "s") => json!({"Members": vec![link("/s/1"); systems]}),
            ("/p", watts) => json!({"PowerControl": [{"PowerConsumedWatts": watts}]}),
            ("/m", watts) => json!({"PowerWatts": {"Reading": watts}}),
            (_, id) => chassis[id].clone(),
        };
        (if body.is_null() { "500 Oops" } else { "200 OK" }.into(), body.to_string())
    });
    ask(&Machine::new(), &bmc)
}

#[test]
fn a_broken_chassis_is_passed_over_unless_it_may_be_this_node() {
    let node = |kind: &str| json!({"ChassisType": kind, "Power": link("/p/400"), "EnvironmentMetrics": link("/c/x")});
    assert_eq!(with_chassis(json!({"a": null, "b": node("RackMount")}), 2).figure(), ("node", Some(400.0)));
    assert_eq!(with_chassis(json!({"a": null, "b": node("Sled")}), 1).figure(), ("node", Some(400.0)));
    with_chassis(json!({"a": null, "b": node("Sled")}), 2).assert_why("redfish", "may be this node's");
    with_chassis(json!({"a": null}), 1).assert_why("redfish", "/c/a: 500");
}

#[test]
fn a_main_board_may_be_typed_as_a_card_and_an_adapter_is_not_the_node() {
    let card = |resource: &str, path: &str| json!({"ChassisType": "Card", "Links": {"ComputerSystems": [link("/s/1")]}, resource: link(path)});
    let (adapter, metrics) = (card("EnvironmentMetrics", "/m/20"), card("EnvironmentMetrics", "/m/400"));
    let boards = [
        json!({"1": metrics}),
        json!({"Adapter": adapter, "Baseboard": metrics}),
        json!({"1": adapter, "2": card("Power", "/p/400")}),
    ];
    for chassis in boards {
        assert_eq!(with_chassis(chassis, 1).figure(), ("node", Some(400.0)));
    }
    with_chassis(json!({"Adapter": adapter, "HGX_Baseboard": metrics}), 1).assert_why("redfish", "no chassis");
}

#[test]
fn a_disabled_entry_is_passed_over_and_no_part_takes_its_place() {
    let after_disabled = |entry: Value| {
        let power = json!({"PowerControl": [{"PowerConsumedWatts": 900, "Status": {"State": "Disabled"}}, entry]});
        ask(&Machine::new(), &Bmc::serving(None, around_power(power.to_string())))
    };
    assert_eq!(after_disabled(json!({"PowerConsumedWatts": 400})).figure(), ("node", Some(400.0)));
    for (key, value) in [("Name", "CPU Sub-system Power"), ("PhysicalContext", "GPUSubsystem")] {
        after_disabled(json!({"PowerConsumedWatts": 90, key: value})).assert_why("redfish", "no chassis");
    }
}
