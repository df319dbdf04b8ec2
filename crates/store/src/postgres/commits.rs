//! Commits the changes that are waiting as one transaction, in two round trips.
//!
//! The first takes an advisory lock on everything that the changes touch, in one order on every node, and makes them. Only
//! then is it known which have audit records; the second appends those to a free chain, and commits.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::{try_join, try_join_all, try_join4};
use reach_core::{Change, Charge, Entry, FactKind, StoreError, json};
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Row, Statement};

use super::database::{Database, Fault, Lent, patiently};
use crate::chain::Mark;
use crate::failed;
use crate::keys::Keys;

const QUEUE: usize = 1024;

/// Advisory locks share one table in the server, which has room for 64 for each connection that it allows.
const BATCH: usize = 64;

/// One that waits for another node's lock then does not hold up all others.
const AT_ONCE: usize = 3;

const LOCK: &str = "SELECT pg_advisory_xact_lock(lock) FROM unnest($1::bigint[]) AS lock";
const TAKE_CHAIN: &str = "SELECT chain, finish FROM chains ORDER BY chain LIMIT 1 FOR UPDATE SKIP LOCKED";
const EXTEND_CHAIN: &str =
    "WITH added AS (INSERT INTO audit SELECT $1, * FROM unnest($2::bigint[], $3::text[], $4::bytea[]))
    UPDATE chains SET length = $5, finish = $6 WHERE chain = $1";

const OPEN: &str = "SELECT * FROM open_call(($1, $2, $3, $4, $5, $6, $7, false, $8, $9, $10, $11)::calls, $12, $13, $14, $15, $16, $17)";
const ADVANCE: &str =
    "SELECT advance_call(($1, $2, $3, $4, $5, $6, $7, false, $8, $9, $10, $11)::calls, $12, $13, $14, $15, $16, $17)";
const CHARGE: &str = "SELECT charge($1, $2, $3, $4)";
const CHANGE: &str = "SELECT change_fact(($1, $2, $3, $4, $5, $6)::facts, $7)";

/// A plan that is taken over may already have closed the id of a step that its former process still records.
const APPEND: &str = "WITH added AS (
        INSERT INTO calls (id, status, due_at, sealed, process, state, revision)
        SELECT *, $5, 'ended', 0 FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bytea[]) ON CONFLICT (id) DO NOTHING)
    SELECT true";

type Value = Box<dyn ToSql + Send + Sync>;
type Waiting = (Work, oneshot::Sender<Result<Done, StoreError>>);

pub(super) struct Commits(mpsc::Sender<Waiting>);

/// One change.
pub(super) enum Work {
    Open(Entry),
    Advance(Entry),
    Charge(Vec<Charge>),
    /// Calls that have ended and claim nothing, and records that stand alone.
    Append(Vec<Entry>, Vec<String>),
    Change(Change),
}

/// What came of one.
pub(super) enum Done {
    Made,
    /// Its condition no longer holds.
    Outdated,
    /// This call, still sealed, has the id or the claim.
    Taken(String, Vec<u8>),
    Unfit(Charge),
}

struct Committer {
    database: Arc<Database>,
    keys: Arc<Keys>,
    process: i64,
}

impl Commits {
    pub(super) fn start(database: Arc<Database>, keys: Arc<Keys>, process: i64) -> Self {
        let (sender, mut receiver) = mpsc::channel::<Waiting>(QUEUE);
        let (committer, turns) = (Arc::new(Committer { database, keys, process }), Arc::new(Semaphore::new(AT_ONCE)));
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while let Ok(turn) = turns.clone().acquire_owned().await
                && receiver.recv_many(&mut batch, BATCH).await > 0
            {
                let (committer, (work, answers)): (_, (Vec<_>, Vec<_>)) = (committer.clone(), batch.drain(..).unzip());
                tokio::spawn(async move {
                    match patiently(committer.commit(&work)).await {
                        Ok(done) => answers.into_iter().zip(done).for_each(|(answer, done)| _ = answer.send(Ok(done))),
                        Err(fault) => answers.into_iter().for_each(|answer| _ = answer.send(Err(fault.error.clone()))),
                    }
                    drop(turn);
                });
            }
        });
        Self(sender)
    }

    pub(super) async fn make(&self, work: Work) -> Result<Done, StoreError> {
        if matches!(&work, Work::Change(change) if change.name.contains('\0') || change.name.len() > 2000) {
            return Err(failed("a name cannot hold a NUL character or more than 2,000 bytes"));
        }
        let ((answer, answered), stopped) = (oneshot::channel(), || failed("the store has been closed"));
        self.0.send((work, answer)).await.map_err(|_| stopped())?;
        answered.await.map_err(|_| stopped())?
    }
}

impl Committer {
    /// Until `COMMIT` has been sent nothing is kept, so up to there a failure that may pass gets another try.
    async fn commit(&self, batch: &[Work]) -> Result<Vec<Done>, Fault> {
        let (connection, done, chain) = match self.make(batch).await {
            Err(Fault { is_passing: true, .. }) => self.make(batch).await,
            made => made,
        }?;
        let made = batch.iter().zip(&done).filter(|(_, done)| matches!(done, Done::Made));
        let records: Vec<String> = made.flat_map(|(work, _)| work.records()).collect();
        if records.is_empty() {
            return connection.commit().await.map(|()| done);
        }
        let chain = chain.ok_or_else(|| failed("every chain of the audit log is busy"))?;
        let number: i32 = chain.get(0);
        let (mut last, mut places, mut macs) =
            (self.keys.chain.open(Mark::End, number, chain.get(1))?, Vec::new(), Vec::new());
        for record in &records {
            last = self.keys.chain.next(&last, record.as_bytes());
            places.push(last.seq);
            macs.push(last.mac.clone());
        }
        let (extend, finish) =
            (connection.prepare_cached(EXTEND_CHAIN).await?, self.keys.chain.seal(Mark::End, number, &last)?);
        try_join(
            connection.execute(&extend, &[&number, &places, &records, &macs, &last.seq, &finish]),
            connection.batch_execute("COMMIT"),
        )
        .await?;
        connection.give_back();
        Ok(done)
    }

    async fn make(&self, batch: &[Work]) -> Result<(Lent<'_>, Vec<Done>, Option<Row>), Fault> {
        let connection = self.database.lend().await?;
        let locks: BTreeSet<i64> = batch.iter().flat_map(Work::touches).map(lock_of).collect();
        let (locks, mut statements): (Vec<i64>, Vec<(Statement, Vec<Value>)>) =
            (locks.into_iter().collect(), Vec::new());
        for work in batch {
            let (sql, values) = self.statement(work)?;
            statements.push((connection.prepare_cached(sql).await?, values));
        }
        let (lock, take_chain) = (connection.prepare_cached(LOCK).await?, connection.prepare_cached(TAKE_CHAIN).await?);
        // A prepared statement is sent when it is first polled, so these go out together, and in this order.
        let (begin, values) = (
            connection.batch_execute("BEGIN"),
            statements
                .iter()
                .map(|(_, values)| values.iter().map(|value| &**value as &(dyn ToSql + Sync)).collect())
                .collect::<Vec<Vec<_>>>(),
        );
        let changes = try_join_all(
            statements.iter().zip(&values).map(|((statement, _), values)| connection.query_one(statement, values)),
        );
        let (_, _, rows, chain) = tokio::task::coop::unconstrained(try_join4(
            begin,
            connection.execute(&lock, &[&locks]),
            changes,
            connection.query_opt(&take_chain, &[]),
        ))
        .await?;
        let done = batch.iter().zip(&rows).map(|(work, row)| work.done(row)).collect();
        Ok((connection, done, chain))
    }

    fn statement(&self, work: &Work) -> Result<(&'static str, Vec<Value>), StoreError> {
        let millis = |moment: Option<jiff::Timestamp>| boxed(moment.map(jiff::Timestamp::as_millisecond));
        let step = |entry: &Entry, particular: Value| {
            let claim = entry.claimed_until.map(|_| &entry.claim);
            let row = [
                boxed(entry.call_id.clone()),
                boxed(entry.state.as_str()),
                boxed(i64::from(entry.revision)),
                boxed(entry.status.as_str()),
                boxed(claim.and_then(|claim| claim.own().cloned())),
                boxed(claim.filter(|claim| claim.holds_derived).map(|claim| claim.derived.clone())),
                boxed(entry.claim.resource.clone()),
                millis(entry.claimed_until),
                millis(Some(entry.due_at)),
                boxed(self.process),
                boxed(self.keys.cipher.seal_call(entry)?),
            ];
            Ok::<_, StoreError>(
                row.into_iter().chain([particular, millis(Some(entry.at))]).chain(columns(&entry.charges)).collect(),
            )
        };
        Ok(match work {
            Work::Open(entry) => {
                (OPEN, step(entry, boxed(entry.claim.sought().into_iter().cloned().collect::<Vec<_>>()))?)
            }
            Work::Advance(entry) => (ADVANCE, step(entry, boxed(entry.retires_earlier))?),
            Work::Charge(charges) => (CHARGE, columns(charges).into()),
            Work::Append(entries, _) => {
                let sealed =
                    entries.iter().map(|entry| self.keys.cipher.seal_call(entry)).collect::<Result<Vec<_>, _>>()?;
                let (ids, statuses) =
                    (column(entries, |entry| entry.call_id.clone()), column(entries, |entry| entry.status.as_str()));
                (
                    APPEND,
                    vec![
                        ids,
                        statuses,
                        column(entries, |entry| entry.due_at.as_millisecond()),
                        boxed(sealed),
                        boxed(self.process),
                    ],
                )
            }
            Work::Change(Change { kind, name, value, if_version, expires_at, due_at, .. }) => {
                let sealed =
                    value.as_ref().map(|value| self.keys.cipher.seal_fact(kind.as_str(), name, value)).transpose()?;
                let fact = [
                    boxed(kind.as_str()),
                    boxed(name.clone()),
                    boxed(*if_version),
                    millis(*expires_at),
                    millis(*due_at),
                    boxed(sealed),
                ];
                (CHANGE, fact.into_iter().chain([boxed(kind.is_watched())]).collect())
            }
        })
    }
}

impl Work {
    /// A callback counts as a part of its call, since the end of the call changes it.
    fn touches(&self) -> Vec<&str> {
        match self {
            Self::Open(entry) | Self::Advance(entry) => {
                let claim = &entry.claim;
                let digests = claim
                    .own()
                    .into_iter()
                    .chain(claim.holds_derived.then_some(&claim.derived))
                    .chain(&claim.rivals)
                    .chain(&claim.resource);
                digests
                    .chain(entry.charges.iter().map(|charge| &charge.account))
                    .chain([&entry.call_id])
                    .map(String::as_str)
                    .collect()
            }
            Self::Charge(charges) => charges.iter().map(|charge| charge.account.as_str()).collect(),
            Self::Append(..) => Vec::new(),
            Self::Change(Change { kind: FactKind::Callback, name, .. }) => name.split('/').take(1).collect(),
            Self::Change(change) => {
                [change.name.as_str()].into_iter().chain(change.kind.is_watched().then_some("revision")).collect()
            }
        }
    }

    fn done(&self, row: &Row) -> Done {
        let unfit = |charges: &[Charge], column: usize| {
            let charge = row.get::<_, Option<i32>>(column).and_then(|place| charges.get(place as usize - 1));
            charge.cloned().map_or(Done::Made, Done::Unfit)
        };
        match self {
            Self::Open(entry) => row
                .get::<_, Option<String>>(0)
                .map_or_else(|| unfit(&entry.charges, 2), |id| Done::Taken(id, row.get(1))),
            Self::Charge(charges) => unfit(charges, 0),
            _ if row.get(0) => Done::Made,
            _ => Done::Outdated,
        }
    }

    fn records(&self) -> Vec<String> {
        match self {
            Self::Open(entry) | Self::Advance(entry) => entry.record.iter().cloned().collect(),
            Self::Charge(_) => Vec::new(),
            Self::Append(entries, records) => {
                entries.iter().filter_map(|entry| entry.record.as_ref()).chain(records).cloned().collect()
            }
            Self::Change(change) => change.record.iter().map(json::compact).collect(),
        }
    }
}

pub(super) fn lock_of(name: &str) -> i64 {
    i64::from_be_bytes(Sha256::digest(name).first_chunk().copied().unwrap_or_default())
}

fn columns(charges: &[Charge]) -> [Value; 4] {
    [
        column(charges, |charge| charge.account.clone()),
        column(charges, |charge| charge.amount),
        column(charges, |charge| charge.limit),
        column(charges, |charge| charge.ends_at.as_millisecond()),
    ]
}

fn column<R, T: ToSql + Send + Sync + 'static>(rows: &[R], of: impl Fn(&R) -> T) -> Value {
    boxed(rows.iter().map(of).collect::<Vec<T>>())
}

fn boxed(value: impl ToSql + Send + Sync + 'static) -> Value {
    Box::new(value)
}
