//! What differs between Slurm's releases.

use std::fmt;

use libloading::os::unix::{Library, RTLD_LAZY};

use super::sys;

/// The point releases that moved a public struct: `slurm_selected_step_t`, and `acct_gather_energy_t`.
/// tools/slurm-info and the RPM's spec have the same list.
const NEW_LAYOUTS: [Release; 2] = [Release::new(23, 11, 7), Release::new(24, 11, 4)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    year: u32,
    month: u32,
    patch: u32,
}

impl Release {
    pub const BUILT_FOR: Self = Self::from_number(sys::SLURM_VERSION_NUMBER);

    pub(crate) const fn new(year: u32, month: u32, patch: u32) -> Self {
        Self { year, month, patch }
    }

    pub const fn from_number(number: u32) -> Self {
        Self { year: number >> 16, month: (number >> 8) & 0xff, patch: number & 0xff }
    }

    /// That of the Slurm in this process, once it has loaded its plugins. No function of Slurm's tells the point
    /// release, but it loads its own plugins only if theirs is the same.
    pub(crate) fn running() -> Option<Self> {
        ["auth_munge.so", "auth_slurm.so"].into_iter().find_map(|name| {
            // SAFETY: nothing new is loaded, and Slurm's loader reads this symbol as the same type.
            unsafe {
                let plugin = Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
                Some(Self::from_number(**plugin.get::<*const u32>(c"plugin_version").ok()?))
            }
        })
    }

    /// The first word such as `24.11.5` or `25.05.0-0rc1`, as in what `sinfo --version` prints.
    pub fn find_in(text: &str) -> Option<Self> {
        text.split_whitespace().find_map(|word| {
            let mut numbers = word.split(['.', '-']).map(|number| number.parse().ok());
            Some(Self { year: numbers.next()??, month: numbers.next()??, patch: numbers.next()?? })
        })
    }

    pub fn has_layouts_of(self, other: Self) -> bool {
        self.has_major_of(other) && NEW_LAYOUTS.iter().all(|&first| (self < first) == (other < first))
    }

    /// Slurm loads a plugin only then.
    pub(crate) fn has_major_of(self, other: Self) -> bool {
        (self.year, self.month) == (other.year, other.month)
    }

    /// The number in `libslurm.so.N`. It rises by one with each release, and since 23.11 they come twice a year.
    pub fn library_number(self) -> u32 {
        match (self.year, self.month) {
            (..=22, _) => 38,
            (23, ..=10) => 39,
            (year, month) => 39 + (year - 23) * 2 + u32::from(month > 6),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:02}.{}", self.year, self.month, self.patch)
    }
}

/// Whether `AutoDetect=nvml` numbers all whole cards before any MIG slice. It does from 23.02.7.
pub(crate) const SLURM_LISTS_MIG_LAST: bool = sys::SLURM_VERSION_NUMBER >= 0x17_02_07;

/// Whether `AllowAccounts` and `DenyAccounts` cover child accounts. They do from 23.02.
pub(crate) const ACCOUNT_LISTS_COVER_CHILDREN: bool = sys::SLURM_VERSION_NUMBER >= 0x17_02_00;

/// Whether slurmdbd leaves Nagle's algorithm on for its replies.
pub const SLURMDBD_WAITS_FOR_ACKS: bool = !cfg!(slurm_24_11);

#[cfg(slurm_24_11)]
pub fn restart_count(row: &sys::slurmdb_job_rec_t) -> Option<u32> {
    Some(row.restart_cnt.into())
}

#[cfg(not(slurm_24_11))]
pub fn restart_count(_row: &sys::slurmdb_job_rec_t) -> Option<u32> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layouts_change_with_a_major_release_and_at_two_point_releases() {
        let alike = |pair: [&str; 2]| {
            let [one, other] = pair.map(|text| Release::find_in(text).unwrap());
            assert_eq!(one.has_layouts_of(other), other.has_layouts_of(one));
            one.has_layouts_of(other)
        };
        let same = [["22.05.0", "22.05.11"], ["23.11.0", "23.11.6"], ["23.11.7", "23.11.11"], ["24.11.4", "24.11.7"]];
        let different = [["23.11.6", "23.11.7"], ["24.11.3", "24.11.4"], ["25.05.1", "25.11.1"]];
        assert_eq!((same.map(alike), different.map(alike)), ([true; 4], [false; 3]));
    }

    #[test]
    fn each_release_names_its_library() {
        let numbers = [0x160508, 0x170208, 0x170b0b, 0x180508, 0x180b05, 0x190509, 0x190b08, 0x1a0505];
        assert_eq!(
            numbers.map(|number| Release::from_number(number).library_number()),
            [38, 39, 40, 41, 42, 43, 44, 45]
        );
        assert_eq!(Release::from_number(0x160508).to_string(), "22.05.8");
    }
}
