//! The manual says nothing that the program would refuse.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Parser;
use clap::error::ErrorKind;
use slurm_ratio::cli::Cli;
use slurm_ratio::config::Config;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = paths.chain([root().join("README.md")]).filter(|path| path.extension().unwrap_or_default() == "md");
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

fn load(text: &str) -> Result<Config, String> {
    Config::parse(text, Path::new("ratio.toml")).map_err(|error| error.to_string())
}

/// Each section's header, with the key and default cells of its rows.
fn reference() -> Vec<(String, Vec<(String, String)>)> {
    let page = fs::read_to_string(root().join("docs/configuration.md")).unwrap();
    let section = |text: &str| {
        let rows = text.lines().filter(|line| line.starts_with("| `")).map(|line| {
            let cells: Vec<_> = line.split('|').map(str::trim).collect();
            (cells[1].to_owned(), cells[2].to_owned())
        });
        (text.lines().next().unwrap().to_owned(), rows.collect())
    };
    page.split("\n## ").skip(1).map(section).collect()
}

#[test]
fn every_example_of_settings_loads() {
    let example = Config::load(&root().join("slurm-conf/ratio.toml")).unwrap();
    assert_eq!(example.node("gpu07").sensors.redfish.url.as_deref(), Some("https://gpu07-bmc"));
    for (path, page) in pages() {
        for block in blocks(&page, "toml") {
            assert_eq!(load(block).err(), None, "{}", path.display());
        }
    }
}

#[test]
fn the_reference_lists_exactly_the_keys_that_are_read() {
    let reference = reference();
    let names_below = |header: &str| -> Vec<String> {
        let headers = reference.iter().map(|(other, _)| other.trim_matches(['[', ']']));
        let prefix = if header.is_empty() { String::new() } else { format!("{}.", header.trim_matches(['[', ']'])) };
        headers.filter_map(|other| Some(other.strip_prefix(&prefix)?.split('.').next()?.to_owned())).collect()
    };
    for (header, rows) in reference.iter().chain([&Default::default()]) {
        let refusal = load(&format!("{header}\nunheard-of = 1")).unwrap_err();
        let read: BTreeSet<_> = quoted(refusal.split_once("expected").unwrap().1).map(String::from).collect();
        let listed = rows.iter().flat_map(|(keys, _)| quoted(keys)).map(String::from).chain(names_below(header));
        assert_eq!(listed.collect::<BTreeSet<_>>(), read, "{header}");
    }
}

#[test]
fn the_reference_gives_the_real_defaults() {
    let settings = |text: &str| {
        let all = format!("{:?}", load(text).unwrap());
        all.split_once("document:").unwrap().0.to_owned()
    };
    let mut checked = 0;
    for (header, rows) in reference().iter().filter(|(header, _)| !header.starts_with("[[")) {
        for (key, default) in rows.iter().filter(|(_, default)| default.starts_with('`')) {
            let line = format!("{key} = {default}").replace('`', "");
            assert_eq!(settings(&format!("{header}\n{line}")), settings(header), "{header} {line}");
            checked += 1;
        }
    }
    assert!(checked > 20);
}

#[test]
fn every_sratio_command_is_understood() {
    let mut checked = 0;
    for (path, page) in pages() {
        let page = page.replace("\\\n", " ");
        let typed = blocks(&page, "console").flat_map(str::lines).filter_map(|line| line.strip_prefix("$ "));
        for line in blocks(&page, "sh").flat_map(str::lines).chain(typed) {
            let words = shlex::split(line).unwrap_or_default();
            let words = words.iter().skip_while(|word| *word != "sratio");
            let words: Vec<_> = words.take_while(|word| !word.starts_with(['|', '>', '&', ';'])).collect();
            if !words.is_empty() {
                let refusal = Cli::try_parse_from(words).err().filter(|error| error.kind() != ErrorKind::DisplayHelp);
                assert_eq!(refusal.map(|error| error.to_string()), None, "{}: {line}", path.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 5);
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches(['#', ' ']).chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            let found = target.exists() && (wanted.is_empty() || fs::read_to_string(&target).is_ok_and(has_heading));
            assert!(found, "{}: {link}", path.display());
        }
    }
}
