//! The node meter of Lenovo's XClarity Controller: joules on an SD650, and watts from its V2 on.

use super::{Command, no_reading};
use crate::domain::meter::{Rank, Reading, Sensor, Zone};

pub(in crate::sensor) const FAMILY: &str = "xcc";
pub(super) const GET_ENERGY: Command = (0x3a, 0x32, &[4, 2, 0, 0, 0]);
/// IANA's enterprise number.
const LENOVO: u32 = 19046;
/// Only its length tells which a reply is. Both count the completion code.
const JOULES_REPLY: usize = 15;
const WATTS_REPLY: usize = 39;

pub(super) fn sensor() -> Sensor {
    Sensor { range: Some(1_000_000 << 32), ..Sensor::new(format!("{FAMILY}:node"), Zone::Node, Rank::First) }
}

/// By the reply to Get Device ID. None where that does not tell.
pub(super) fn is_lenovos(reply: &[u8]) -> Option<bool> {
    match *reply {
        [0, _, _, _, _, _, _, low, middle, high, ..] => {
            Some(u32::from_le_bytes([low, middle, high & 0x0f, 0]) == LENOVO)
        }
        _ => None,
    }
}

/// None for a BMC that is busy, timed out or is still starting.
pub(super) fn is_offered(reply: &[u8]) -> Option<bool> {
    match *reply {
        [0, ..] => Some(matches!(reply.len(), JOULES_REPLY | WATTS_REPLY)),
        [] | [0xc0 | 0xc3 | 0xce | 0xd1 | 0xd2 | 0xd5 | 0xff, ..] => None,
        _ => Some(false),
    }
}

pub fn reading(reply: &[u8]) -> Result<Reading, String> {
    let [0, n0, n1, a, b, c, d, m0, m1, ..] = *reply else { return Err(no_reading(reply)) };
    let (samples, whole, thousandths) =
        (u16::from_le_bytes([n0, n1]), u32::from_le_bytes([a, b, c, d]), u16::from_le_bytes([m0, m1]));
    match reply.len() {
        JOULES_REPLY => Ok(Reading::counter(u64::from(whole) * 1_000_000 + u64::from(thousandths.min(999)) * 1000)),
        WATTS_REPLY if samples == 0 => Err("the BMC has no samples of the node's power yet".into()),
        WATTS_REPLY => Ok(Reading::power(f64::from(whole) / f64::from(samples))),
        _ => Err(no_reading(reply)),
    }
}
