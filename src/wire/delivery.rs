//! A node's messages as the service reads them, and its answer.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::cluster;
use crate::domain::receipt::Message;
use crate::stored;

#[derive(Debug, Default)]
pub(crate) struct Delivery {
    /// None from a node of the first release.
    pub cluster: Option<String>,
    pub messages: Vec<Message>,
    /// The places of the messages that only a later release can read.
    pub passed_over: Vec<usize>,
}

impl Delivery {
    /// Fails only for what is no list of messages at all.
    pub fn read(body: &[u8]) -> serde_json::Result<Self> {
        let mut delivery = Self::default();
        for (place, json) in serde_json::from_slice::<Vec<&RawValue>>(body)?.into_iter().enumerate() {
            delivery.cluster = delivery.cluster.or_else(|| cluster::of_message(json.get()));
            match stored::from_json::<stored::message::Message, _>(json.get()) {
                Ok(message) => delivery.messages.push(message),
                Err(_) => delivery.passed_over.push(place),
            }
        }
        Ok(delivery)
    }
}

/// The service's word that messages are on its disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ack {
    /// Those of the balances' stepless jobs that have ended.
    pub ended: Vec<u32>,
    /// The places of the messages that it could not read, and has not stored. Their sender keeps them.
    pub passed_over: Vec<usize>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_later_release_adds_fails_no_delivery() {
        let body = br#"[
            {"curve": {"job": 7}},
            {"receipt": {"job": 7, "colour": [1, {"a": 2}], "share": {"seconds": 2.5, "tune": "250W"}}},
            {"receipt": {"job": 8, "share": {"end": {"event": "eclipse"}}}},
            {"balance": {"node": "n1"}}
        ]"#;
        let delivery = Delivery::read(body).unwrap();
        let [Message::Receipt(receipt), Message::Balance(balance)] = &delivery.messages[..] else { panic!() };
        assert_eq!((receipt.job, receipt.share.as_ref().unwrap().seconds, balance.node.as_str()), (7, 2.5, "n1"));
        assert_eq!(delivery.passed_over, [0, 2]);
        assert!(Delivery::read(b"{}").is_err());
    }
}
