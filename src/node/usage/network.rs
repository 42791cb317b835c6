//! Bytes through the node's network adapters. They are a job's only while it has the node to itself.

use std::fs;
use std::path::{Path, PathBuf};

/// IP over InfiniBand, which the adapter's own counters already hold.
const ARPHRD_INFINIBAND: u64 = 32;
const BYTES_PER_INFINIBAND_COUNT: u64 = 4;

/// None on a node that shows no adapter.
pub fn total_bytes() -> Option<u64> {
    // Bonds, VLANs and the loopback have no device, and would count traffic twice.
    let ethernet = entries("/sys/class/net".as_ref())
        .filter(|link| link.join("device").exists() && number(link, "type") != Some(ARPHRD_INFINIBAND))
        .filter_map(|link| number(&link, "statistics/rx_bytes")?.checked_add(number(&link, "statistics/tx_bytes")?));
    let infiniband = entries("/sys/class/infiniband".as_ref())
        .flat_map(|adapter| entries(&adapter.join("ports")))
        .filter_map(|port| {
            let counts =
                number(&port, "counters/port_rcv_data")?.checked_add(number(&port, "counters/port_xmit_data")?)?;
            counts.checked_mul(BYTES_PER_INFINIBAND_COUNT)
        });
    ethernet.chain(infiniband).reduce(u64::saturating_add)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn number(folder: &Path, file: &str) -> Option<u64> {
    fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok()
}
