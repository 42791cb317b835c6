//! How nodes and `sratio` talk to the service: one signed request and one signed reply on a TCP connection.

mod client;
mod cluster;
mod delivery;
mod frame;
mod seal;

use std::io;

pub use self::client::Client;
pub(crate) use self::client::Named;
pub use self::delivery::Ack;
pub(crate) use self::delivery::Delivery;
pub use self::frame::{Frame, Header, Kind};
pub use self::seal::Seal;
use crate::slurm::munge::MungeError;

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("{}", unanswered(address, cause))]
    Unreachable { address: String, cause: io::Error },
    #[error("the other side does not speak sratio's protocol")]
    Foreign,
    #[error("the other side speaks version {0} of the protocol, which is newer than this release")]
    Version(u8),
    #[error("a message of {bytes} bytes is over the limit of {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error(transparent)]
    Munge(#[from] MungeError),
    #[error("the message is not the one that was signed")]
    Altered,
    #[error("the reply is signed by uid {0}, who is neither root nor SlurmUser")]
    Impostor(u32),
    #[error("{0}")]
    Refused(String),
    #[error("unreadable message: {0}")]
    Unreadable(#[from] serde_json::Error),
}

impl WireError {
    /// The service is of an earlier release than this query.
    pub(crate) fn is_unknown_request(&self) -> bool {
        matches!(self, Self::Refused(why) if why.starts_with("the service does not know this request"))
    }
}

/// Only a service that is not there needs starting.
fn unanswered(address: &str, cause: &io::Error) -> String {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, TimedOut, UnexpectedEof};
    match cause.kind() {
        TimedOut => {
            format!("the service at {address} did not answer in time: it is busy or stuck, or its host is cut off")
        }
        UnexpectedEof | ConnectionReset | BrokenPipe => {
            format!("the service at {address} hung up before it had answered: it is busy or has just stopped")
        }
        _ => format!(
            "cannot reach the service at {address} ({cause}): start `sratio serve` there, or set [service] address in ratio.toml"
        ),
    }
}
