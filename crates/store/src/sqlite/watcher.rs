//! Tells the store's revision without a query for every call.
//!
//! A revision that was read is trusted for a moment, and whoever changes it waits that moment out before reporting
//! success. So a pause or a revocation holds in every process when its command returns.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reach_core::{StoreError, locked};
use rusqlite::Connection;

use crate::failed;

const TRUSTED_FOR: Duration = Duration::from_millis(5);

pub(super) struct Watcher {
    /// A connection without a thread: reading one row of a WAL database takes microseconds, and waits for no writer.
    connection: Arc<Mutex<Connection>>,
    /// The store's file. A store in memory has none, and its revision is never cached.
    pub(super) file: Option<StoreFile>,
    /// The revision that was last read, and until when it is trusted.
    seen: Mutex<Option<(i64, Instant)>>,
}

/// The file that was opened, which its path may no longer lead to.
#[derive(Clone)]
pub(super) struct StoreFile {
    pub(super) path: PathBuf,
    identity: u64,
}

impl Watcher {
    pub(super) fn new(connection: Arc<Mutex<Connection>>, file: Option<StoreFile>) -> Self {
        Self { connection, file, seen: Mutex::default() }
    }

    pub(super) fn revision(&self) -> Result<i64, StoreError> {
        let now = Instant::now();
        let mut seen = locked(&self.seen);
        if let Some((revision, until)) = *seen
            && now < until
        {
            return Ok(revision);
        }
        let revision = self.look()?;
        if self.file.is_some() {
            *seen = Some((revision, now + TRUSTED_FOR));
        }
        Ok(revision)
    }

    pub(super) fn look(&self) -> Result<i64, StoreError> {
        if let Some(file) = &self.file {
            file.check()?;
        }
        let connection = locked(&self.connection);
        let mut select = connection.prepare_cached("SELECT revision FROM store").map_err(failed)?;
        select.query_row([], |row| row.get(0)).map_err(failed)
    }
}

/// Blocks until no process trusts a revision from before now.
pub(super) fn wait_for_cached_revisions() {
    std::thread::sleep(TRUSTED_FOR);
}

impl StoreFile {
    pub(super) fn at(path: PathBuf) -> Result<Self, StoreError> {
        Ok(Self { identity: identity(&path).map_err(failed)?, path })
    }

    /// Fails if the file has been removed or replaced. SQLite would go on committing to it, and the records would be lost.
    pub(super) fn check(&self) -> Result<(), StoreError> {
        match identity(&self.path) {
            Ok(found) if found == self.identity => Ok(()),
            _ => Err(failed("its file has been removed or replaced; restart the gateway")),
        }
    }
}

#[cfg(unix)]
fn identity(file: &Path) -> std::io::Result<u64> {
    fs::metadata(file).map(|about| std::os::unix::fs::MetadataExt::ino(&about))
}

/// Elsewhere, a file that is open cannot be removed.
#[cfg(not(unix))]
fn identity(file: &Path) -> std::io::Result<u64> {
    fs::metadata(file).map(|_| 0)
}
