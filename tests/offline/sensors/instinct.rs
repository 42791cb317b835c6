//! The energy counter in an AMD card's `gpu_metrics`. The tables are made up, after the driver's header.

use super::Machine;

/// 1,000 J, in steps of 2^-16 J.
const STEPS: u64 = 65_536_000;
const MI100: &str = "0x738c";
const MI210: &str = "0x740f";
const MI300X: &str = "0x74a1";

/// The driver fills a table with ones, and then sets what the card knows.
fn table(revision: [u8; 2], fields: &[u8]) -> Vec<u8> {
    [&(fields.len() as u16 + 68).to_ne_bytes(), &revision, fields, &[0xff; 64]].concat()
}

/// After the header come so many 16-bit words, and then the counter at its natural alignment.
fn fixed(revision: [u8; 2], words: usize, steps: u64) -> Vec<u8> {
    let before = vec![7; (4 + 2 * words).next_multiple_of(8) - 4];
    table(revision, &[&before[..], &steps.to_ne_bytes(), &[7; 16]].concat())
}

fn tagged() -> Vec<u8> {
    let tag = |kind: u64, id: u64, values: u64| (3 << 24 | kind << 20 | id << 10 | values).to_ne_bytes();
    let (temperature, clocks, bandwidth, energy) = (tag(2, 0, 1), tag(4, 33, 3), tag(6, 6, 1), tag(6, 7, 1));
    let steps = STEPS.to_ne_bytes();
    let entries: [&[u8]; 9] =
        [&4_u32.to_ne_bytes(), &temperature, &[7; 2], &clocks, &[7; 12], &bandwidth, &[7; 8], &energy, &steps];
    table([1, 9], &entries.concat())
}

#[test]
fn each_known_revision_gives_its_counter_and_any_other_table_leaves_the_watts() {
    let counters = [
        (MI210, fixed([1, 1], 10, STEPS)),
        (MI210, fixed([1, 2], 10, STEPS)),
        (MI210, fixed([1, 3], 10, STEPS)),
        (MI300X, fixed([1, 4], 6 + 4, STEPS)),
        (MI300X, fixed([1, 5], 6 + 4 + 32, STEPS)),
        (MI300X, fixed([1, 6], 6, STEPS)),
        (MI300X, fixed([1, 7], 6 + 4, STEPS)),
        (MI300X, fixed([1, 8], 6 + 4, STEPS)),
        (MI300X, tagged()),
    ];
    let refused = [
        (MI100, fixed([1, 3], 10, STEPS)),
        (MI210, fixed([1, 0], 16, STEPS)),
        (MI300X, fixed([1, 10], 10, STEPS)),
        (MI300X, fixed([2, 4], 10, STEPS)),
        (MI300X, fixed([1, 4], 10, u64::MAX)),
        (MI210, fixed([1, 3], 10, 0)),
        (MI300X, fixed([1, 5], 42, STEPS)[..92].into()),
        (MI300X, tagged()[..60].into()),
        (MI300X, Vec::new()),
    ];
    let machine = Machine::new();
    for (index, (id, table)) in counters.iter().chain(&refused).enumerate() {
        machine.hwmon(index, &format!("name=amdgpu; power1_input=300000000; device/device={id}"));
        machine.0.write(&format!("sys/class/hwmon/hwmon{index}/device/gpu_metrics"), table);
    }
    let survey = machine.survey();
    for index in 0..counters.len() + refused.len() {
        let sensor = survey.sensor(&format!("amdgpu:{}", 128 + index));
        assert_eq!(sensor["counter_j"].as_f64(), (index < counters.len()).then_some(1000.0), "{sensor}");
        assert_eq!(sensor["watts"], 300.0);
    }
}
