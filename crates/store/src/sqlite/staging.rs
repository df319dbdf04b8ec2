//! Files that are only a step on the way, such as a backup that is being written.
//!
//! Each has a note in the store's folder, which its process keeps locked. If that is killed, the next process to open
//! the store finds the note unlocked, and removes the file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use reach_core::text::unguessable;

const FOLDER: &str = "staged";

/// Removes its file when it is dropped.
pub(super) struct Staged {
    pub(super) path: PathBuf,
    note: PathBuf,
    _locked: File,
}

impl Staged {
    /// Notes that a file is about to be made at `path`.
    pub(super) fn new(store_folder: &Path, path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let folder = store_folder.join(FOLDER);
        fs::create_dir_all(&folder)?;
        let note = folder.join(unguessable());
        let mut locked = File::create(&note)?;
        locked.lock()?;
        locked.write_all(path.to_string_lossy().as_bytes())?;
        Ok(Self { path, note, _locked: locked })
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        remove(&self.path, &self.note);
    }
}

/// Removes the files of processes that were killed. A note that is still empty has only just been made.
pub(super) fn clear_abandoned(store_folder: &Path) {
    for note in fs::read_dir(store_folder.join(FOLDER)).into_iter().flatten().flatten() {
        let note = note.path();
        let is_abandoned = |_: &String| File::open(&note).is_ok_and(|note| note.try_lock_shared().is_ok());
        if let Some(path) = fs::read_to_string(&note).ok().filter(|path| !path.is_empty()).filter(is_abandoned) {
            remove(Path::new(&path), &note);
        }
    }
}

fn remove(path: &Path, note: &Path) {
    for ending in ["", "-journal", "-wal", "-shm"] {
        let mut name = path.as_os_str().to_owned();
        name.push(ending);
        _ = fs::remove_file(name);
    }
    _ = fs::remove_file(note);
}
