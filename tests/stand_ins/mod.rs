//! Stand-ins for a BMC, a vendor's library and the kernel. Each C file says how to drive it.

pub mod bmc;

use std::path::Path;
use std::process::Command;

/// Compiles `NAME.c` of this folder into the file `library`.
pub fn build(name: &str, library: &Path) {
    let source = format!("{}/tests/stand_ins/{name}.c", env!("CARGO_MANIFEST_DIR"));
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", &source, "-o"]).arg(library);
    assert!(cc.status().expect("a C compiler").success(), "{source} does not compile");
}
