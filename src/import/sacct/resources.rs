//! What a job held, from its trackable resources.

#[derive(Debug, Default, PartialEq)]
pub struct Resources {
    pub nodes: u32,
    pub cores: u32,
    pub gpus: u32,
    pub memory_mb: f64,
    /// Sentinels and all.
    pub joules: Option<f64>,
}

impl Resources {
    /// Reads `cpu=4,gres/gpu:a100=1,gres/gpu=1,mem=10G,node=1`.
    pub fn parse(list: &str) -> Self {
        let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
        Self::from_counts(pairs.map(|(name, count)| match name {
            "mem" => (name, Self::megabytes(count)),
            _ => (name, count.parse().unwrap_or(0.0)),
        }))
    }

    pub fn from_counts<'a>(counts: impl Iterator<Item = (&'a str, f64)>) -> Self {
        let mut held = Self::default();
        let mut typed_gpus = 0u32;
        for (name, count) in counts {
            match name {
                "energy" => held.joules = Some(count).filter(|&joules| joules > 0.0),
                _ if !(0.0..1e12).contains(&count) => {}
                "node" => held.nodes = count as u32,
                "cpu" => held.cores = count as u32,
                "mem" => held.memory_mb = count,
                "gres/gpu" => held.gpus = count as u32,
                _ if name.starts_with("gres/gpu:") => typed_gpus = typed_gpus.saturating_add(count as u32),
                _ => {}
            }
        }
        // A site may track GPUs by type, in all, or both ways.
        Self { gpus: held.gpus.max(typed_gpus), ..held }
    }

    /// 0 for what is no size.
    pub fn megabytes(size: &str) -> f64 {
        let power = size.chars().next_back().and_then(|prefix| "KMGTP".find(prefix));
        let (amount, power) = power.map_or((size, 1), |power| (&size[..size.len() - 1], power));
        let amount = amount.parse().ok().filter(|amount| (0.0..1e12).contains(amount)).unwrap_or(0.0);
        amount * 1024f64.powi(power as i32 - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_that_is_listed_by_type_too_counts_once() {
        let held = Resources::parse("billing=32,cpu=32,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=80G,mem=1.5G,node=1");
        assert_eq!(held, Resources { nodes: 1, cores: 32, gpus: 2, memory_mb: 1536.0, joules: None });
    }
}
