//! Seeded noise.

use std::f64::consts::TAU;

/// The same throws on every run.
pub struct Dice(pub u64);

impl Dice {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((self.0 >> 11) as f64 + 0.5) / (1_u64 << 53) as f64
    }

    /// Its logarithm is normal.
    pub fn factor(&mut self, spread: f64) -> f64 {
        (spread * (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos()).exp()
    }
}
