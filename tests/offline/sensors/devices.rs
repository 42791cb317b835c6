//! Sources with a process of their own: NVML, IPMI, and a site's commands and files.

use std::fs::File;
use std::time::UNIX_EPOCH;

use super::{Machine, dcmi_reply};

fn site(name: &str, keys: &str) -> String {
    format!("[[sensors.site]]\nname = '{name}'\nboundary = 'node'\nunit = 'W'\n{keys}\n")
}

#[test]
fn nvml_gives_the_counter_else_the_watts_and_says_what_it_lacks() {
    let survey = Machine::new().nvidia("2 250 counter 4 2 1\n0 70 power\n1 0 none\n3 99 lost\n").survey();
    assert_eq!((survey.figure().0, survey.counted()), ("gpu", vec!["nvml:0", "nvml:2"]));
    assert!(survey.sensor("nvml:2")["counter_j"].is_f64() && survey.sensor("nvml:0")["counter_j"].is_null());
    assert_eq!(survey.sum("nvml:0", "watts"), 70.0);
    survey.assert_why("nvml:1", "neither energy nor power");
    survey.assert_why("nvml:3", "fallen off the bus");
}

#[test]
fn a_missing_library_is_named_with_its_fix() {
    let machine = Machine::new();
    machine.configure("[sensors]\nnvml-library = '{dir}/absent.so'").survey().assert_why("nvml", "nvml-library");
}

#[test]
fn a_source_that_hangs_or_crashes_costs_only_its_own_readings() {
    for (behaviour, why) in [("hang", "no answer within 5 s"), ("crash", "died of SIGKILL")] {
        let machine = Machine::new();
        machine.nvidia(&format!("0 250 {behaviour}")).ipmi(&dcmi_reply(420, 1, true));
        let survey = machine.configure("[sensors]\ntimeout-seconds = 5").survey();
        assert_eq!(survey.figure(), ("node", Some(420.0)));
        survey.assert_why("nvml", why);
    }
}

#[test]
fn dcmi_gives_the_current_watts_and_refuses_what_is_not_a_reading() {
    let machine = Machine::new();
    assert_eq!(machine.ipmi(&dcmi_reply(332, 348, true)).survey().figure(), ("node", Some(332.0)));
    let refused = [(&[0xc1][..], "no DCMI"), (&[0xc0], "code 0xc0"), (&[0, 0xdc, 9], "not a power reading")];
    for (reply, why) in refused.into_iter().chain([(&dcmi_reply(332, 348, false)[..], "deactivated")]) {
        machine.0.write("dev/ipmi0", reply);
        machine.survey().assert_why("ipmi", why);
    }
    machine.configure("[sensors]\nipmi-accept-deactivated = true\ntimeout-seconds = 6");
    assert_eq!(machine.survey().figure(), ("node", Some(332.0)));
    machine.0.write("dev/ipmi0", "");
    machine.survey().assert_why("ipmi", "does not answer");
}

#[test]
fn lenovos_meter_outranks_dcmi_and_is_asked_of_no_other_maker() {
    let machine = Machine::new();
    let made_by =
        |maker: u32| machine.0.write("dev/ipmi0.id", [&[0, 32, 1, 2, 0, 2, 0xbf], &maker.to_le_bytes()[..]].concat());
    let replies = |first: u16, second: u32, third: u16, length: usize| {
        let mut reply = [&[0][..], &first.to_le_bytes(), &second.to_le_bytes(), &third.to_le_bytes()].concat();
        reply.resize(length, 0);
        machine.0.write("dev/ipmi0.xcc", reply);
    };
    made_by(19046);
    assert_eq!(machine.ipmi(&dcmi_reply(332, 1, true)).survey().sensors().count(), 1);

    replies(7, 3_000_000_000, 250, 15);
    let survey = machine.survey();
    assert_eq!((survey.counted(), survey.sum("xcc:node", "counter_j")), (vec!["xcc:node"], 3_000_000_000.25));

    replies(100, 61_250, 0, 39);
    machine.0.write("dev/ipmi0", [0xc1]);
    assert_eq!(machine.survey().figure(), ("node", Some(612.5)));

    made_by(674);
    assert_eq!(machine.survey().figure(), ("model", None));
}

#[test]
fn a_sites_two_supplies_add_up_and_outrank_the_bmc() {
    let machine = Machine::new();
    let command = site("a", "command = ['echo', 'n0: 9 W; {node}: 200 W $(reboot)']\nafter = '{node}'");
    machine.0.write("n1.txt", "\u{feff}180\r\n");
    machine
        .ipmi(&dcmi_reply(350, 1, true))
        .configure(&(command + &site("b", "file = '{dir}/{node}.txt'\nmax-age-seconds = 600")));
    assert_eq!(machine.survey().figure(), ("node", Some(380.0)));

    File::open(machine.0.path("n1.txt")).unwrap().set_modified(UNIX_EPOCH).unwrap();
    let survey = machine.survey();
    assert_eq!(survey.figure(), ("node", Some(350.0)));
    survey.assert_why("site:a", "incomplete without site:b");
    survey.assert_why("site:b", "older than 600 s");
}

#[test]
fn a_sites_command_may_fail_flood_or_hang() {
    let commands = [
        ("fails", "'false'", "exit status: 1"),
        ("absent", "'{dir}/absent'", "cannot run"),
        ("floods", "'yes'", "more than 65536 bytes"),
        ("hangs", "'sh', '-c', 'sleep 600 & echo $! >{dir}/pid; wait'", "no answer within 5 s"),
    ];
    let sites: String = commands.iter().map(|(name, words, _)| site(name, &format!("command = [{words}]"))).collect();
    let machine = Machine::new();
    let survey = machine.configure(&format!("[sensors]\ntimeout-seconds = 5\n{sites}")).survey();
    commands.iter().for_each(|(name, _, why)| survey.assert_why(&format!("site:{name}"), why));
    assert_eq!(survey.figure(), ("model", None));

    let pid = std::fs::read_to_string(machine.0.path("pid")).unwrap();
    let runs = || std::fs::read(format!("/proc/{}/cmdline", pid.trim())).is_ok_and(|line| line.starts_with(b"sleep"));
    let gone = (0..6000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        !runs()
    });
    assert!(gone, "the command's own child was left behind");
}

#[test]
fn a_bad_site_sensor_is_refused_with_its_cause() {
    let cases = [
        (site("a", ""), "either a command or a file"),
        (site("../a", "file = 'x'"), "up to 32 letters"),
        (site("a", "file = 'x'").repeat(2), "named twice"),
        (site("a", "file = 'x'\npoll-seconds = 0"), "from 0.1 to 3600 seconds"),
        (site("a", "file = 'x'").repeat(33), "at most 32"),
    ];
    for (toml, cause) in cases {
        let error = Machine::new().configure(&toml).0.error(&["sensors", "--root", "."]);
        assert!(error.contains(cause) && error.contains("ratio.toml, line"), "{error}");
    }
}
