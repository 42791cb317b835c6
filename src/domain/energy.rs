//! Amounts of energy, and the three labels that each carries: boundary, source and rule.

use std::borrow::Cow;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub const JOULES_PER_WATT_HOUR: f64 = 3600.0;

/// Integer energy, so that shares add up exactly. Signed for the `system` account's sake.
///
/// It holds 2.5 GWh: ample for a node, but sum over a cluster in joules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Microjoules(pub i64);

impl Microjoules {
    pub const ZERO: Self = Self(0);

    pub fn from_joules(joules: f64) -> Self {
        Self((joules * 1e6).round() as i64)
    }

    pub fn joules(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// `self * part / whole`, rounded towards zero; nothing when `whole` is zero.
    pub fn portion(self, part: u64, whole: u64) -> Self {
        let exact = (i128::from(self.0) * i128::from(part)).checked_div(i128::from(whole));
        Self(exact.map_or(0, |share| share.clamp(i64::MIN.into(), i64::MAX.into()) as i64))
    }

    /// The same part of `self` as `part` is of `whole`.
    pub fn scaled(self, part: Self, whole: Self) -> Self {
        self.portion(part.0.unsigned_abs(), whole.0.unsigned_abs())
    }
}

impl Add for Microjoules {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Microjoules {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Microjoules {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Microjoules {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Microjoules {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// How a figure was come by, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// A counter, or measured power integrated.
    Metered,
    /// A gap filled, or a model on measured use.
    Inferred,
    /// Declared by the site, or a default.
    Assigned,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Energy by source: in microjoules on a node, in joules (`f64`) for a whole job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sourced<T = Microjoules> {
    pub metered: T,
    pub inferred: T,
    pub assigned: T,
}

impl<T: Copy + Add<Output = T>> Sourced<T> {
    pub fn total(&self) -> T {
        self.metered + self.inferred + self.assigned
    }

    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Sourced<U> {
        Sourced { metered: convert(self.metered), inferred: convert(self.inferred), assigned: convert(self.assigned) }
    }
}

impl<T: AddAssign> AddAssign for Sourced<T> {
    fn add_assign(&mut self, other: Self) {
        self.metered += other.metered;
        self.inferred += other.inferred;
        self.assigned += other.assigned;
    }
}

impl Sourced<f64> {
    /// A figure stays `metered` while no more than this part of it is anything else, since
    /// the last moments of a job on a slow meter are always extrapolated.
    pub(crate) const METERED_TOLERANCE: f64 = 0.01;

    /// The one word for the whole. Mostly declared is `assigned`; any other mixture is `inferred`.
    pub fn source(&self) -> Source {
        if self.inferred + self.assigned <= self.total() * Self::METERED_TOLERANCE {
            Source::Metered
        } else if self.assigned > self.metered + self.inferred {
            Source::Assigned
        } else {
            Source::Inferred
        }
    }
}

/// What a figure encloses electrically: `node`, `cpu+dram`, ... Its alphabet is safe in a record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Boundary(Cow<'static, str>);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a boundary: use up to 32 letters, digits, + and -, such as node or cpu+dram")]
pub struct BadBoundary(String);

impl Boundary {
    pub const NODE: Self = Self(Cow::Borrowed("node"));
    pub const MODEL: Self = Self(Cow::Borrowed("model"));
    pub const MIXED: Self = Self(Cow::Borrowed("mixed"));
    pub const UNKNOWN: Self = Self(Cow::Borrowed("unknown"));
    pub(crate) const WITH_MODEL: &str = "+model";

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The label for a figure to which the model has added the GPUs that these sensors miss.
    pub(crate) fn with_model(&self) -> Self {
        format!("{self}{}", Self::WITH_MODEL).try_into().unwrap_or(Self::MIXED)
    }

    /// The label for a sum of figures with these two boundaries.
    pub fn merge(&self, other: &Self) -> Self {
        if self == other { self.clone() } else { Self::MIXED }
    }
}

impl Default for Boundary {
    fn default() -> Self {
        Self::UNKNOWN
    }
}

impl TryFrom<String> for Boundary {
    type Error = BadBoundary;

    fn try_from(mut name: String) -> Result<Self, BadBoundary> {
        let safe = |byte: u8| byte.is_ascii_alphanumeric() || b"+-".contains(&byte);
        if !(1..=32).contains(&name.len()) || !name.bytes().all(safe) {
            return Err(BadBoundary(name));
        }
        name.make_ascii_lowercase();
        Ok(Self(name.into()))
    }
}

impl FromStr for Boundary {
    type Err = BadBoundary;

    fn from_str(name: &str) -> Result<Self, BadBoundary> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for Boundary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The policy that a site chooses for splitting a shared node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// Idle power by reserved cores, the rest by CPU time, each GPU to its holders
    #[default]
    Activity,
    /// By reserved cores
    Reserved,
    /// Equal parts among the jobs present
    Time,
}

/// The rule that really produced a figure, which is not always the site's [`Policy`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    Activity,
    Reserved,
    Time,
    /// No meter to split: the job was modelled from its own use.
    Model,
    /// Taken from Slurm's own accounting.
    Slurm,
    Mixed,
    #[default]
    Unknown,
}

impl Rule {
    /// The label for a sum of figures split by these two rules.
    pub fn merge(self, other: Self) -> Self {
        if self == other { self } else { Self::Mixed }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
