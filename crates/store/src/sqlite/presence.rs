//! Which of the processes that share a store are alive.
//!
//! Each keeps a file of its own locked. The system frees that lock however the process dies, so
//! its calls need not wait for their leases to run out.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use reach_core::text::unguessable;

const FOLDER: &str = "processes";

pub(crate) struct Presence {
    pub(crate) name: String,
    folder: PathBuf,
    _locked: File,
}

impl Presence {
    /// Only one process at a time may do this, or it could clear away a file that is not yet locked.
    pub(crate) fn announce(store_folder: &Path) -> io::Result<Self> {
        let (folder, name) = (store_folder.join(FOLDER), unguessable()[..16].to_owned());
        fs::create_dir_all(&folder)?;
        for file in fs::read_dir(&folder)?.flatten().map(|entry| entry.path()).filter(|file| is_abandoned(file)) {
            _ = fs::remove_file(file);
        }
        let locked = File::create(folder.join(&name))?;
        locked.lock()?;
        Ok(Self { name, folder, _locked: locked })
    }

    /// Whether a process other than `own` has the store in `store_folder` open.
    pub(crate) fn has_others(store_folder: &Path, own: &str) -> bool {
        let mut files = fs::read_dir(store_folder.join(FOLDER)).into_iter().flatten().flatten();
        files.any(|file| file.file_name() != own && !is_abandoned(&file.path()))
    }

    pub(crate) fn is_gone(&self, process: &str) -> bool {
        process != self.name && is_abandoned(&self.folder.join(process))
    }
}

fn is_abandoned(file: &Path) -> bool {
    File::open(file).map_or_else(|error| error.kind() == io::ErrorKind::NotFound, |file| file.try_lock_shared().is_ok())
}
