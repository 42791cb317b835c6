//! For benchmarks: many rows without running their jobs, and the exact times of records.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Cluster;

impl Cluster {
    /// Copies slurmdbd's row of job 1, with `changes` such as `("nodes_alloc", "2")`, to jobs that end just now.
    pub fn add_rows(&self, ids: Range<u32>, changes: &[(&str, &str)]) {
        let now = "unix_timestamp()";
        let times = [("time_submit", now), ("time_eligible", now), ("time_start", now), ("time_end", now)];
        let own = [("job_db_inx", "NULL"), ("id_job", "seq"), ("system_comment", "NULL")];
        let changes: BTreeMap<_, _> = [&times[..], &own, changes].concat().into_iter().collect();
        let columns = self.sql("SHOW COLUMNS FROM trial_job_table");
        let values = columns.lines().filter_map(|line| line.split('\t').next());
        let values: Vec<_> =
            values.map(|name| changes.get(name).map_or(format!("`{name}`"), |&it| it.into())).collect();
        let (values, first, last) = (values.join(","), ids.start, ids.end - 1);
        self.sql(&format!(
            "INSERT INTO trial_job_table SELECT {values} FROM trial_job_table, seq_{first}_to_{last} WHERE id_job = 1"
        ));
    }

    /// Has MariaDB note when each job's `SystemComment` is first written, so that nothing needs to poll.
    pub fn time_records(&self) {
        self.sql(
            "CREATE TABLE recorded (id INT PRIMARY KEY, at DECIMAL(20, 6));
            CREATE TRIGGER recording AFTER UPDATE ON trial_job_table FOR EACH ROW
                INSERT IGNORE INTO recorded SELECT NEW.id_job, unix_timestamp(now(6)) WHERE NEW.system_comment != ''",
        );
    }

    /// Seconds since the epoch, by job id.
    pub fn record_times(&self, ids: Range<u32>) -> BTreeMap<u32, f64> {
        let rows = self.sql(&format!("SELECT id, at FROM recorded WHERE id >= {} AND id < {}", ids.start, ids.end));
        let pairs = rows.lines().filter_map(|row| row.split_once('\t'));
        pairs.map(|(id, at)| (id.parse().expect("an id"), at.parse().expect("a time"))).collect()
    }
}

pub fn quantile(mut values: Vec<f64>, q: f64) -> f64 {
    if q == 0.5 {
        return slurm_ratio::domain::median::median(values).expect("a measurement");
    }
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * q) as usize]
}
