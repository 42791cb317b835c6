//! The energy counter in `gpu_metrics`, a binary table of the amdgpu driver.
//!
//! The layouts are the structs `gpu_metrics_v1_*` of Linux's `kgd_pp_interface.h`, in the host's byte order.

/// The driver gives less than a page.
pub(crate) const MAX_BYTES: usize = 4096;

/// The counter's steps in a joule.
const STEPS: u128 = 1 << 16;
/// The id of `energy_accumulator` in a table that describes itself, and the code of its type, `u64`.
const ENERGY: (u64, u64) = (7, 6);

/// Where the counter stands. None for a table that has none, or whose revision is unknown.
///
/// Revisions 1.1 to 1.3 hold a true counter only on an MI200: the other cards put 32 bits or fewer there.
pub fn microjoules(table: &[u8], is_mi200: bool) -> Option<u64> {
    let &[low, high, format, content] = table.first_chunk()?;
    let table = &table[..table.len().min(u16::from_ne_bytes([low, high]).into())];
    let offset = match (format, content) {
        (1, 1..=3) if is_mi200 => 24,
        (1, 4 | 7 | 8) => 24,
        (1, 5) => 88,
        (1, 6) => 16,
        (1, 9) => find_energy(table)?,
        _ => return None,
    };
    // All ones is a field that the driver left unset, and an MI250's second die gives zero.
    let steps = word(table, offset).filter(|steps| ![0, u64::MAX].contains(steps))?;
    (u128::from(steps) * 1_000_000 / STEPS).try_into().ok()
}

/// After the header comes a count, and then so many entries without padding: a tag, and the values that it announces.
fn find_energy(table: &[u8]) -> Option<usize> {
    let entries = u32::from_ne_bytes(*table.get(4..)?.first_chunk()?);
    let mut offset = 8;
    for _ in 0..entries {
        let tag = word(table, offset)?;
        let (values, id, kind) = (tag & 0x3ff, (tag >> 10) & 0x3ff, (tag >> 20) & 0xf);
        offset += 8;
        if (id, kind) == ENERGY && values == 1 {
            return Some(offset);
        }
        // The types come in pairs, unsigned and signed.
        offset += values as usize * [1, 2, 4, 8].get(kind as usize / 2)?;
    }
    None
}

fn word(table: &[u8], offset: usize) -> Option<u64> {
    table.get(offset..)?.first_chunk().copied().map(u64::from_ne_bytes)
}
