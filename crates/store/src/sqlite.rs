//! The [`Store`] trait on SQLite.

mod audit;
mod backup;
mod calls;
mod export;
mod facts;
mod history;
mod insertion;
mod listing;
mod migrations;
mod notes;
mod process_lock;
mod space;
mod spending;
mod staging;
mod tallies;
mod watcher;
mod worker;

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use reach_core::text::unguessable;
use reach_core::{
    AuditLog, AuditQuery, AuditRecord, Call, CallQuery, Calls, Change, Charge, Checkpoint, Claimant, Counts, DUE_FACTS,
    Entry, Erased, Extent, Fact, FactKind, FactPage, Facts, Head, HistoryQuery, Nodes, Note, Notes, Opened, PlanEntry,
    RecordText, Shelf, State, Status, Store, StoreError, TallyKey, TallyQuery, Verification, json,
};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, params};
use serde::de::DeserializeOwned;

pub use self::backup::Restored;
pub(crate) use self::export::Table;
use self::listing::Lister;
use self::process_lock::ProcessLock;
use self::watcher::{StoreFile, Watcher};
use self::worker::{Worker, commit_together, read_each, read_together};
use crate::chain::{Link, Mark};
use crate::files::make_private_folder;
use crate::keys::{self, Keys};
use crate::records::{self, Erasure};
use crate::unreadable::Unreadable;
use crate::{DUE_CALLS, failed};

const FILE: &str = "reach.db";

/// How long to wait for another process's commit before the store counts as stuck.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// A call of up to so many bytes is read or written within some milliseconds.
const SMALL_CALL: u32 = 256 << 10;

/// So many notes are read within a millisecond. Every write waits for the reader, so the searcher reads more.
const FEW_NOTES: u32 = 256;

/// The store of one project folder.
pub struct Sqlite {
    keys: Arc<Keys>,
    writer: Worker,
    /// Large commits go to the writer one at a time, so that a small one waits behind one of them at most.
    large_commit: tokio::sync::Mutex<()>,
    /// The reader and the searcher have connections of their own, so that reads go on while a commit waits,
    /// and calls while the log is searched.
    reader: Worker,
    searcher: Worker,
    watcher: Watcher,
    unreadable: Arc<Unreadable>,
    /// This process's lock file. A store in memory has none.
    process_lock: Option<Arc<ProcessLock>>,
}

impl Sqlite {
    /// Whether `folder` holds a store.
    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    /// Opens the store in `folder`, which is made, private to its owner, if it is not there.
    /// Without a `master_key`, the one in the folder is used.
    pub fn open(folder: &Path, master_key: Option<&str>) -> Result<Self, StoreError> {
        unlocked(folder, master_key, |writer, keys| {
            let another = || connect(folder).map_err(failed);
            let file = StoreFile::at(folder.join(FILE))?;
            let committed_to = file.clone();
            let mut is_capped = false;
            let commit = move |writer: &Connection, jobs| {
                let capped = space::cap_growth(writer, &committed_to.path, &mut is_capped).map_err(failed);
                commit_together(writer, jobs, committed_to.check().and(capped));
            };
            staging::clear_abandoned(folder);
            Ok(Self {
                keys: Arc::new(keys),
                writer: Worker::spawn(writer, commit)?,
                large_commit: Default::default(),
                reader: Worker::spawn(another()?, read_together)?,
                searcher: Worker::spawn(another()?, read_each)?,
                watcher: Watcher::new(Arc::new(Mutex::new(another()?)), Some(file)),
                unreadable: Arc::default(),
                process_lock: Some(Arc::new(ProcessLock::acquire(folder).map_err(failed)?)),
            })
        })
    }

    /// A store without files or threads, which does the same on every run of a simulation.
    pub fn in_memory() -> Result<Self, StoreError> {
        let mut connection = Connection::open_in_memory().map_err(failed)?;
        compile_statements_once(&connection).map_err(failed)?;
        migrations::apply(&mut connection)?;
        let keys = Arc::new(unlock(&connection, Path::new(""), Some(&unguessable()))?);
        let shared = Arc::new(Mutex::new(connection));
        let writer = Worker::Inline(shared.clone(), |writer, jobs| commit_together(writer, jobs, Ok(())));
        let reader = Worker::Inline(shared.clone(), read_each);
        let searcher = Worker::Inline(shared.clone(), read_each);
        let watcher = Watcher::new(shared, None);
        Ok(Self {
            keys,
            writer,
            large_commit: Default::default(),
            reader,
            searcher,
            watcher,
            unreadable: Arc::default(),
            process_lock: None,
        })
    }

    /// Replaces the master key with `next`, or else with a new one in the folder. Running processes go on.
    pub fn rotate_master_key(folder: &Path, master_key: Option<&str>, next: Option<&str>) -> Result<(), StoreError> {
        unlocked(folder, master_key, |connection, keys| {
            let master = keys::begin_rotation(folder, next)?;
            connection.execute("UPDATE store SET keys = ?1", [keys.sealed(&master)?]).map_err(failed)?;
            // The old master key must not open a page that lingers in the log.
            connection.pragma_update(None, "wal_checkpoint", "TRUNCATE").map_err(failed)?;
            keys::finish_rotation(folder, next)
        })
    }

    /// Overwrites the file's free pages and empties its log. Both still hold what has been removed.
    async fn overwrite_what_is_gone(&self) -> Result<(), StoreError> {
        while self.writer.run(space::fill_free_pages).await? {}
        self.writer.run(|connection| connection.execute("DELETE FROM filler", [])).await?;
        let empty_log =
            |connection: &Connection| connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        let is_busy: bool = self.searcher.run(empty_log).await?;
        if is_busy { Err(failed("a long read keeps the store's log from being emptied; try again")) } else { Ok(()) }
    }

    /// Who reads the call `id`. Decoding a large one takes long, and every write waits for the reader.
    async fn worker_to_read(&self, id: &str) -> Result<&Worker, StoreError> {
        let id = id.to_owned();
        let is_large = move |connection: &Connection| {
            let sql = "SELECT 1 FROM calls WHERE id = ?1 AND length(sealed) > ?2";
            connection.prepare_cached(sql)?.exists(params![id, SMALL_CALL])
        };
        Ok(if self.reader.run(is_large).await? { &self.searcher } else { &self.reader })
    }

    fn process(&self) -> String {
        self.process_lock.as_ref().map(|process_lock| process_lock.name.clone()).unwrap_or_default()
    }

    async fn on<T: Send + 'static>(
        &self,
        worker: &Worker,
        work: impl FnOnce(&Connection, &Keys) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let keys = self.keys.clone();
        worker.run(move |connection| work(connection, &keys)).await
    }

    /// Has the writer do `work`, which stores about so many `bytes`.
    async fn commit<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce(&Connection, &Keys) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let _turn = if bytes > SMALL_CALL as usize { Some(self.large_commit.lock().await) } else { None };
        self.on(&self.writer, work).await
    }

    async fn list<T: Send + 'static>(
        &self,
        worker: &Worker,
        work: impl FnOnce(Lister<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let unreadable = self.unreadable.clone();
        self.on(worker, move |connection, keys| work(Lister { connection, keys, unreadable: &unreadable })).await
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn prune(&self, now: Timestamp, audit_from: Option<Timestamp>) -> Result<(), StoreError> {
        // Rows are removed in batches, so that a long backlog never keeps the write lock from a call.
        let batch = move |connection: &Connection, keys: &Keys| {
            let calls =
                "DELETE FROM calls WHERE id IN (SELECT id FROM calls WHERE state = 'ended' AND due_at <= ?1 LIMIT 250)";
            connection.execute("DELETE FROM spending WHERE ends_at <= ?1", [now.as_millisecond()])?;
            connection.execute("DELETE FROM facts WHERE expires_at <= ?1", [now.as_millisecond()])?;
            // An erasure that was killed has left these.
            connection.execute("DELETE FROM filler WHERE made_at < unixepoch() - 3600", [])?;
            let mut removed = connection.execute(calls, [now.as_millisecond()])?;
            removed += notes::remove_expired(connection, now)?;
            if let Some(from) = audit_from {
                tallies::prune(connection, from)?;
                removed += audit::prune(connection, &keys.chain, from)?;
                removed += history::prune(connection)?;
            }
            Ok(removed)
        };
        while self.on(&self.writer, batch).await? > 0 {}
        for surplus in self.searcher.run(notes::surpluses).await?.into_iter().map(Arc::new) {
            let batch = |surplus: Arc<_>| move |connection: &Connection| notes::remove(connection, &surplus);
            while self.writer.run(batch(surplus.clone())).await? > 0 {}
        }
        Ok(())
    }

    async fn shrink(&self, limit: u64) -> Result<Vec<String>, StoreError> {
        let file = self.watcher.file.clone();
        let find = move |connection: &Connection| {
            let room = file.map_or(Ok(u64::MAX), |file| space::room(connection, &file.path))?;
            calls::beyond(connection, limit, room)
        };
        let (plain, others): (Vec<_>, Vec<_>) =
            self.searcher.run(find).await?.into_iter().partition(|(_, is_plain)| *is_plain);
        for batch in plain.chunks(16) {
            let ids = json::compact(&batch.iter().map(|(id, _)| id).collect::<Vec<_>>());
            let sql = "DELETE FROM calls WHERE id IN (SELECT value FROM json_each(?1))";
            self.writer.run(move |connection| connection.prepare_cached(sql)?.execute([ids])).await?;
        }
        Ok(others.into_iter().map(|(id, _)| id).collect())
    }

    async fn erase(&self, user: &str, tenant: Option<&str>, progress: fn(u64)) -> Result<Erased, StoreError> {
        let mut erasure = Erasure::new(user, tenant);
        let mut after = 0;
        loop {
            let user = erasure.user.clone();
            let places = self.searcher.run(move |connection| audit::places_of(connection, &user, after)).await?;
            let Some(last) = places.last() else { break };
            after = *last;
            let batch = move |connection: &Connection, keys: &Keys| {
                for seq in places {
                    audit::amend(connection, &keys.chain, seq, |last, stored| {
                        erasure.remains(&keys.chain, last, stored)
                    })?;
                }
                Ok(erasure)
            };
            erasure = self.on(&self.writer, batch).await?;
            progress(erasure.done.records);
        }
        self.overwrite_what_is_gone().await?;
        Ok(erasure.done)
    }

    async fn encrypt_released_records(&self) -> Result<(), StoreError> {
        let mut has_changed = false;
        loop {
            let next = self.searcher.run(audit::unexamined).await?;
            let Some((last, _)) = next.last().copied() else { break };
            let in_clear: Vec<i64> = next.iter().filter(|(_, is_in_clear)| *is_in_clear).map(|(seq, _)| *seq).collect();
            for places in in_clear.chunks(100).map(<[i64]>::to_vec) {
                let batch = move |connection: &Connection, keys: &Keys| {
                    let encrypt = |seq| {
                        audit::amend(connection, &keys.chain, seq, |last, stored| {
                            records::encrypted(keys, last, stored)
                        })
                    };
                    places.into_iter().map(encrypt).collect::<rusqlite::Result<Vec<bool>>>()
                };
                has_changed |= self.on(&self.writer, batch).await?.contains(&true);
            }
            // The note of how far it has come is a commit, which a few new records are not worth.
            if next.len() < audit::EXAMINED_AT_ONCE {
                break;
            }
            self.writer.run(move |connection| connection.execute("UPDATE store SET encrypted_to = ?1", [last])).await?;
        }
        if has_changed { self.overwrite_what_is_gone().await } else { Ok(()) }
    }

    async fn check(&self) -> Result<(), StoreError> {
        for worker in [&self.writer, &self.reader, &self.searcher] {
            worker.check()?;
        }
        self.watcher.look().map(drop)
    }

    fn unreadable(&self) -> Vec<String> {
        self.unreadable.names()
    }
}

#[async_trait]
impl Calls for Sqlite {
    async fn open(&self, entry: Entry) -> Result<Opened, StoreError> {
        let process = self.process();
        self.commit(entry.size(), move |connection, keys| calls::open(connection, keys, &process, &entry)).await
    }

    async fn advance(&self, entry: Entry) -> Result<bool, StoreError> {
        let process = self.process();
        self.commit(entry.size(), move |connection, keys| calls::advance(connection, keys, &process, &entry)).await
    }

    async fn advance_plan(&self, entry: PlanEntry) -> Result<bool, StoreError> {
        let process = self.process();
        self.commit(entry.change.len(), move |connection, keys| calls::advance_plan(connection, keys, &process, &entry))
            .await
    }

    async fn replace(&self, call: &Call) -> Result<bool, StoreError> {
        let row = (call.id.clone(), call.revision(), self.keys.cipher.seal_call(&call.id, &json::compact(call))?);
        let sql = "UPDATE calls SET sealed = ?3 WHERE id = ?1 AND revision = ?2 AND state = 'ended'";
        Ok(self.writer.run(move |connection| connection.prepare_cached(sql)?.execute(row)).await? > 0)
    }

    async fn append(&self, entries: Vec<Entry>, records: Vec<AuditRecord>) -> Result<(), StoreError> {
        let records: Vec<RecordText> = records.into_iter().map(|mut record| record.to_text()).collect();
        let process = self.process();
        let bytes = entries.iter().map(Entry::size).sum();
        let work = move |connection: &Connection, keys: &Keys| {
            calls::insert(connection, keys, &process, &entries)?;
            audit::append(connection, keys, &records)
        };
        self.commit(bytes, work).await
    }

    async fn charge(&self, charges: Vec<Charge>) -> Result<Option<Charge>, StoreError> {
        self.writer.run(move |connection| spending::charge(connection, &charges)).await
    }

    async fn postpone(&self, state: State, call_ids: Vec<String>, until: Timestamp) -> Result<(), StoreError> {
        let work = move |connection: &Connection| {
            let mut update = connection.prepare_cached("UPDATE calls SET due_at = ?2 WHERE id = ?1 AND state = ?3")?;
            for id in &call_ids {
                update.execute(params![id, until.as_millisecond(), state.as_str()])?;
            }
            Ok(())
        };
        self.writer.run(work).await
    }

    async fn take_turn(
        &self,
        state: State,
        call_id: &str,
        now: Timestamp,
        until: Timestamp,
    ) -> Result<bool, StoreError> {
        let id = call_id.to_owned();
        let sql = "UPDATE calls SET due_at = ?4 WHERE id = ?1 AND state = ?2 AND due_at <= ?3";
        let work = move |connection: &Connection| {
            connection.prepare_cached(sql)?.execute(params![
                id,
                state.as_str(),
                now.as_millisecond(),
                until.as_millisecond()
            ])
        };
        Ok(self.writer.run(work).await? > 0)
    }

    async fn call(&self, id: &str) -> Result<Option<Call>, StoreError> {
        let worker = self.worker_to_read(id).await?;
        let id = id.to_owned();
        self.on(worker, move |connection, keys| Ok(calls::select(connection, keys, "id = ?1", [id])?.pop())).await
    }

    async fn listed_call(&self, id: &str) -> Result<Option<Call>, StoreError> {
        let worker = self.worker_to_read(id).await?;
        let id = id.to_owned();
        self.list(worker, move |lister| Ok(lister.calls("id = ?1", [id], 1)?.pop())).await
    }

    async fn heads(&self, ids: Vec<String>) -> Result<Vec<Head>, StoreError> {
        let condition = "id IN (SELECT value FROM json_each(?1))";
        self.list(&self.reader, move |lister| lister.heads(condition, [json::compact(&ids)], u32::MAX)).await
    }

    async fn calls(&self, query: CallQuery) -> Result<Vec<Head>, StoreError> {
        let of_status = if query.status.is_some() { "status = ?1" } else { "?1 IS NULL" };
        let condition = format!("{of_status} AND id > ?2 ORDER BY id");
        let CallQuery { status, after, limit } = query;
        self.list(&self.searcher, move |lister| {
            lister.heads(&condition, params![status.map(Status::as_str), after], limit)
        })
        .await
    }

    async fn count(&self, state: State) -> Result<u64, StoreError> {
        let count = move |connection: &Connection| {
            connection.query_row("SELECT count(*) FROM calls WHERE state = ?1", [state.as_str()], |row| row.get(0))
        };
        self.reader.run(count).await.map(i64::unsigned_abs)
    }

    async fn overdue(&self, state: State, now: Timestamp) -> Result<Vec<Head>, StoreError> {
        // A running call is also overdue as soon as its process is gone.
        let process_lock = if state == State::Running { self.process_lock.clone() } else { None };
        let work = move |lister: Lister<'_>| {
            let due = params![state.as_str(), now.as_millisecond()];
            let mut found = lister.heads("state = ?1 AND due_at <= ?2 ORDER BY due_at", due, DUE_CALLS)?;
            let Some(process_lock) = process_lock else { return Ok(found) };
            let mut busy =
                lister.connection.prepare_cached("SELECT DISTINCT process FROM calls WHERE state = 'running'")?;
            for process in busy.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()? {
                if process_lock.is_gone(&process) {
                    let orphaned = "state = 'running' AND process = ?1 AND due_at > ?2";
                    found.extend(lister.heads(orphaned, params![process, now.as_millisecond()], u32::MAX)?);
                }
            }
            Ok(found)
        };
        self.list(&self.reader, work).await
    }

    async fn claimant(&self, digest: &str, now: Timestamp) -> Result<Option<Claimant>, StoreError> {
        let digest = digest.to_owned();
        self.on(&self.reader, move |connection, _| calls::claimant(connection, &digest, now)).await
    }

    async fn former_claimant(&self, key: &str) -> Result<Option<Call>, StoreError> {
        let key = key.to_owned();
        let condition = "key = ?1 AND claimed_until = 0 ORDER BY id DESC";
        self.list(&self.reader, move |lister| Ok(lister.calls(condition, [key], 1)?.pop())).await
    }

    async fn writing_to(&self, resource: &str) -> Result<Option<Call>, StoreError> {
        let resource = resource.to_owned();
        let condition = "state IN ('running', 'waiting') AND resource = ?1";
        self.list(&self.reader, move |lister| Ok(lister.calls(condition, [resource], 1)?.pop())).await
    }
}

#[async_trait]
impl AuditLog for Sqlite {
    async fn audit(&self, query: AuditQuery) -> Result<Vec<AuditRecord>, StoreError> {
        self.list(&self.searcher, move |lister| audit::search(lister, &query.as_recorded())).await
    }

    async fn verify(&self, checkpoint: Option<Checkpoint>, progress: fn(u64)) -> Result<Verification, StoreError> {
        self.on(&self.searcher, move |connection, keys| audit::verify(connection, &keys.chain, checkpoint, progress))
            .await
    }

    async fn index(&self, progress: fn(u64)) -> Result<(), StoreError> {
        while let Some(batch) = self.searcher.run(history::next_batch).await? {
            let left = batch.left;
            let is_applied = self.writer.run(move |connection| history::apply(connection, &batch)).await?;
            // The loop does not look for newer records: under load, it would never end.
            if is_applied && left == 0 {
                break;
            }
            progress(left);
        }
        Ok(())
    }

    async fn history(&self, query: HistoryQuery) -> Result<Vec<AuditRecord>, StoreError> {
        self.list(&self.searcher, move |lister| history::search(lister, &query.as_recorded())).await
    }

    async fn tallies(&self, query: TallyQuery) -> Result<Vec<(TallyKey, Counts)>, StoreError> {
        self.searcher.run(move |connection| tallies::select(connection, &query)).await
    }
}

#[async_trait]
impl Facts for Sqlite {
    async fn fact(&self, kind: FactKind, name: &str) -> Result<Option<Fact>, StoreError> {
        let name = name.to_owned();
        self.on(&self.reader, move |connection, keys| facts::get(connection, keys, kind, &name)).await
    }

    async fn facts_under(&self, kind: FactKind, prefix: &str, after: Option<&str>) -> Result<FactPage, StoreError> {
        let prefix = prefix.to_owned();
        let after = after.map(str::to_owned);
        self.on(&self.reader, move |connection, keys| facts::page(connection, keys, kind, &prefix, after.as_deref()))
            .await
    }

    async fn due(&self, kind: FactKind, now: Timestamp) -> Result<Vec<Fact>, StoreError> {
        self.list(&self.reader, move |lister| lister.due_facts(kind, now, DUE_FACTS)).await
    }

    async fn change(&self, change: Change) -> Result<bool, StoreError> {
        let is_watched = change.kind.is_watched() && self.watcher.file.is_some();
        let is_made = self.on(&self.writer, move |connection, keys| facts::change(connection, keys, &change)).await?;
        if is_made && is_watched {
            tokio::task::spawn_blocking(watcher::wait_for_cached_revisions).await.map_err(failed)?;
        }
        Ok(is_made)
    }

    async fn revision(&self) -> Result<i64, StoreError> {
        self.watcher.revision()
    }
}

#[async_trait]
impl Notes for Sqlite {
    async fn remember(&self, notes: Vec<Note>) -> Result<(), StoreError> {
        let bytes = notes.iter().map(Note::size).sum();
        self.commit(bytes, move |connection, keys| notes::insert(connection, keys, &notes)).await
    }

    async fn recall(&self, shelf: &str, keys: Vec<String>, now: Timestamp) -> Result<Vec<Option<String>>, StoreError> {
        let shelf = shelf.to_owned();
        let worker = if keys.len() > FEW_NOTES as usize { &self.searcher } else { &self.reader };
        self.on(worker, move |connection, own| notes::find(connection, own, &shelf, &keys, now)).await
    }

    async fn recall_shelf(&self, shelf: &str, extent: Extent, now: Timestamp) -> Result<Shelf, StoreError> {
        let shelf = shelf.to_owned();
        let worker = if extent.notes > FEW_NOTES { &self.searcher } else { &self.reader };
        self.on(worker, move |connection, keys| notes::latest(connection, keys, &shelf, extent, now)).await
    }

    async fn forget(&self, owner: &str) -> Result<(), StoreError> {
        let owner = self.keys.chain.blind(owner);
        self.writer.run(move |connection| connection.execute("DELETE FROM notes WHERE owner = ?1", [owner])).await?;
        Ok(())
    }

    async fn clear_shelf(&self, shelf: &str) -> Result<(), StoreError> {
        let shelf = self.keys.chain.blind(shelf);
        self.writer.run(move |connection| connection.execute("DELETE FROM notes WHERE shelf = ?1", [shelf])).await?;
        Ok(())
    }
}

#[async_trait]
impl Nodes for Sqlite {
    async fn is_alone_since(&self, moment: Timestamp) -> Result<bool, StoreError> {
        let Some(process_lock) = self.process_lock.clone() else { return Ok(true) };
        tokio::task::spawn_blocking(move || process_lock.is_alone_since(moment)).await.map_err(failed)?.map_err(failed)
    }

    async fn enter(&self) -> Result<(), StoreError> {
        let Some(process_lock) = &self.process_lock else { return Ok(()) };
        process_lock.enter().map_err(failed)
    }

    async fn leave(&self) {
        if let Some(process_lock) = &self.process_lock {
            process_lock.leave();
        }
    }
}

/// Runs `work` on a store that is up to date and unlocked, while no other process is opening it.
fn unlocked<T>(
    folder: &Path,
    master_key: Option<&str>,
    work: impl FnOnce(Connection, Keys) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let open = || {
        make_private_folder(folder).map_err(failed)?;
        // SQLite does not wait for a lock while it switches a new file to WAL, so processes take turns.
        let turn = File::create(folder.join("open.lock")).map_err(failed)?;
        turn.lock().map_err(failed)?;
        let mut connection = connect(folder).map_err(failed)?;
        migrations::apply(&mut connection)?;
        let keys = unlock(&connection, folder, master_key)?;
        work(connection, keys)
    };
    open().map_err(|error| error.within(format!("cannot use the store {}", folder.join(FILE).display())))
}

/// Unlocks the store's keys. A new store gets new ones.
fn unlock(connection: &Connection, folder: &Path, master_key: Option<&str>) -> Result<Keys, StoreError> {
    if let Some(sealed) = sealed_keys(connection).optional().map_err(failed)? {
        return Keys::unlock(&sealed, folder, master_key);
    }
    let master = keys::first_master(folder, master_key)?;
    let keys = Keys::generate()?;
    let sealed = [keys.sealed(&master)?, keys.chain.seal(Mark::Start, 0, &Link::before_first(0))?];
    connection.execute("INSERT INTO store (id, keys, anchor) VALUES (1, ?1, ?2)", sealed).map_err(failed)?;
    Ok(keys)
}

fn sealed_keys(connection: &Connection) -> rusqlite::Result<Vec<u8>> {
    connection.query_row("SELECT keys FROM store", [], |row| row.get(0))
}

/// Lets a fault that is not SQLite's end a piece of its work.
trait Sql<T> {
    fn sql(self) -> rusqlite::Result<T>;
}

impl<T> Sql<T> for Result<T, StoreError> {
    fn sql(self) -> rusqlite::Result<T> {
        self.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> rusqlite::Result<T> {
    crate::cipher::parse(json).sql()
}

fn connect(folder: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(folder.join(FILE))?;
    compile_statements_once(&connection)?;
    connection.busy_timeout(LOCK_WAIT)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    // An intent must outlive a power cut, not only a crash. On macOS that takes `fullfsync` too.
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "fullfsync", true)?;
    // A replaced key or secret must not linger in the free space of its page.
    connection.pragma_update(None, "secure_delete", "FAST")?;
    // What would undo a half-done statement need not go to a file.
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    // A page that many commits change is copied from the log once per checkpoint.
    connection.pragma_update(None, "wal_autocheckpoint", 4000)?;
    // A log that one large commit has stretched gives the room back.
    connection.pragma_update(None, "journal_size_limit", 32 << 20)?;
    Ok(connection)
}

/// Keeps compiled statements, with plans that do not depend on bound values. SQLite would otherwise compile a statement
/// anew at every run if it has a bound `LIMIT`, or a bound value that might fit a partial index.
fn compile_statements_once(connection: &Connection) -> rusqlite::Result<()> {
    connection.set_prepared_statement_cache_capacity(64);
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use rusqlite::StatementStatus;

    use super::*;

    #[test]
    fn a_statement_is_compiled_once_whatever_values_it_is_given() {
        let mut connection = Connection::open_in_memory().unwrap();
        compile_statements_once(&connection).unwrap();
        migrations::apply(&mut connection).unwrap();
        let mut select = connection.prepare_cached("SELECT id FROM calls WHERE state = ?1 LIMIT ?2").unwrap();

        for (state, limit) in [("held", 1), ("ended", 2)] {
            select.exists(params![state, limit]).unwrap();
        }

        assert_eq!(select.get_status(StatementStatus::RePrepare), 0);
    }
}
