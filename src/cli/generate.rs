//! `sratio completions` and `sratio man-pages`: made from the command line's own definition.

use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, output};

#[derive(Debug, Args)]
pub struct Completions {
    /// The shell that will load them
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "sratio", &mut script);
        output::print(&String::from_utf8_lossy(&script))
    }
}

#[derive(Debug, Args)]
pub struct ManPages {
    /// The folder to write them into
    folder: PathBuf,
}

impl ManPages {
    pub fn run(self) -> anyhow::Result<()> {
        clap_mangen::generate_to(Cli::command(), &self.folder)
            .with_context(|| format!("cannot write into {}", self.folder.display()))
    }
}
