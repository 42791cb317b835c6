//! What `sratio show` and `sratio ledger` say, for checks against the meters.

use serde_json::Value;

use super::{Cluster, Job, assert_near, wait_for, wait_until};

impl Job<'_> {
    /// The job's share of each node and attempt, once it has a record.
    pub fn shares(&self) -> Vec<Value> {
        self.record();
        let shown = self.cluster.run("root", &format!("sratio show --json {}", self.id)).json();
        let attempts = shown["attempts"].as_array().expect("the job's attempts").iter();
        let receipts = attempts.flat_map(|attempt| attempt["nodes"].as_array().expect("its nodes"));
        receipts.map(|receipt| receipt["share"].clone()).filter(|share| !share.is_null()).collect()
    }

    /// The job's time on its nodes by the clock, which knows nothing of the meter.
    pub fn node_seconds(&self) -> f64 {
        self.shares().iter().map(|share| share["seconds"].as_f64().expect("seconds")).sum()
    }

    /// Asserts that the record and Slurm's own column both give the job `watts` for all of its time.
    #[track_caller]
    pub fn assert_drew(&self, watts: f64) -> f64 {
        let joules = self.record().number("j");
        // A simulated counter moves a hundred times a second, which blurs each edge by a few joules.
        let (expected, blur) = (watts * self.node_seconds(), watts * 0.05 + 1.0);
        assert!((joules - expected).abs() <= expected * 0.02 + blur, "job {}: {joules} J for {expected}", self.id);
        self.assert_agrees_with_slurm();
        joules
    }

    /// To a joule a node, since each rounds its own figure.
    #[track_caller]
    pub fn assert_agrees_with_slurm(&self) {
        let (ours, slurms) = (self.record().number("j"), self.consumed_joules());
        let nodes: f64 = self.field("NNodes").parse().expect("a count of nodes");
        assert!((ours - slurms).abs() <= nodes, "job {}: {ours} J and {slurms} J", self.id);
    }
}

impl Cluster {
    /// Waits until a node's meter has advanced this far.
    pub fn wait_drawn(&self, node: &str, joules: f64) {
        let target = self.meter_joules(node) + joules;
        wait_until(&format!("{node} to draw {joules} J"), || self.meter_joules(node) >= target);
    }

    /// Asserts that a node's ledger balances and that its jobs account holds these records' joules.
    #[track_caller]
    pub fn assert_balanced(&self, node: &str, jobs: &[&Job<'_>]) -> Value {
        let recorded: f64 = jobs.iter().map(|job| job.record().number("j")).sum();
        let joules = |row: &Value, account: &str| row[account].as_f64().expect("joules");
        let row = wait_for(&format!("the ledger of {node} to hold {recorded} J of jobs"), || {
            let row = self.run("root", &format!("sratio ledger --json {node}")).json()["rows"][0].clone();
            ((joules(&row, "jobs_j") - recorded).abs() <= jobs.len() as f64).then_some(row)
        });
        let accounts = joules(&row, "jobs_j") + joules(&row, "idle_j") + joules(&row, "system_j");
        assert_near(accounts, joules(&row, "meter_j"), 1e-12);
        row
    }
}
