//! Plays a later release, which leaves messages of its own kinds on the node n1.

use serde_json::{Value, json};

use super::{Cluster, wait_until};

const STATE: &str = "nodes/n1/spool/ratio";

impl Cluster {
    /// Spools a message of an unknown kind between two balances, and asserts that the service gets both of those and
    /// the node keeps the other. Gives the path of the file that holds it.
    #[track_caller]
    pub fn assert_holds_only_the_unknown_message(&self) -> String {
        let unknown = json!({"horoscope": {"job": 7, "joules": 1.5}});
        let messages = [balance("x1"), unknown.clone(), balance("x2")];
        let [spooled, held] = ["outbox", "held"].map(|folder| format!("{STATE}/{folder}/00000000000000000001.json"));
        self.write(&spooled, &json!({"version": 1, "messages": messages}).to_string());
        wait_until("the outbox to move on", || !self.path(&spooled).exists());
        assert_eq!(
            serde_json::from_str::<Value>(&self.read(&held)).expect("a held file")["messages"],
            json!([unknown])
        );
        ["x1", "x2"].into_iter().for_each(|node| self.wait_heard_of(node));
        self.wait_for_log("n1", "the service is too old for some of this node's messages");
        held
    }

    /// Puts a message that the service knows in the place of the held one, as if the service had been upgraded.
    pub fn make_readable(&self, held: &str, node: &str) {
        self.write(held, &json!({"version": 1, "messages": [balance(node)]}).to_string());
    }

    #[track_caller]
    pub fn wait_heard_of(&self, node: &str) {
        let is_listed = || self.run("root", "sratio ledger --json").stdout.contains(&format!("\"{node}\""));
        wait_until(&format!("a balance of {node}"), is_listed);
    }
}

/// With a field that no release knows.
fn balance(node: &str) -> Value {
    let now = slurm_ratio::clock::now().wall;
    let accounts = json!({"meter": {"metered": 5_000_000, "inferred": 0, "assigned": 0}, "idle": 5_000_000});
    let periods = json!({now.half_hour().0.to_string(): accounts});
    json!({"balance": {"node": node, "ledger": 1, "sequence": 1, "at": now.0, "periods": periods, "weather": "fair"}})
}
