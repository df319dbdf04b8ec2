//! The store's own keys, and the master key that protects them.
//!
//! The master key seals nothing but those keys, so replacing it is one small commit.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::Path;

use reach_core::StoreError;
use reach_core::text::unguessable;
use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};

use crate::chain::{self, Chain};
use crate::cipher::{Cipher, random};
use crate::worker::failed;

const LABEL: &str = "keys";
const FILE: &str = "master.key";

/// Holds the next master key while it is being put in place.
const NEXT_FILE: &str = "master.key.next";

/// A master key is used as it is, without stretching, so it must not be a mere password.
const SHORTEST_MASTER: usize = 32;

pub(crate) struct Keys {
    pub(crate) cipher: Cipher,
    pub(crate) chain: Chain,
    bytes: [[u8; 32]; 2],
}

impl Keys {
    /// Unlocks the keys with `given` or else the master key in `folder`. A new store gets new ones.
    pub(crate) fn unlock(connection: &Connection, folder: &Path, given: Option<&str>) -> Result<Self, StoreError> {
        let sealed: Option<Vec<u8>> =
            connection.query_row("SELECT keys FROM store", [], |row| row.get(0)).optional().map_err(failed)?;
        let Some(sealed) = sealed else { return Self::create(connection, folder, given) };
        let open = |master: &str| {
            let bytes = master_cipher(master).ok()?.open(LABEL, &sealed)?;
            Some(Self::new(bytes.as_chunks().0.try_into().ok()?))
        };
        if let Some(given) = given {
            return open(given).ok_or_else(|| failed("REACH_MASTER_KEY is not this store's master key"));
        }
        let from_file = |name| open(&fs::read_to_string(folder.join(name)).ok()?);
        if let Some(keys) = from_file(NEXT_FILE) {
            return fs::rename(folder.join(NEXT_FILE), folder.join(FILE)).map(|()| keys).map_err(failed);
        }
        from_file(FILE).ok_or_else(|| {
            failed(format!("its master key is not in {FILE}; restore that file, or set REACH_MASTER_KEY"))
        })
    }

    /// Seals the keys with `next`, or else with a new master key in `folder`.
    pub(crate) fn rotate(&self, connection: &Connection, folder: &Path, next: Option<&str>) -> Result<(), StoreError> {
        let master = next.map_or_else(|| write_master(&folder.join(NEXT_FILE)), |next| Ok(next.to_owned()))?;
        connection.execute("UPDATE store SET keys = ?1", [self.sealed(&master)?]).map_err(failed)?;
        // The old master key must not open a page that lingers in the log.
        connection.pragma_update(None, "wal_checkpoint", "TRUNCATE").map_err(failed)?;
        match next {
            None => fs::rename(folder.join(NEXT_FILE), folder.join(FILE)).map_err(failed),
            Some(_) if folder.join(FILE).exists() => fs::remove_file(folder.join(FILE)).map_err(failed),
            Some(_) => Ok(()),
        }
    }

    fn new(bytes: [[u8; 32]; 2]) -> Self {
        let cipher = Cipher::new(bytes[0]);
        Self { chain: Chain::new(bytes[1], cipher.clone()), cipher, bytes }
    }

    fn create(connection: &Connection, folder: &Path, given: Option<&str>) -> Result<Self, StoreError> {
        let master = match given.map(str::to_owned).or_else(|| fs::read_to_string(folder.join(FILE)).ok()) {
            Some(master) => master,
            None => write_master(&folder.join(FILE))?,
        };
        let keys = Self::new([random().map_err(failed)?, random().map_err(failed)?]);
        let anchor = keys.chain.seal_anchor(&chain::Link::default()).map_err(failed)?;
        connection
            .execute("INSERT INTO store (id, keys, anchor) VALUES (1, ?1, ?2)", params![keys.sealed(&master)?, anchor])
            .map_err(failed)?;
        Ok(keys)
    }

    fn sealed(&self, master: &str) -> Result<Vec<u8>, StoreError> {
        master_cipher(master)?.seal(LABEL, self.bytes.as_flattened()).map_err(failed)
    }
}

fn master_cipher(master: &str) -> Result<Cipher, StoreError> {
    match master.trim() {
        short if short.len() < SHORTEST_MASTER => {
            Err(failed(format!("a master key must have {SHORTEST_MASTER} random characters or more")))
        }
        master => Ok(Cipher::new(Sha256::digest(master).into())),
    }
}

/// The key is on disk before anything is sealed with it.
fn write_master(path: &Path) -> Result<String, StoreError> {
    let (master, staged, mut options) = (unguessable(), path.with_added_extension("new"), OpenOptions::new());
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create(true).truncate(true).open(&staged).map_err(failed)?;
    writeln!(file, "{master}")
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&staged, path))
        .map_err(failed)?;
    if cfg!(unix) {
        path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all()).map_err(failed)?;
    }
    Ok(master)
}
