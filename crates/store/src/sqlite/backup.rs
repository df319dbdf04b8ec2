//! Backs up and restores a store while other processes use it.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use reach_core::{
    AuditRecord, Clock, Entry, Event, Fact, FactKind, Failure, Message, RecordText, StoreError, SystemClock,
    Verification,
};
use rusqlite::{Connection, TransactionBehavior, params};

use super::listing::Lister;
use super::process_lock::ProcessLock;
use super::staging::{self, Staged};
use super::{FILE, Sqlite, audit, facts, migrations, sealed_keys, unlocked};
use crate::files::{create_private, make_private_folder};
use crate::keys::Keys;
use crate::unreadable::Unreadable;
use crate::{corrupt, failed};

/// Merges a backup into the live store. A call or a budget never goes back: that would let a write be sent again,
/// or money be spent twice.
/// Records that came after the snapshot of the replaced store are added to it first.
const RESTORE: &str = "
    INSERT INTO replaced.audit SELECT * FROM main.audit WHERE seq > (SELECT coalesce(max(seq), 0) FROM replaced.audit);
    DELETE FROM audit; INSERT INTO audit SELECT * FROM backup.audit;
    DELETE FROM history; INSERT INTO history SELECT * FROM backup.history;
    DELETE FROM tallies; INSERT INTO tallies SELECT * FROM backup.tallies;
    DELETE FROM facts WHERE kind NOT IN ('token', 'callback', 'notice', 'reminder', 'press', 'task');
    INSERT OR IGNORE INTO facts SELECT * FROM backup.facts WHERE kind != 'callback';
    INSERT OR REPLACE INTO calls SELECT * FROM backup.calls AS old
        WHERE NOT EXISTS (SELECT 1 FROM main.calls AS live WHERE live.id = old.id AND live.revision >= old.revision);
    INSERT OR IGNORE INTO parties SELECT * FROM backup.parties;
    INSERT OR IGNORE INTO notes SELECT * FROM backup.notes;
    INSERT INTO spending SELECT * FROM backup.spending WHERE true ON CONFLICT DO UPDATE SET spent = max(spent, excluded.spent);
    UPDATE store SET (anchor, indexed_to) = (SELECT anchor, indexed_to FROM backup.store),
        last_version = max(last_version, (SELECT last_version FROM backup.store)), revision = revision + 1, encrypted_to = 0;";

/// What came of a restore.
#[derive(Debug)]
pub struct Restored {
    /// How many audit records the backup has.
    pub records: u64,
    /// Where the store that was there has been put.
    pub replaced: Option<PathBuf>,
    /// Whether that store's calls were kept, so that no write since the backup is forgotten.
    pub kept_calls: bool,
    /// Its keys, if it could be read. What was revoked there must be revoked again.
    pub replaced_keys: Vec<Fact>,
    /// Its erasures, which must be made again likewise.
    pub replaced_erasures: Vec<Fact>,
}

impl Sqlite {
    /// Writes the store in `folder` as of one moment to the new file `to`, and verifies that copy.
    pub fn back_up(
        folder: &Path,
        master_key: Option<&str>,
        to: &Path,
        progress: fn(u64),
    ) -> Result<Verification, StoreError> {
        let (connection, keys) = unlocked(folder, master_key, |connection, keys| Ok((connection, keys)))?;
        if to.exists() {
            return Err(failed(format!("{} exists already", to.display())));
        }
        let staged = Staged::new(folder, &to.with_added_extension("new")).map_err(failed)?;
        snapshot(&connection, &staged.path)?;
        let verified = audit::verify(&Connection::open(&staged.path).map_err(failed)?, &keys.chain, None, progress)
            .map_err(failed)?;
        fs::rename(&staged.path, to).map_err(failed)?;
        Ok(verified)
    }

    /// Takes the store in `folder` back to the backup `from`, unless its chain is broken. What was there is kept beside it.
    pub fn restore(
        folder: &Path,
        master_key: Option<&str>,
        from: &Path,
        progress: fn(u64),
    ) -> Result<Restored, StoreError> {
        make_private_folder(folder).map_err(failed)?;
        let now = SystemClock.now();
        staging::clear_abandoned(folder);
        let staged =
            Staged::new(folder, &folder.join(format!("restoring-{}.db", std::process::id()))).map_err(failed)?;
        let unusable = |error: StoreError| failed(format!("{} cannot be restored: {error}", from.display()));
        let (keys, records) = stage(from, &staged.path, folder, master_key, progress).map_err(unusable)?;
        let replaced =
            Self::exists(folder).then(|| folder.join(format!("replaced-{}.db", now.strftime("%Y%m%d-%H%M%S%.3f"))));
        let record = AuditRecord::change(format!("store restored from a backup of {records} records"), now).to_text();
        if let Some(replaced) = &replaced
            && let Some(mut live) = save_live_store(folder, master_key, &keys, replaced)
        {
            let replaced_keys = facts::all(&live, &keys, FactKind::Key).map_err(failed)?;
            let replaced_erasures = facts::all(&live, &keys, FactKind::Erasure).map_err(failed)?;
            merge(&mut live, &staged.path, replaced, &keys, &record).map_err(failed)?;
            super::watcher::wait_for_cached_revisions();
            return Ok(Restored {
                records,
                replaced: Some(replaced.clone()),
                kept_calls: true,
                replaced_keys,
                replaced_erasures,
            });
        }
        if ProcessLock::has_others(folder, "") {
            return Err(failed(
                "the store in use is another one than the backup's, or is damaged; stop the gateway first",
            ));
        }
        let backup = Connection::open(&staged.path).map_err(failed)?;
        audit::append(&backup, &keys, &[&record]).map_err(failed)?;
        drop(backup);
        replace_files(folder, &staged.path, replaced.as_deref()).map_err(failed)?;
        Ok(Restored { records, replaced, kept_calls: false, replaced_keys: Vec::new(), replaced_erasures: Vec::new() })
    }
}

/// Opens the store in `folder`, and saves a snapshot of it as `to`. Gives nothing if that store is damaged, or has
/// other `keys` than the backup, since the two cannot be merged then.
fn save_live_store(folder: &Path, master_key: Option<&str>, keys: &Keys, to: &Path) -> Option<Connection> {
    let (connection, own_keys) = unlocked(folder, master_key, |connection, keys| Ok((connection, keys))).ok()?;
    if !own_keys.is_same(keys) {
        return None;
    }
    let staged = Staged::new(folder, &to.with_added_extension("new")).ok()?;
    snapshot(&connection, &staged.path).ok()?;
    fs::rename(&staged.path, to).ok()?;
    Some(connection)
}

fn merge(
    live: &mut Connection,
    backup: &Path,
    replaced: &Path,
    keys: &Keys,
    record: &RecordText,
) -> rusqlite::Result<()> {
    live.execute("ATTACH ?1 AS backup", [backup.to_string_lossy()])?;
    live.execute("ATTACH ?1 AS replaced", [replaced.to_string_lossy()])?;
    let transaction = live.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute_batch(RESTORE)?;
    audit::append(&transaction, keys, &[record])?;
    transaction.commit()
}

/// Makes a working copy of the backup in today's format, and gives its keys and its number of records.
fn stage(
    from: &Path,
    staged: &Path,
    folder: &Path,
    master_key: Option<&str>,
    progress: fn(u64),
) -> Result<(Keys, u64), StoreError> {
    let mut copy = create_private(staged).map_err(failed)?;
    std::io::copy(&mut fs::File::open(from).map_err(failed)?, &mut copy).map_err(failed)?;
    copy.sync_all().map_err(failed)?;
    let mut backup = Connection::open(staged).map_err(failed)?;
    let sealed = sealed_keys(&backup).map_err(|error| failed(format!("it is no backup of a store ({error})")))?;
    let keys = Keys::unlock(&sealed, folder, master_key)?;
    migrations::apply(&mut backup)?;
    // Sessions, tickets, notices and grants may have been ended, used, sent or revoked since the backup.
    backup.execute("DELETE FROM facts WHERE kind IN ('session', 'ticket', 'notice', 'grant')", []).map_err(failed)?;
    let state: String = backup.pragma_query_value(None, "quick_check", |row| row.get(0)).map_err(failed)?;
    let verification = audit::verify(&backup, &keys.chain, None, progress).map_err(failed)?;
    if state != "ok" {
        return Err(corrupt(format!("it is damaged: {state}")));
    }
    if let Some(fault) = verification.fault {
        return Err(corrupt(format!("its audit log is not as it was written: {fault}")));
    }
    doubt_open_writes(&backup, &keys)?;
    Ok((keys, verification.records))
}

/// Puts the backup's held, queued and running writes in doubt. They may have been sent since, so they must not go on.
fn doubt_open_writes(backup: &Connection, keys: &Keys) -> Result<(), StoreError> {
    let lister = Lister { connection: backup, keys, unreadable: &Unreadable::default() };
    let open = lister.heads("state IN ('held', 'running', 'waiting')", [], u32::MAX).map_err(failed)?;
    let now = SystemClock.now();
    for head in open {
        let call = lister.calls("id = ?1", [head.id], 1).map_err(failed)?.pop();
        let Some(mut call) = call.filter(|call| call.write || call.plan.is_some()) else { continue };
        let doubt = Failure::in_doubt(Message::RestoredFromBackup, false);
        call.apply(Event::Restore(doubt), now).map_err(corrupt)?;
        let entry = Entry::new(&call, now, Timestamp::MAX);
        let row = params![
            call.id,
            entry.state.as_str(),
            entry.revision,
            entry.status.as_str(),
            entry.due_at.as_millisecond(),
            keys.cipher.seal_call(&call.id, &entry.call)?
        ];
        let sql = "UPDATE calls SET (state, revision, status, due_at, sealed) = (?2, ?3, ?4, ?5, ?6) WHERE id = ?1";
        backup.execute(sql, row).map_err(failed)?;
    }
    Ok(())
}

fn replace_files(folder: &Path, staged: &Path, replaced: Option<&Path>) -> std::io::Result<()> {
    for ending in ["", "-wal", "-shm"] {
        let old = folder.join(format!("{FILE}{ending}"));
        if !old.exists() {
            continue;
        }
        match replaced {
            Some(replaced) => fs::rename(old, format!("{}{ending}", replaced.display()))?,
            None => fs::remove_file(old)?,
        }
    }
    fs::rename(staged, folder.join(FILE))
}

fn snapshot(connection: &Connection, to: &Path) -> Result<(), StoreError> {
    let unwritten = |error: &dyn std::fmt::Display| failed(format!("cannot write {}: {error}", to.display()));
    let file = create_private(to).map_err(|error| unwritten(&error))?;
    connection.execute("VACUUM INTO ?1", [to.to_string_lossy()]).map_err(|error| unwritten(&error))?;
    file.sync_all().map_err(|error| unwritten(&error))
}
