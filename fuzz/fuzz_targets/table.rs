//! Tables as people save them, with their encodings, delimiters, numbers and dates.
#![no_main]

use jiff::tz::TimeZone;
use slurm_ratio::table::{Column, Table};

const COLUMNS: [Column; 3] =
    [Column::required("time"), Column::required("energy_j").unit("J"), Column::optional("cpus")];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(Ok(mut table)) = slurm_ratio_fuzz::input(bytes).map(|input| Table::new(input, &COLUMNS)) else { return };
    while let Ok(Some(row)) = table.next_row() {
        let _ = (row.time("time", &TimeZone::UTC), row.count("cpus"));
        assert!(row.number("energy_j").ok().flatten().is_none_or(f64::is_finite));
    }
});
