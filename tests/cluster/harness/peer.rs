//! Speaks to the cluster's service as a node would, from the test's own process.

use std::path::PathBuf;

use slurm_ratio::clock;
use slurm_ratio::domain::energy::{Boundary, Microjoules, Rule, Sourced};
use slurm_ratio::domain::receipt::{Message, Receipt, Share, Tally};
use slurm_ratio::wire::{Client, Seal};

use super::Cluster;

/// Within [`Cluster::in_network`].
pub const SERVICE_ADDRESS: &str = "127.0.0.1:6830";
const SLURM_UID: u32 = 64030;
const ALICE_UID: u32 = 2001;

impl Cluster {
    /// Signs as root. Use it within [`Cluster::in_network`].
    pub fn client(&self) -> Client {
        Client::new(SERVICE_ADDRESS.into(), Some(self.munge_socket()), SLURM_UID)
    }

    pub fn seal(&self) -> Seal {
        Seal::new(Some(self.munge_socket()), SLURM_UID)
    }

    #[track_caller]
    pub fn deliver(&self, messages: &[Message]) {
        self.in_network(|| self.client().deliver(messages)).expect("a delivery");
    }

    /// Runs SQL on slurmdbd's database, where the jobs are in `trial_job_table`.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        self.run("root", &format!("mariadb -BN -h 127.0.0.1 slurm_acct_db <<'END'\n{statement}\nEND")).ok()
    }

    fn munge_socket(&self) -> PathBuf {
        self.inner_path("/run/munge/munge.socket.2")
    }
}

/// What a node would send for a job of alice's that began just now and drew `joules` in 10 s.
pub fn receipt(job: u32, node: &str, joules: f64) -> Message {
    let (metered, opened) = (Microjoules::from_joules(joules), clock::now().wall);
    let energy = Sourced { metered, ..Sourced::default() };
    let tally = Tally {
        energy,
        node: energy,
        by_rule: [(Rule::Reserved, metered)].into(),
        by_half_hour: [(opened.half_hour(), metered)].into(),
        ..Tally::default()
    };
    let share =
        Share { seconds: 10.0, meter: "cray:energy".into(), boundary: Boundary::NODE, tally, ..Share::default() };
    let receipt = Receipt { node: node.into(), job, opened, uid: ALICE_UID, share: Some(share), ..Receipt::default() };
    Message::Receipt(Box::new(receipt))
}
