//! What a check has to say.

use std::path::PathBuf;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    /// Figures are still right, but something is worth an admin's time.
    Warning,
    /// Figures are missing or wrong, or Slurm is at risk.
    Problem,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub status: Status,
    /// What was found and, unless it is fine, why it matters.
    pub message: String,
    /// Scripts read it under this key.
    #[serde(rename = "mend")]
    pub fix: Option<Fix>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fix {
    /// `text` takes the place of the setting on `line`; without a line, it is added.
    Edit {
        file: PathBuf,
        line: Option<usize>,
        text: String,
    },
    Run(String),
}

/// A check's name, from which its findings are made.
#[derive(Clone, Copy)]
pub struct Check(pub &'static str);

impl Check {
    pub fn ok(self, message: impl ToString) -> Finding {
        self.finding(Status::Ok, message)
    }

    pub fn warning(self, message: impl ToString) -> Finding {
        self.finding(Status::Warning, message)
    }

    pub fn problem(self, message: impl ToString) -> Finding {
        self.finding(Status::Problem, message)
    }

    fn finding(self, status: Status, message: impl ToString) -> Finding {
        Finding { check: self.0, status, message: message.to_string(), fix: None }
    }
}

impl Finding {
    pub fn edit(self, file: impl Into<PathBuf>, line: Option<usize>, text: impl ToString) -> Self {
        Self { fix: Some(Fix::Edit { file: file.into(), line, text: text.to_string() }), ..self }
    }

    pub fn run(self, command: impl ToString) -> Self {
        Self { fix: Some(Fix::Run(command.to_string())), ..self }
    }
}
