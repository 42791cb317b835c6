//! What gres.conf says of one node's GPUs.

use super::detection::{Detection, FIRST_RENDER_NODE};
use super::{Device, MAX_DEVICES};
use crate::config::slurm_conf::{Line, SlurmConf};
use crate::domain::{advice, hostlist};
use crate::slurm::release::SLURM_LISTS_MIG_LAST;

#[derive(Debug, Default)]
pub(super) struct Gres {
    detection: Option<Detection>,
    /// In the order in which Slurm reads them.
    gpus: Vec<Listed>,
    /// Shards by the file of their card; those without one are spread over all cards.
    shards: Vec<(Option<String>, u32)>,
}

#[derive(Debug)]
struct Listed {
    file: String,
    /// In lower case.
    kind: String,
    /// The compute slices of a MIG instance.
    slices: Option<u32>,
}

impl Gres {
    pub fn of_node(conf: &SlurmConf, node: &str) -> Self {
        let mut gres = Self::default();
        let applies = |line: &&Line| line.get("NodeName").is_none_or(|names| hostlist::contains(names, node));
        let mut lines: Vec<_> = conf.lines.iter().filter(applies).collect();
        // A node's own lines come after those for all, and its AutoDetect overrides theirs.
        lines.sort_by_key(|line| line.get("NodeName").is_some());
        for line in lines {
            gres.detection = line.get("AutoDetect").map_or(gres.detection, Detection::named);
            let files = files(line);
            match line.get("Name").map(str::to_lowercase).as_deref() {
                Some("gpu") => {
                    let kind = line.get("Type").unwrap_or_default().to_lowercase();
                    let listed = |file| Listed { file, kind: kind.clone(), slices: mig_slices(&kind) };
                    gres.gpus.extend(files.into_iter().take(MAX_DEVICES - gres.gpus.len()).map(listed));
                }
                Some("shard") => {
                    let count: u32 = line.get("Count").and_then(|count| count.parse().ok()).unwrap_or(0);
                    let each = count / files.len().max(1) as u32;
                    gres.shards.extend(files.is_empty().then_some((None, count)));
                    gres.shards.extend(files.into_iter().map(|file| (Some(file), each)));
                }
                _ => {}
            }
        }
        gres
    }

    /// Whether the node's `Gres=` in slurm.conf can change the order.
    pub fn has_several_types(&self) -> bool {
        self.gpus.windows(2).any(|pair| pair[0].kind != pair[1].kind)
    }

    /// Slurm goes through the types of a node's `Gres=gpu:t4:1,gpu:a100:2`, and takes so many files of each.
    pub fn order_by_types(&mut self, gres: &str) {
        let mut wanted: Vec<(String, u64)> = Vec::new();
        for item in advice::Gres::parse_list(gres).into_iter().filter(|item| item.is_gpu() && !item.kind.is_empty()) {
            match wanted.iter_mut().find(|(kind, _)| *kind == item.kind) {
                Some((_, count)) => *count = count.saturating_add(item.count),
                None => wanted.push((item.kind, item.count)),
            }
        }
        if wanted.is_empty() {
            return;
        }
        let mut rest = std::mem::take(&mut self.gpus);
        for (kind, count) in wanted {
            let of_kind = rest.extract_if(.., |gpu| gpu.kind == kind);
            self.gpus.extend(of_kind.take(usize::try_from(count).unwrap_or(usize::MAX)));
        }
    }

    /// In the order of Slurm's indices.
    pub fn devices(&self, detected: &[Device]) -> Vec<Device> {
        let cards: Vec<_> = (0..).zip(&self.gpus).map(|(place, gpu)| device(&gpu.file, place, detected)).collect();
        if cards.is_empty() || (self.detection.is_some() && !detected.is_empty()) {
            // The dies and partitions of a card have files of their own.
            let names = |listed: &Device, found: &Device| {
                listed.card == found.card && (listed.files.is_empty() || listed.files == found.files)
            };
            let listed = |found: &&Device| cards.is_empty() || cards.iter().any(|listed| names(listed, found));
            let mut devices = detected.iter().filter(listed).cloned().collect();
            self.detection.inspect(|detection| detection.arrange(&mut devices, SLURM_LISTS_MIG_LAST));
            return devices;
        }
        let both = || self.gpus.iter().zip(&cards);
        let sized = |(gpu, device): (&Listed, &Device)| {
            let on_card = both().filter(|(_, other)| other.card == device.card).map(|(gpu, _)| gpu.slices.unwrap_or(1));
            Device {
                parts: gpu.slices.unwrap_or(1),
                of: on_card.fold(0, u32::saturating_add).max(device.of),
                ..device.clone()
            }
        };
        let mut devices: Vec<_> = both().map(sized).collect();
        // Detection sorts by file where it knows no better.
        if self.detection.is_some() {
            devices.sort_by_key(|device| device.card);
        }
        devices
    }

    pub fn lists_shards(&self) -> bool {
        self.shards.iter().any(|&(_, count)| count > 0)
    }

    /// Takes the count from a node's `Gres=gpu:2,shard:8` in slurm.conf.
    pub fn spread_shards(&mut self, gres: &str) {
        let counts = gres.split(',').filter_map(|item| item.strip_prefix("shard:")?.rsplit(':').next()?.parse().ok());
        self.shards = vec![(None, counts.fold(0, u32::saturating_add))];
    }

    /// Each card with its number of shards.
    pub fn shards(&self, detected: &[Device]) -> Vec<(u32, u32)> {
        let devices = self.devices(detected);
        let of_line = |(file, count): &(Option<String>, u32)| match file {
            Some(file) => {
                let place = self.gpus.iter().position(|gpu| gpu.file == *file).unwrap_or(0);
                vec![(device(file, place as u32, detected).card, *count)]
            }
            None => devices.iter().map(|device| (device.card, count / devices.len() as u32)).collect(),
        };
        self.shards.iter().flat_map(of_line).collect()
    }
}

/// A GPU with several files goes by the first, which is its card's.
fn files(line: &Line) -> Vec<String> {
    let expand = |key| line.get(key).and_then(|list| hostlist::expand(list).ok()).unwrap_or_default();
    let mut files = expand("File");
    files.extend(expand("MultipleFiles").into_iter().next());
    files
}

/// `3g.20gb` and `a100_3g.20gb` have three; `1c.3g.20gb` has one of those three.
fn mig_slices(kind: &str) -> Option<u32> {
    let words = kind.contains("g.").then(|| kind.split(['.', '_', '-']))?;
    words.filter_map(|word| word.strip_suffix(['c', 'g'])?.parse().ok()).find(|slices| (1..=8).contains(slices))
}

/// A file that is no GPU's own, as where a site fakes its GRES, stands for the card at its place.
fn device(file: &str, place: u32, detected: &[Device]) -> Device {
    let name = file.rsplit('/').next().unwrap_or(file);
    let minor = name.strip_prefix("nvidia").or(name.strip_prefix("renderD")).and_then(|minor| minor.parse().ok());
    let known = detected.iter().find(|device| device.files.iter().any(|own| own == name));
    let at_place = detected.get(place as usize).filter(|device| minor.is_none() && device.card >= FIRST_RENDER_NODE);
    known.or(at_place).cloned().unwrap_or_else(|| Device::whole(minor.unwrap_or(place)))
}
