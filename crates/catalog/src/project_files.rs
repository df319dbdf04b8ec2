//! The files that a project is made of, from which the programs that it starts are kept away.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::Catalog;

/// Every file and folder that the settings have been read from, by what is in it. Some may not exist.
#[derive(Debug, Clone, Default)]
pub struct ProjectFiles {
    /// The settings file and the state folder.
    pub private: BTreeSet<PathBuf>,
    /// The files that secrets are read from, and those that sinks write content to.
    pub secrets: BTreeSet<PathBuf>,
    /// The folder of receptors, the files in it, and the documents that they name.
    pub receptors: BTreeSet<PathBuf>,
    /// The certificates, which are public, but decide who is trusted.
    pub certificates: BTreeSet<PathBuf>,
}

impl ProjectFiles {
    /// Those that are known before the settings file `config` has been read.
    pub(crate) fn of(config: &Path) -> Self {
        Self {
            private: [config.to_owned(), Catalog::state_of(config)].into(),
            receptors: [Catalog::receptors_of(config)].into(),
            ..Self::default()
        }
    }

    /// Adds all of `other`.
    pub fn merge(&mut self, other: Self) {
        self.private.extend(other.private);
        self.secrets.extend(other.secrets);
        self.receptors.extend(other.receptors);
        self.certificates.extend(other.certificates);
    }
}
