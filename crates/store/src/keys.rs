//! The store's own keys, and the master key that protects them.
//!
//! The master key seals nothing but those keys, so replacing it is one small commit.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use reach_core::StoreError;
use reach_core::text::unguessable;
use sha2::{Digest, Sha256};

use crate::chain::Chain;
use crate::cipher::{Cipher, random};
use crate::failed;
use crate::files::create_private;

const LABEL: &str = "keys";
const FILE: &str = "master.key";

/// Holds the next master key while it is being put in place.
const NEXT_FILE: &str = "master.key.next";

/// The least length of a master key. It is used without stretching, so it must not be a mere password.
const SHORTEST_MASTER: usize = 32;

pub(crate) struct Keys {
    pub(crate) cipher: Cipher,
    pub(crate) chain: Chain,
    bytes: [[u8; 32]; 2],
}

impl Keys {
    pub(crate) fn generate() -> Result<Self, StoreError> {
        Ok(Self::new([random()?, random()?]))
    }

    /// Opens the `sealed` keys with `given`, or else with the master key in `folder`.
    pub(crate) fn unlock(sealed: &[u8], folder: &Path, given: Option<&str>) -> Result<Self, StoreError> {
        let open = |master: &str| {
            let bytes = master_cipher(master).ok()?.open(LABEL, sealed)?;
            Some(Self::new(bytes.as_chunks().0.try_into().ok()?))
        };
        if let Some(given) = given {
            return open(given)
                .ok_or_else(|| StoreError::Incompatible("REACH_MASTER_KEY is not this store's master key".to_owned()));
        }
        let from_file = |name| open(&fs::read_to_string(folder.join(name)).ok()?);
        if let Some(keys) = from_file(NEXT_FILE) {
            // A rotation was broken off after its commit.
            finish_rotation(folder, None)?;
            return Ok(keys);
        }
        from_file(FILE).ok_or_else(|| {
            StoreError::Incompatible(format!(
                "its master key is not in {FILE}; restore that file, or set REACH_MASTER_KEY"
            ))
        })
    }

    pub(crate) fn sealed(&self, master: &str) -> Result<Vec<u8>, StoreError> {
        master_cipher(master)?.seal(LABEL, self.bytes.as_flattened())
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }

    fn new(bytes: [[u8; 32]; 2]) -> Self {
        let cipher = Cipher::new(bytes[0]);
        Self { chain: Chain::new(bytes[1], cipher.clone()), cipher, bytes }
    }
}

/// The master key for a new store in `folder`: the `given` one, the one that is there, or a new one.
pub(crate) fn first_master(folder: &Path, given: Option<&str>) -> Result<String, StoreError> {
    master_at_hand(folder, given).map_or_else(|| write_master(&folder.join(FILE)), Ok)
}

/// The `given` master key, or else the one in `folder`.
pub(crate) fn master_at_hand(folder: &Path, given: Option<&str>) -> Option<String> {
    given.map(str::to_owned).or_else(|| fs::read_to_string(folder.join(FILE)).ok())
}

/// The master key to rotate to: `next`, or else a new one that waits in `folder`.
pub(crate) fn begin_rotation(folder: &Path, next: Option<&str>) -> Result<String, StoreError> {
    match next {
        Some(next) => Ok(next.to_owned()),
        None => write_master(&folder.join(NEXT_FILE)),
    }
}

/// Once the keys are sealed anew, leaves only the new master key in `folder`, or none.
pub(crate) fn finish_rotation(folder: &Path, next: Option<&str>) -> Result<(), StoreError> {
    match next {
        None => fs::rename(folder.join(NEXT_FILE), folder.join(FILE)).map_err(failed),
        Some(_) if folder.join(FILE).exists() => fs::remove_file(folder.join(FILE)).map_err(failed),
        Some(_) => Ok(()),
    }
}

fn master_cipher(master: &str) -> Result<Cipher, StoreError> {
    let master = master.trim();
    if master.len() < SHORTEST_MASTER {
        let problem = format!("a master key must have {SHORTEST_MASTER} random characters or more");
        return Err(StoreError::Incompatible(problem));
    }
    Ok(Cipher::new(Sha256::digest(master).into()))
}

/// Makes a master key and flushes it to `path`, so that it is on disk before anything is sealed with it.
fn write_master(path: &Path) -> Result<String, StoreError> {
    let master = unguessable();
    let staged = path.with_added_extension("new");
    let mut file = create_private(&staged).map_err(failed)?;
    writeln!(file, "{master}").map_err(failed)?;
    file.sync_all().map_err(failed)?;
    fs::rename(&staged, path).map_err(failed)?;
    if cfg!(unix)
        && let Some(folder) = path.parent()
    {
        File::open(folder).map_err(failed)?.sync_all().map_err(failed)?;
    }
    Ok(master)
}
