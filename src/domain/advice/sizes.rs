//! The sizes at which an app has run on one partition.

use serde::{Deserialize, Serialize};

use super::Run;
use crate::domain::metric::{Measure, Size};

const MAX_MEASURED: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    pub measure: Measure,
    pub least: u32,
    pub most: u32,
    /// Each size and its runs, the smallest first. Empty where there is only one.
    pub measured: Vec<(u32, u16)>,
}

impl Sizes {
    /// None where the runs' sizes are not known.
    pub fn of(runs: &[&Run]) -> Option<Self> {
        let measure = Measure::common(runs.iter().map(|run| run.size))?;
        let mut all: Vec<u32> = runs.iter().map(|run| run.size.get(measure)).collect();
        all.sort_unstable();
        let mut measured: Vec<_> = all.chunk_by(u32::eq).map(|same| (same[0], same.len() as u16)).collect();
        if measured.len() > MAX_MEASURED {
            // Neighbours are counted together, so that a digest stays small.
            let together = |near: &[(u32, u16)]| (near[near.len() / 2].0, near.iter().map(|size| size.1).sum());
            measured = measured.chunks(measured.len().div_ceil(MAX_MEASURED)).map(together).collect();
        } else if measured.len() == 1 {
            measured.clear();
        }
        Some(Self { measure, least: *all.first()?, most: *all.last()?, measured })
    }

    /// `like`, with `amount` in this measure.
    pub fn at(&self, amount: u32, like: Size) -> Size {
        match self.measure {
            Measure::Gpus => Size { gpus: amount, ..like },
            Measure::Cores => Size { cores: amount, ..like },
            Measure::Nodes => Size { nodes: amount, ..like },
        }
    }

    /// The index of the measured size that `size` is nearest to.
    pub fn nearest(&self, size: f64) -> usize {
        let is_past = |pair: &&[(u32, u16)]| f64::from(pair[0].0) * f64::from(pair[1].0) < size * size;
        self.measured.windows(2).take_while(is_past).count()
    }

    /// Reads between `values`, one for each measured size. Beyond them the last one holds, and 0 for none.
    pub fn between(&self, values: &[f32], size: f64) -> f64 {
        let mut points = self.measured.iter().zip(values).map(|(&(size, _), &y)| (f64::from(size), f64::from(y)));
        let Some(mut below) = points.next() else { return 0.0 };
        for above in points {
            if size <= below.0 {
                break;
            } else if size < above.0 {
                return below.1 + (above.1 - below.1) * (size / below.0).ln() / (above.0 / below.0).ln();
            }
            below = above;
        }
        below.1
    }
}
