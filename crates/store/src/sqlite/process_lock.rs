//! Which of the processes that share a store are alive.
//!
//! Each keeps a file of its own locked. The system frees that lock however the process dies, so
//! its calls need not wait for their leases to run out. The file is empty unless its process may
//! have answered calls that it has not recorded.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use reach_core::text::unguessable;
use reach_core::{Clock, SystemClock};

const FOLDER: &str = "processes";

/// Holds the moment at which a process was last found to have died with calls that it may not have recorded.
const CRASH_FILE: &str = "crashed-at";

/// This process's locked file, through which it also looks at those of the others.
pub(crate) struct ProcessLock {
    pub(crate) name: String,
    folder: PathBuf,
    crash_file: PathBuf,
    locked: File,
}

impl ProcessLock {
    /// Clears away the files of dead processes, and locks a new one for this process.
    /// Only one process at a time may do this, or it could clear away a file that is not yet locked.
    pub(crate) fn acquire(store_folder: &Path) -> io::Result<Self> {
        let folder = store_folder.join(FOLDER);
        let name = unguessable()[..16].to_owned();
        let crash_file = store_folder.join(CRASH_FILE);
        fs::create_dir_all(&folder)?;
        for entry in fs::read_dir(&folder)?.flatten() {
            let file = entry.path();
            if is_abandoned(&file) {
                _ = clear_away(&file, &crash_file);
            }
        }
        let locked = File::create(folder.join(&name))?;
        locked.lock()?;
        Ok(Self { name, folder, crash_file, locked })
    }

    /// Marks this process as one that answers calls. The mark takes no room, and outlives a power cut.
    pub(crate) fn enter(&self) -> io::Result<()> {
        self.locked.set_len(1)?;
        self.locked.sync_all()
    }

    /// Takes the mark off. If that fails, this process counts as crashed, which is the safe side.
    pub(crate) fn leave(&self) {
        _ = self.locked.set_len(0);
    }

    /// Whether no other process has had unrecorded calls since `moment`.
    pub(crate) fn is_alone_since(&self, moment: Timestamp) -> io::Result<bool> {
        for entry in fs::read_dir(&self.folder)? {
            let file = entry?.path();
            if file.ends_with(&self.name) || !has_entered(&file) {
                continue;
            }
            if !is_abandoned(&file) {
                return Ok(false);
            }
            clear_away(&file, &self.crash_file)?;
        }
        match fs::read_to_string(&self.crash_file) {
            Ok(text) => Ok(text.parse().is_ok_and(|crashed_at: Timestamp| crashed_at < moment)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Whether a process other than `own` has the store in `store_folder` open.
    pub(crate) fn has_others(store_folder: &Path, own: &str) -> bool {
        let Ok(files) = fs::read_dir(store_folder.join(FOLDER)) else { return false };
        files.flatten().any(|file| file.file_name() != own && !is_abandoned(&file.path()))
    }

    pub(crate) fn is_gone(&self, process: &str) -> bool {
        process != self.name && is_abandoned(&self.folder.join(process))
    }
}

fn is_abandoned(file: &Path) -> bool {
    match File::open(file) {
        Ok(file) => file.try_lock_shared().is_ok(),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

fn has_entered(file: &Path) -> bool {
    fs::metadata(file).is_ok_and(|file| file.len() > 0)
}

/// Removes the file of a process that is gone, after noting its crash if it had not left.
fn clear_away(file: &Path, crash_file: &Path) -> io::Result<()> {
    if has_entered(file) {
        fs::write(crash_file, SystemClock.now().to_string())?;
    }
    fs::remove_file(file)
}
