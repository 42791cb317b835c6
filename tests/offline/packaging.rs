//! The releases of Slurm that a package may be installed beside.

use std::fs;
use std::process::Command;

#[test]
fn a_package_does_not_reach_across_a_point_release_that_moved_a_structure() {
    let prefix = tempfile::tempdir().unwrap();
    let headers = prefix.path().join("include/slurm");
    fs::create_dir_all(&headers).unwrap();
    for (number, range) in [
        ("0x170b06", "23.11 23.11.7"),
        ("0x170b07", "23.11.7 23.11.999"),
        ("0x180b03", "24.11 24.11.4"),
        ("0x180b04", "24.11.4 24.11.999"),
        ("0x190507", "25.05 25.05.999"),
    ] {
        fs::write(headers.join("slurm_version.h"), format!("#define SLURM_VERSION_NUMBER {number}\n")).unwrap();
        let mut tool = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tools/slurm-info"));
        let output = tool.arg("layouts").env("SLURM_PREFIX", prefix.path()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), range);
    }
}
