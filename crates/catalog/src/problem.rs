//! What is wrong with a project folder, and where.

use std::cell::RefCell;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

/// One fault in one file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Problem {
    /// The file, relative to the project folder.
    pub file: PathBuf,
    /// The line, counted from 1, unless the fault concerns the whole file.
    pub line: Option<u64>,
    /// Whether the project can be served despite it.
    pub severity: Severity,
    /// The cause.
    pub message: String,
}

/// Whether a project can be served despite a problem.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// It cannot.
    Error,
    /// It can.
    Warning,
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(formatter, ":{line}")?;
        }
        formatter.write_str(": ")?;
        self.severity.serialize(&mut *formatter)?;
        write!(formatter, ": {}", self.message)
    }
}

/// A line of a file, for a fault that can be found only later.
#[derive(Debug, Clone)]
pub struct Place {
    file: PathBuf,
    line: u64,
}

impl Place {
    /// The file, relative to the project folder.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// A problem at this line.
    pub fn problem(&self, severity: Severity, message: String) -> Problem {
        Problem { file: self.file.clone(), line: Some(self.line), severity, message }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file.display(), self.line)
    }
}

/// Gathers the problems of one file.
#[derive(Debug)]
pub(crate) struct Report {
    file: PathBuf,
    problems: RefCell<Vec<Problem>>,
}

impl Report {
    pub(crate) fn new(file: &Path) -> Self {
        Self { file: file.to_owned(), problems: RefCell::default() }
    }

    pub(crate) fn place(&self, line: u64) -> Place {
        Place { file: self.file.clone(), line }
    }

    pub(crate) fn add(&self, severity: Severity, line: Option<u64>, message: String) {
        self.problems.borrow_mut().push(Problem { file: self.file.clone(), line, severity, message });
    }

    /// The problems in the order of their lines. One reached through several YAML aliases is told once.
    pub(crate) fn take(&self) -> Vec<Problem> {
        let mut problems = self.problems.take();
        problems.sort();
        problems.dedup();
        problems
    }

    /// The same, without the warnings.
    pub(crate) fn take_errors(&self) -> Vec<Problem> {
        self.take().into_iter().filter(|problem| problem.severity == Severity::Error).collect()
    }
}
