//! What both stores make of a session's notes.

use std::collections::BTreeMap;

use reach_core::{Note, StoreError};

use crate::corrupt;
use crate::keys::Keys;

/// The shelves that have more notes than `$1`, of those that are not binding.
pub(crate) const CROWDED: &str = "SELECT shelf FROM notes WHERE NOT is_binding GROUP BY shelf HAVING count(*) > $1";

/// A note as it is stored.
pub(crate) struct NoteRow {
    pub(crate) shelf: Vec<u8>,
    pub(crate) key: Vec<u8>,
    pub(crate) owner: Vec<u8>,
    pub(crate) revision: i64,
    pub(crate) until: i64,
    pub(crate) is_binding: bool,
    pub(crate) sealed: Vec<u8>,
}

/// One row for each shelf and key, in their order. So two commits that share rows lock them in the same order.
pub(crate) fn rows<'a>(keys: &Keys, notes: impl IntoIterator<Item = &'a Note>) -> Result<Vec<NoteRow>, StoreError> {
    let mut rows = BTreeMap::<_, NoteRow>::new();
    for note in notes {
        let row = row(keys, note)?;
        let place = (row.shelf.clone(), row.key.clone());
        if rows.get(&place).is_none_or(|earlier| earlier.revision < row.revision) {
            rows.insert(place, row);
        }
    }
    Ok(rows.into_values().collect())
}

/// The digest of `key`. It differs from shelf to shelf, so that nobody sees that two sessions met the same value.
pub(crate) fn blind_key(keys: &Keys, shelf: &str, key: &str) -> Vec<u8> {
    keys.chain.blind(&format!("{shelf} {key}"))
}

/// The text of the note that is stored under the digest `key`.
pub(crate) fn open(keys: &Keys, key: &[u8], sealed: &[u8]) -> Result<String, StoreError> {
    let text = keys.cipher.open(&label(key), sealed).and_then(|plain| String::from_utf8(plain).ok());
    text.ok_or_else(|| corrupt("a stored note of this session was changed by something else"))
}

fn row(keys: &Keys, note: &Note) -> Result<NoteRow, StoreError> {
    let key = blind_key(keys, &note.shelf, &note.key);
    Ok(NoteRow {
        shelf: keys.chain.blind(&note.shelf),
        owner: keys.chain.blind(&note.owner),
        revision: note.revision.into(),
        until: note.until.as_millisecond(),
        is_binding: note.is_binding,
        sealed: keys.cipher.seal(&label(&key), note.text.as_bytes())?,
        key,
    })
}

fn label(key: &[u8]) -> String {
    format!("note {}", hex::encode(key))
}
