//! A thread that owns one SQLite connection, since SQLite blocks.

use std::sync::{Arc, Mutex};

use reach_core::{StoreError, locked};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::{mpsc, oneshot};

use crate::{corrupt, failed};

const QUEUE: usize = 1024;

/// Does its work, and returns the means to answer once the commit's fate is known.
pub(crate) type Job = Box<dyn FnOnce(Result<&Connection, StoreError>) -> Done + Send>;

pub(crate) struct Done {
    error: Option<StoreError>,
    answer: Box<dyn FnOnce(Result<(), StoreError>)>,
}

pub(crate) enum Worker {
    Thread(mpsc::Sender<Job>),
    /// For a database in memory, which never blocks.
    Inline(Arc<Mutex<Connection>>, fn(&Connection, Vec<Job>)),
}

impl Worker {
    pub(crate) fn spawn(
        connection: Connection,
        mut run: impl FnMut(&Connection, Vec<Job>) + Send + 'static,
    ) -> Result<Self, StoreError> {
        let (sender, mut receiver) = mpsc::channel(QUEUE);
        let serve = move || {
            let mut jobs = Vec::new();
            while receiver.blocking_recv_many(&mut jobs, QUEUE) > 0 {
                run(&connection, std::mem::take(&mut jobs));
            }
        };
        std::thread::Builder::new().name("store".to_owned()).spawn(serve).map_err(failed)?;
        Ok(Self::Thread(sender))
    }

    /// Fails if its thread has ended, as after a panic.
    pub(crate) fn check(&self) -> Result<(), StoreError> {
        if matches!(self, Self::Thread(jobs) if jobs.is_closed()) { Err(stopped()) } else { Ok(()) }
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |connection| {
            let result = connection.and_then(|connection| work(connection).map_err(typed));
            let error = result.as_ref().err().cloned();
            let answer = move |committed: Result<(), StoreError>| {
                let outcome = result.and_then(|value| committed.map(|()| value));
                _ = reply.send(outcome);
            };
            Done { error, answer: Box::new(answer) }
        });
        match self {
            Self::Thread(jobs) => jobs.send(job).await.map_err(|_| stopped())?,
            Self::Inline(connection, run) => run(&locked(connection), vec![job]),
        }
        answer.await.map_err(|_| stopped())?
    }
}

/// Runs each job by itself, outside a transaction.
pub(crate) fn read_each(connection: &Connection, jobs: Vec<Job>) {
    for job in jobs {
        let done = job(Ok(connection));
        (done.answer)(Ok(()));
    }
}

/// Runs the jobs that are waiting on one snapshot. After any commit, a new snapshot reads all its pages anew.
pub(crate) fn read_together(connection: &Connection, jobs: Vec<Job>) {
    let _snapshot = if jobs.len() > 1 { Some(connection.unchecked_transaction()) } else { None };
    read_each(connection, jobs);
}

/// Commits the jobs that are waiting as one group, so that they share a flush to disk. All fail if the store is not `usable`.
pub(crate) fn commit_together(connection: &Connection, jobs: Vec<Job>, usable: Result<(), StoreError>) {
    let execute = |sql: &str| -> Result<(), StoreError> {
        let mut statement = connection.prepare_cached(sql).map_err(typed)?;
        statement.execute([]).map_err(typed)?;
        Ok(())
    };
    let mut group = usable.and_then(|()| execute("BEGIN IMMEDIATE"));
    let mut answers = Vec::with_capacity(jobs.len());
    for job in jobs {
        let changes = connection.total_changes();
        let done = job(group.clone().map(|()| connection));
        // A job fails alone unless it is half done, or has ended the transaction, as a full disk does.
        // Savepoints would spare the others then too, but they copy every page that a job changes.
        let spoils_group = connection.total_changes() != changes || connection.is_autocommit();
        if spoils_group && let Some(error) = done.error {
            group = group.and(Err(error));
        }
        answers.push(done.answer);
    }
    group = group.and_then(|()| execute("COMMIT"));
    if !connection.is_autocommit() {
        group = execute("ROLLBACK").and(group);
    }
    for answer in answers {
        answer(group.clone());
    }
}

fn stopped() -> StoreError {
    failed("the store's thread has stopped")
}

/// Tells damage from an outage. An error of our own that has come through SQLite keeps its kind.
fn typed(error: rusqlite::Error) -> StoreError {
    match error {
        rusqlite::Error::ToSqlConversionFailure(cause) => cause.downcast().map_or_else(failed, |own| *own),
        rusqlite::Error::FromSqlConversionFailure(..) | rusqlite::Error::InvalidColumnType(..) => corrupt(error),
        _ if matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) => {
            corrupt(error)
        }
        _ => failed(error),
    }
}
