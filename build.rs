//! Generates the bindings from the headers of the Slurm that this build is for.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const USUAL_PREFIXES: [&str; 3] = ["/usr", "/usr/local", "/opt/slurm"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=SLURM_PREFIX");
    println!("cargo::rerun-if-changed=include");
    let Some(prefix) = find_prefix() else {
        println!(
            "cargo::error=Slurm's headers (include/slurm/slurm.h) were not found: install libslurm-dev \
             (Debian, Ubuntu) or slurm-devel (RPM systems), or set SLURM_PREFIX to Slurm's --prefix"
        );
        return Ok(());
    };
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // Only Slurm's folder goes on the search path: the prefix may hold another C library's headers.
    let headers = out.join("headers");
    let _ = std::fs::remove_dir_all(&headers);
    std::fs::create_dir_all(&headers)?;
    std::os::unix::fs::symlink(prefix.join("include/slurm"), headers.join("slurm"))?;

    let bindings = bindgen::builder()
        .header("include/wrapper.h")
        .clang_arg(format!("-I{}", headers.display()))
        .allowlist_file(r".*/slurm/[a-z_]+\.h|include/wrapper\.h")
        .derive_default(true)
        .derive_debug(false)
        .generate_comments(false)
        .prepend_enum_name(false)
        .generate()?;
    bindings.write_to_file(out.join("slurm.rs"))?;
    // Fails the build if a prototype that src/slurm declares by hand differs from Slurm's.
    cc::Build::new()
        .file("include/prototypes.c")
        .include(&headers)
        .warnings_into_errors(true)
        .cargo_metadata(false)
        .try_compile("prototypes")?;

    let version_header = prefix.join("include/slurm/slurm_version.h");
    println!("cargo::rerun-if-changed={}", version_header.display());
    let release = release(&version_header).ok_or("slurm_version.h does not define SLURM_VERSION_NUMBER")?;
    println!("cargo::rustc-check-cfg=cfg(slurm_24_11)");
    if release >= (24, 11) {
        println!("cargo::rustc-cfg=slurm_24_11");
    }
    println!("cargo::rustc-env=SLURM_PREFIX={}", prefix.display());
    // Slurm unloads plugins, but Rust's thread-local destructors outlive that.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    // Every sbatch loads the library; this spares it loading libgcc_s too.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    // Nothing is ever unloaded, so the C start-up code would only be two more places in the file to touch.
    println!("cargo::rustc-link-arg-cdylib=-nostartfiles");
    // And this spares it reading a long table of relocations, where the C library can unpack them.
    if cc::Build::new().file("include/packed_relocations.c").cargo_warnings(false).try_expand().is_ok() {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,pack-relative-relocs");
    }
    // Not every linker reads such a script, and the library is only slower to load without it.
    let layout = format!("-T{}/include/client_first.ld", env::var("CARGO_MANIFEST_DIR")?);
    if links_with(&layout, &out)? {
        println!("cargo::rustc-link-arg-cdylib={layout}");
    }
    Ok(())
}

/// Whether this build's linker makes an empty library with `argument`.
fn links_with(argument: &str, out: &Path) -> Result<bool, Box<dyn Error>> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["-", "--crate-type=cdylib", "--target", &env::var("TARGET")?, "-o"]).arg(out.join("probe.so"));
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg={argument}")).stdin(Stdio::null()).output()?.status.success())
}

/// `$SLURM_PREFIX`, else the prefix of the `scontrol` on the path, else one of the usual ones.
fn find_prefix() -> Option<PathBuf> {
    let has_headers = |prefix: &PathBuf| prefix.join("include/slurm/slurm.h").exists();
    if let Some(named) = env::var_os("SLURM_PREFIX").filter(|named| !named.is_empty()) {
        return Path::new(&named).canonicalize().ok().filter(has_headers);
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let commands = env::split_paths(&path).filter_map(|folder| folder.join("scontrol").canonicalize().ok());
    let on_path = commands.filter_map(|scontrol| Some(scontrol.parent()?.parent()?.to_owned()));
    on_path.chain(USUAL_PREFIXES.map(PathBuf::from)).find(has_headers)
}

fn release(header: &Path) -> Option<(u32, u32)> {
    let text = std::fs::read_to_string(header).ok()?;
    let digits = text.lines().find_map(|line| line.strip_prefix("#define SLURM_VERSION_NUMBER 0x"))?;
    let number = u32::from_str_radix(digits.trim(), 16).ok()?;
    Some((number >> 16, (number >> 8) & 0xff))
}
