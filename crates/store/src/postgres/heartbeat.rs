//! One round trip, four times a second: it shows that this process lives, and brings back the database's
//! time, the store's revision and the number of nodes. So a read needs no round trip of its own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock, Weak};
use std::time::Duration;

use deadpool_postgres::ClientWrapper;
use jiff::Timestamp;
use reach_core::{Clock, StoreError, later};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::database::{Database, DatabaseError};
use crate::cipher::random;
use crate::failed;

const EVERY: Duration = Duration::from_millis(250);

/// A revision that is older than this is asked for again before it is used.
const FRESH: Duration = Duration::from_millis(900);

const ANSWER_TIME: Duration = Duration::from_secs(3);

/// The slowest round trip by which the clock is corrected. A slower one says too little about the time.
const QUICK: Duration = Duration::from_millis(50);

/// A node that has not been seen for this many milliseconds no longer has a share.
const NODE_LIFE: i64 = 3000;

/// A process that has died without leaving stays in the table for this many milliseconds.
pub(super) const REMEMBERED_MS: i64 = 24 * 3600 * 1000;

/// A process may have answered calls for this many milliseconds after it was last seen.
const UNSEEN_MS: i64 = 1000;

/// Whether no other process has been alive since a moment. A restart of the database empties the table, so nothing
/// is known of the time before it.
const IS_ALONE: &str =
    "SELECT $2::bigint > greatest(now_ms() - $3, extract(epoch FROM pg_postmaster_start_time()) * 1000)
    AND NOT EXISTS (SELECT FROM processes WHERE CASE WHEN process = $1 THEN false
        WHEN seen_at + $4 >= $2 THEN true ELSE NOT pg_try_advisory_xact_lock(process) END)";

/// Notes that this process lives, if it answers calls, and reads the time, the revision and the number of other nodes.
const BEAT: &str = "WITH seen AS (
        INSERT INTO processes SELECT $1, $2, now_ms() WHERE $4 ON CONFLICT (process) DO UPDATE SET (is_node, seen_at) = ($2, excluded.seen_at))
    SELECT now_ms(), revision, (SELECT count(*) FROM processes WHERE is_node AND process <> $1 AND seen_at > now_ms() - $3) FROM store";

pub(super) struct Heartbeat {
    pub(super) process: i64,
    database: Arc<Database>,
    is_node: AtomicBool,
    has_entered: AtomicBool,
    /// The connection that holds this process's advisory lock, which the server frees however the process dies.
    connection: Mutex<Option<ClientWrapper>>,
    known: RwLock<Known>,
}

#[derive(Clone, Copy)]
struct Known {
    asked_at: Instant,
    revision: i64,
    other_nodes: u32,
    /// What the database's clock showed at some instant.
    time: Option<(Timestamp, Instant)>,
}

impl Heartbeat {
    pub(super) async fn start(database: Arc<Database>) -> Result<Arc<Self>, StoreError> {
        let known = RwLock::new(Known { asked_at: Instant::now(), revision: 0, other_nodes: 0, time: None });
        let heartbeat = Arc::new(Self {
            process: i64::from_be_bytes(random()?),
            database,
            is_node: false.into(),
            has_entered: false.into(),
            connection: Mutex::default(),
            known,
        });
        heartbeat.beat(&mut *heartbeat.connection.lock().await).await?;
        tokio::spawn(keep_beating(Arc::downgrade(&heartbeat)));
        Ok(heartbeat)
    }

    pub(super) async fn enter(&self) -> Result<(), StoreError> {
        self.has_entered.store(true, Ordering::Relaxed);
        self.beat(&mut *self.connection.lock().await).await
    }

    /// Removes this process's row. If that fails, the process counts as crashed, which is the safe side.
    pub(super) async fn leave(&self) {
        // The lock is held so that no beat that is under way puts the row back.
        let _connection = self.connection.lock().await;
        self.has_entered.store(false, Ordering::Relaxed);
        _ = self.database.query("DELETE FROM processes WHERE process = $1", &[&self.process]).await;
    }

    /// Whether no other process has been in the table, alive, since `moment`.
    pub(super) async fn is_alone_since(&self, moment: Timestamp) -> Result<bool, StoreError> {
        let rows = self
            .database
            .query(IS_ALONE, &[&self.process, &moment.as_millisecond(), &REMEMBERED_MS, &UNSEEN_MS])
            .await?;
        Ok(rows.first().is_some_and(|row| row.get(0)))
    }

    pub(super) fn join(&self) {
        self.is_node.store(true, Ordering::Relaxed);
    }

    pub(super) fn nodes(&self) -> u32 {
        self.known().other_nodes + 1
    }

    /// The store's revision. A stale one is first given time to be renewed, since the process may be waking from a freeze.
    pub(super) async fn revision(&self) -> i64 {
        let is_stale = || self.known().asked_at.elapsed() > FRESH && self.database.check().is_ok();
        let deadline = Instant::now() + FRESH;
        while is_stale() && Instant::now() < deadline {
            sleep(EVERY / 25).await;
        }
        self.known().revision
    }

    /// Beats once, and reports whether the server is up. A closed connection says nothing of that, so it gets a second try.
    pub(super) async fn refresh(&self) {
        let mut connection = self.connection.lock().await;
        let was_connected = connection.is_some();
        let beaten = match self.beat(&mut connection).await {
            Err(_) if was_connected => self.beat(&mut connection).await,
            beaten => beaten,
        };
        self.database.report(beaten.err());
    }

    async fn beat(&self, slot: &mut Option<ClientWrapper>) -> Result<(), StoreError> {
        let beating = async {
            let connection = match slot.take() {
                Some(connection) => connection,
                None => {
                    let connection = self.database.connect().await?;
                    // A session that was lost may hold the lock still; a shared one is granted beside it.
                    connection.execute("SELECT pg_advisory_lock_shared($1)", &[&self.process]).await?;
                    connection
                }
            };
            let statement = connection.prepare_cached(BEAT).await?;
            let is_node = self.is_node.load(Ordering::Relaxed);
            let has_entered = self.has_entered.load(Ordering::Relaxed);
            let asked_at = Instant::now();
            let row = connection.query_one(&statement, &[&self.process, &is_node, &NODE_LIFE, &has_entered]).await?;
            let database_time = Timestamp::from_millisecond(row.get(0)).map_err(failed)?;
            self.learn(asked_at, database_time, row.get(1), row.get(2));
            Ok::<_, DatabaseError>(connection)
        };
        let connection = timeout(ANSWER_TIME, beating).await.map_err(|_| failed("it does not answer"))??;
        *slot = Some(connection);
        Ok(())
    }

    fn learn(&self, asked_at: Instant, told: Timestamp, revision: i64, other_nodes: i64) {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        let took = asked_at.elapsed();
        // The clock is set only if the answer disproves it, so that it does not jump back and forth.
        let is_wrong = |(then, instant): (Timestamp, Instant)| {
            let believed = later(then, (asked_at + took / 2).saturating_duration_since(instant));
            took < QUICK && believed.duration_since(told).unsigned_abs() > took / 2 + Duration::from_millis(2)
        };
        let time = if known.time.is_none_or(is_wrong) { Some((told, asked_at + took / 2)) } else { known.time };
        *known = Known { asked_at, revision, other_nodes: other_nodes as u32, time };
    }

    fn known(&self) -> Known {
        *self.known.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clock for Heartbeat {
    fn now(&self) -> Timestamp {
        self.known().time.map_or(Timestamp::UNIX_EPOCH, |(then, instant)| later(then, instant.elapsed()))
    }
}

async fn keep_beating(heartbeat: Weak<Heartbeat>) {
    loop {
        sleep(EVERY).await;
        let Some(heartbeat) = heartbeat.upgrade() else { return };
        heartbeat.refresh().await;
    }
}
