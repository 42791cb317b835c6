use std::fs;

use super::*;

fn gres(conf: &str) -> Gres {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("gres.conf"), conf).unwrap();
    Gres::of_node(&SlurmConf::load(&dir.path().join("gres.conf")).unwrap(), "n1")
}

fn variables(environment: &str) -> impl Fn(&str) -> Option<String> {
    |name| environment.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

fn claims(gres_conf: &str, detected: &[Device], environment: &str) -> Vec<(u32, u32, u32)> {
    resolve(&variables(environment), &gres(gres_conf), detected)
        .iter()
        .map(|claim| (claim.card, claim.parts, claim.of))
        .collect()
}

fn mig_slices() -> Vec<Device> {
    let slice = |parts| Device { parts, of: 7, uuid: Some(format!("MIG-{parts}c89-92ef")), ..Device::whole(1) };
    vec![Device::whole(0), slice(4), slice(2), slice(1)]
}

#[test]
fn an_index_counts_the_nodes_own_files() {
    let conf = "NodeName=n2 Name=gpu File=/dev/nvidia[0-7]\nNodeName=n1 Name=gpu File=/dev/nvidia[10,2-3]\n";
    assert_eq!(claims(conf, &[], "SLURM_JOB_GPUS=0,2"), [(10, 1, 1), (3, 1, 1)]);
    assert_eq!(claims("Name=gpu File=/dev/tty[10-11]", &[], "SLURM_JOB_GPUS=1"), [(1, 1, 1)]);
    assert_eq!(claims("", &[], "SLURM_JOB_GPUS=3,x,"), [(3, 1, 1)]);
}

#[test]
fn with_autodetect_an_index_counts_in_the_drivers_order() {
    let by_bus = [2, 3, 0, 1].map(Device::whole);
    assert_eq!(claims("AutoDetect=nvml", &by_bus, "SLURM_JOB_GPUS=0"), [(2, 1, 1)]);
    let listed = "AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-2]\n";
    assert_eq!(claims(listed, &by_bus, "SLURM_JOB_GPUS=1"), [(0, 1, 1)]);
    assert_eq!(claims(&format!("NodeName=n1 AutoDetect=off\n{listed}"), &by_bus, "SLURM_JOB_GPUS=1"), [(1, 1, 1)]);
}

#[test]
fn without_autodetect_an_index_counts_by_slurm_confs_types_and_then_by_lines() {
    let conf = "NodeName=n1 Name=gpu Type=A100 File=/dev/nvidia0\nName=gpu Type=a100 File=/dev/nvidia[3,1]\n\
                Name=gpu Type=t4 File=/dev/nvidia2\n";
    let cards = |types: &str| {
        let mut gres = gres(conf);
        assert!(gres.has_several_types());
        gres.order_by_types(types);
        gres.devices(&[]).iter().map(|device| device.card).collect::<Vec<_>>()
    };
    assert_eq!(cards("gpu:t4:1,gpu:a100:3"), [2, 3, 1, 0]);
    assert_eq!(cards("gpu:a100:1,shard:8,gpu:t4,gpu:a100:1"), [3, 1, 2]);
    assert_eq!(cards("gpu:4"), [3, 1, 2, 0]);
}

#[test]
fn autodetect_nvidia_counts_whole_cards_by_their_files() {
    let by_bus = [2, 3, 0, 1].map(Device::whole);
    assert_eq!(claims("AutoDetect=nvidia", &by_bus, "SLURM_JOB_GPUS=0,3"), [(0, 1, 1), (3, 1, 1)]);
    assert_eq!(claims("AutoDetect=nvidia", &mig_slices(), "SLURM_JOB_GPUS=1"), [(1, 1, 1)]);
}

#[test]
fn later_releases_number_whole_cards_by_bus_and_then_slices_by_file() {
    let slice = |card, parts| Device { parts, of: 7, ..Device::whole(card) };
    let order = |mig_last| {
        let mut devices = vec![slice(2, 4), slice(2, 3), Device::whole(3), slice(0, 7), Device::whole(1)];
        detection::Detection::Library.arrange(&mut devices, mig_last);
        devices.iter().map(|device| (device.card, device.parts)).collect::<Vec<_>>()
    };
    assert_eq!(order(false), [(2, 4), (2, 3), (3, 1), (0, 7), (1, 1)]);
    assert_eq!(order(true), [(3, 1), (1, 1), (0, 7), (2, 4), (2, 3)]);
}

#[test]
fn a_step_has_only_the_cards_that_slurm_named_for_it_on_this_node() {
    let cards = |environment| {
        let claims = resolve(&as_for_prolog(variables(environment)), &gres(""), &[]);
        claims.iter().map(|claim| (claim.card, claim.parts, claim.of)).collect::<Vec<_>>()
    };
    let step = "SLURM_GPUS_ON_NODE=1 SLURM_STEP_GPUS=2 SLURM_JOB_GPUS=0 CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=1";
    assert_eq!(cards(step), [(2, 1, 1)]);
    assert_eq!(cards("SLURM_GPUS_ON_NODE=1 SLURM_JOB_GPUS=3"), [(3, 1, 1)]);
    assert_eq!(cards("SLURM_JOB_GPUS=0"), []);
}

#[test]
fn a_mig_slice_is_its_part_of_the_card() {
    assert_eq!(claims("AutoDetect=nvml", &mig_slices(), "SLURM_JOB_GPUS=2,3"), [(1, 3, 7)]);
    assert_eq!(claims("", &mig_slices(), "SLURM_JOB_GPUS=3 CUDA_VISIBLE_DEVICES=MIG-4c89-92ef"), [(1, 4, 7)]);
    let by_hand = [("a100_4g.20gb", 12), ("2g.10gb", 21), ("1g.5gb", 30)].map(|(kind, cap)| {
        format!("Name=gpu Type={kind} MultipleFiles=/dev/nvidia1,/dev/nvidia-caps/nvidia-cap{cap}\n")
    });
    assert_eq!(claims(&by_hand.concat(), &[], "SLURM_JOB_GPUS=1"), [(1, 2, 7)]);
}

#[test]
fn shards_and_mps_are_their_part_of_the_card() {
    let gpus = "Name=gpu File=/dev/nvidia[0-1]\n";
    let three_of = |gres: &Gres| {
        Shards { held: 3, on_card: gres.shards(&[]) }.narrow(&[GpuClaim { card: 1, parts: 1, of: 1 }])[0].of
    };
    assert_eq!(three_of(&gres(&format!("{gpus}Name=shard Count=8"))), 4);
    let uneven = "Name=shard Count=2 File=/dev/nvidia0\nName=shard Count=6 File=/dev/nvidia1";
    assert_eq!(three_of(&gres(&format!("{gpus}{uneven}"))), 6);
    let mut only_in_slurm_conf = gres(gpus);
    only_in_slurm_conf.spread_shards("gpu:a100:2,shard:a100:20");
    assert_eq!(three_of(&only_in_slurm_conf), 10);
    assert_eq!(claims(gpus, &[], "SLURM_JOB_GPUS=0 CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=25"), [(0, 25, 100)]);
}

#[test]
fn each_die_of_an_mi250_is_half_of_its_card() {
    let die = |files: [&str; 2]| Device { of: 2, files: files.map(Into::into).into(), ..Device::whole(128) };
    let dies = [die(["card1", "renderD128"]), die(["card2", "renderD129"])];
    assert_eq!(claims("Name=gpu File=/dev/dri/card[1-2]", &dies, "SLURM_JOB_GPUS=1"), [(128, 1, 2)]);
    assert_eq!(claims("AutoDetect=rsmi", &dies, "SLURM_JOB_GPUS=0,1"), [(128, 2, 2)]);
}

#[test]
fn each_partition_of_an_mi300_is_an_eighth_of_its_card() {
    let part = |node: u32| Device { of: 8, files: vec![format!("renderD{node}")], ..Device::whole(node / 8 * 8) };
    let parts: Vec<_> = (128..144).map(part).collect();
    for conf in ["AutoDetect=rsmi", "Name=gpu File=/dev/dri/renderD[128-143]", "Name=gpu File=/dev/tty[10-25]"] {
        assert_eq!(claims(conf, &parts, "SLURM_JOB_GPUS=1"), [(128, 1, 8)]);
        assert_eq!(claims(conf, &parts, "SLURM_JOB_GPUS=6,7,8"), [(128, 2, 8), (136, 1, 8)]);
    }
    let some = "AutoDetect=rsmi\nName=gpu File=/dev/dri/renderD[128-129,136]";
    assert_eq!(claims(some, &parts, "SLURM_JOB_GPUS=2"), [(136, 1, 8)]);
}
