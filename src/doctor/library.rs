//! Whether Slurm can load our library in each role: judged from the files, so before any restart.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Context;
use elf::ElfBytes;
use elf::endian::NativeEndian;

use super::finding::{Check, Finding};
use super::{Site, commands};
use crate::config::slurm_conf::matching_files;
use crate::files;
use crate::slurm::libslurm::Libslurm;
use crate::slurm::release::Release;

const LIBRARY: &str = "libslurm_ratio.so";
const LINKS: [&str; 2] = ["job_submit_ratio.so", "acct_gather_energy_ratio.so"];
const MAX_LIBRARY_BYTES: u64 = 256 << 20;
const MAX_PLUGSTACK_BYTES: u64 = 1 << 20;
const MAX_PLUGSTACK_FILES: usize = 1000;

pub fn check(site: &Site) -> Vec<Finding> {
    let folders = plugin_folders(site);
    let find = |name: &str| folders.iter().map(|folder| folder.join(name)).find(|path| path.exists());
    let links: Vec<_> = LINKS.into_iter().filter_map(find).collect();
    let library = links.iter().find_map(|link| link.canonicalize().ok()).unwrap_or_else(installed_library);
    let missing: Vec<_> = LINKS.into_iter().filter(|name| find(name).is_none()).collect();
    vec![roles(&folders, &links, &missing, &library), plugstack(site, &library, find), release(&library), libslurm()]
}

fn roles(folders: &[PathBuf], links: &[PathBuf], missing: &[&str], library: &Path) -> Finding {
    let check = Check("library");
    let Some(folder) = folders.first() else {
        return check.problem("cannot find Slurm's plugins: put its commands on PATH, or set PluginDir in slurm.conf");
    };
    let link = |path: &Path| format!("ln -sf {} {}", library.display(), path.display());
    if !missing.is_empty() {
        let commands: Vec<_> = missing.iter().map(|name| link(&folder.join(name))).collect();
        let names = missing.join(" and ");
        return check
            .problem(format!("PluginDir lacks {names}, and a daemon that is told to load it will not start"))
            .run(commands.join("; "));
    }
    match links.iter().find(|path| !same_file(path, library)) {
        Some(copy) => {
            check.problem(format!("{} is not the same file as {}", copy.display(), library.display())).run(link(copy))
        }
        None => check.ok(library.display()),
    }
}

fn plugstack(site: &Site, library: &Path, find: impl Fn(&str) -> Option<PathBuf>) -> Finding {
    let check = Check("plugstack");
    let top = site.path.with_file_name(site.slurm.get("PlugStackConfig").unwrap_or("plugstack.conf"));
    let wanted = format!("optional {}", library.display());
    let Some((file, line, named)) = plugstack_line(&top) else {
        return check
            .problem("plugstack.conf does not load the library, so no job gets its share, and sbatch has no --ra")
            .edit(top, None, wanted);
    };
    // Joining an absolute path leaves it as it is.
    let finding = match find(&named) {
        Some(path) if same_file(&path, library) => return check.ok(format!("{}, line {line}", file.display())),
        Some(_) => {
            check.problem(format!("{named} is a copy; it must be the same file that the links in PluginDir point to"))
        }
        None => check.problem(format!("{named} does not exist, so no job gets its share")),
    };
    finding.edit(file, Some(line), wanted)
}

/// The file and number of the line that loads us, and the path on it.
fn plugstack_line(top: &Path) -> Option<(PathBuf, usize, String)> {
    let mut unread = vec![top.to_owned()];
    let mut seen = HashSet::new();
    while let Some(file) = unread.pop().filter(|_| seen.len() < MAX_PLUGSTACK_FILES) {
        if !seen.insert(file.clone()) {
            continue;
        }
        let text = files::read_text(&file, MAX_PLUGSTACK_BYTES).unwrap_or_default();
        for (index, line) in text.lines().enumerate() {
            let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
            match (words.next(), words.next()) {
                (Some("include"), Some(pattern)) => unread.extend(matching_files(&file.with_file_name(pattern))),
                (Some("optional" | "required"), Some(path)) if path.ends_with("_ratio.so") => {
                    return Some((file, index + 1, path.to_owned()));
                }
                _ => {}
            }
        }
    }
    None
}

fn release(library: &Path) -> Finding {
    let check = Check("release");
    let installed = match commands::output("sinfo", &["--version"]) {
        Ok(text) => Release::find_in(&text),
        Err(error) => return check.problem(error),
    };
    match (built_for(library), installed) {
        (Err(error), _) => check.problem(format!("cannot read {}: {error:#}", library.display())),
        (_, None) => check.problem("`sinfo --version` names no release"),
        (Ok(built), Some(installed)) if built.has_layouts_of(installed) => check.ok(format!("built for Slurm {built}")),
        (Ok(built), Some(installed)) if built.has_major_of(installed) => check.problem(format!(
            "the library is built for Slurm {built}, and {installed} is installed, whose structures differ: \
             ConsumedEnergy would be unknown, and the service would not start. Rebuild and install slurm-ratio"
        )),
        (Ok(built), Some(installed)) => check.problem(format!(
            "the library is built for Slurm {built}, and {installed} is installed: no daemon will start with it. \
             Rebuild and install slurm-ratio before any restart"
        )),
    }
}

fn libslurm() -> Finding {
    let check = Check("libslurm");
    match Libslurm::check() {
        Ok(()) => check.ok("the service can load it"),
        Err(error) => check.problem(format!("the service cannot run on this host: {error}")),
    }
}

/// The `plugin_version` that Slurm's loader will see. The library loads only into Slurm's own processes.
fn built_for(library: &Path) -> anyhow::Result<Release> {
    let bytes = files::read_limited(library, MAX_LIBRARY_BYTES)?;
    let file = ElfBytes::<NativeEndian>::minimal_parse(&bytes)?;
    let number = || {
        let (symbols, names) = file.dynamic_symbol_table().ok()??;
        let symbol = symbols.iter().find(|symbol| names.get(symbol.st_name as usize).ok() == Some("plugin_version"))?;
        let section = file.section_headers()?.get(symbol.st_shndx.into()).ok()?;
        let (data, _) = file.section_data(&section).ok()?;
        data.get(symbol.st_value.checked_sub(section.sh_addr)? as usize..)?.first_chunk().copied()
    };
    Ok(Release::from_number(u32::from_ne_bytes(number().context("it is not a Slurm plugin")?)))
}

fn same_file(one: &Path, other: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some() && identity(one) == identity(other)
}

/// PluginDir, or else the folder that Slurm was built with, which holds its own libslurmfull.so.
fn plugin_folders(site: &Site) -> Vec<PathBuf> {
    if let Some(listed) = site.slurm.get("PluginDir") {
        return env::split_paths(listed).collect();
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let sinfo = env::split_paths(&path).find_map(|folder| folder.join("sinfo").canonicalize().ok());
    let Some(prefix) = sinfo.as_deref().and_then(|sinfo| sinfo.ancestors().nth(2)) else { return Vec::new() };
    let libraries = ["lib", "lib64", "lib/*-linux-*"].into_iter().flat_map(|lib| matching_files(&prefix.join(lib)));
    let folders = libraries.flat_map(|lib| matching_files(&lib.join("slurm*")));
    folders.filter(|folder| folder.join("libslurmfull.so").exists()).collect()
}

/// Where the library that came with this program lies, in an installation or in a build.
fn installed_library() -> PathBuf {
    let program = env::current_exe().unwrap_or_default();
    let places = ["../lib/slurm-ratio", "../lib", "."].map(|folder| program.with_file_name(folder).join(LIBRARY));
    let found = places.iter().find_map(|place| place.canonicalize().ok());
    found.unwrap_or_else(|| Path::new("/usr/lib/slurm-ratio").join(LIBRARY))
}
