//! An AMD card's `gpu_metrics`. Only a known revision gives a counter, and only from within the table's own size.
#![no_main]

use slurm_ratio::sensor::gpus::amd_metrics::microjoules;

libfuzzer_sys::fuzz_target!(|table: &[u8]| {
    for is_mi200 in [false, true] {
        let Some(counter) = microjoules(table, is_mi200) else { continue };
        assert!(table[2] == 1 && (1..=9).contains(&table[3]) && counter > 0);
        let size = usize::from(u16::from_ne_bytes([table[0], table[1]])).min(table.len());
        assert_eq!(microjoules(&table[..size], is_mi200), Some(counter));
    }
});
