//! Keeps a program that has no sandbox out of a few files, and leaves it the rest of the machine.
//!
//! Mounts can cover just those files, so they are preferred. Landlock can only list what is allowed. It serves
//! where a process may not have mounts of its own, as in most containers.

#[cfg(target_os = "linux")]
pub(crate) mod allow_list;
#[cfg(target_os = "linux")]
pub(crate) mod mounts;
#[cfg(target_os = "linux")]
mod route;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use crate::{BoxError, CAN_SUPERVISE, TRY_BARRIER, own_binary};

/// What a program is kept out of. Each path is absolute, and neither it nor a folder or link on its way can be replaced.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Exclusion {
    /// How it is enforced.
    pub barrier: Barrier,
    /// The files and folders that the program can neither read nor change.
    pub hidden: Vec<PathBuf>,
    /// The files that it can only read.
    pub read_only: Vec<PathBuf>,
}

/// A way to enforce an [`Exclusion`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Barrier {
    /// A mount namespace in which the files are covered.
    Mounts,
    /// Landlock, which allows all that lies beside the files. The folders above them can then get no new entries.
    Landlock,
}

impl Barrier {
    /// The best one that works here, if any does.
    pub fn available() -> Option<Self> {
        static FOUND: OnceLock<Option<Barrier>> = OnceLock::new();
        if !CAN_SUPERVISE.load(Ordering::Relaxed) {
            // No program can be started, so nothing is exposed.
            return Some(Self::Mounts);
        }
        if let Some(found) = FOUND.get() {
            return *found;
        }
        match Self::first_that_works() {
            Ok(found) => *FOUND.get_or_init(|| found),
            // A trial that could not be run proves nothing. A program is then held to the best barrier, or not started.
            Err(_) => Some(Self::Mounts),
        }
    }

    /// Each is tried in a process of its own, since some systems grant a namespace and then refuse all use of it.
    fn first_that_works() -> Result<Option<Self>, BoxError> {
        for barrier in [Self::Mounts, Self::Landlock] {
            let mut trial = Command::new(own_binary()?);
            trial.env_clear().args([TRY_BARRIER, &serde_json::to_string(&barrier)?]);
            let status = trial.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
            if status.success() {
                return Ok(Some(barrier));
            }
        }
        Ok(None)
    }
}

/// Puts this process behind the `written` barrier, to see whether that works.
#[cfg(target_os = "linux")]
pub(crate) fn try_barrier(written: &str) -> Result<u8, BoxError> {
    let barrier = serde_json::from_str(written)?;
    let exclusion = Exclusion { barrier, hidden: vec!["/proc".into()], read_only: Vec::new() };
    if barrier == Barrier::Mounts {
        mounts::Covers::set_up(&exclusion)?;
    }
    allow_list::restrict(&exclusion)?;
    Ok(0)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn try_barrier(_: &str) -> Result<u8, BoxError> {
    Err("that needs Linux".into())
}
