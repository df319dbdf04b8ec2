//! SQLite. Each call opens the file anew, and a read opens it read-only.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use reach_core::json::{plain, respelled};
use rusqlite::limits::Limit;
use rusqlite::types::{Value as Cell, ValueRef};
use rusqlite::{Connection, Error, ErrorCode, OpenFlags, params_from_iter};
use serde_json::Value;

use super::pool::Pool;
use super::rows::{Rows, number, parsed};
use super::{Bound, Driver, Job};
use crate::attempt::{Attempt, SharedStage, Stage};
use crate::fault::Fault;
use crate::parameters::whole;

/// How many of the engine's steps pass between two looks at whether the call has ended.
const STEPS: i32 = 1000;

pub(super) struct Sqlite {
    file: PathBuf,
    pool: Pool<()>,
}

impl Sqlite {
    pub(super) fn new(project: &Path, url: &str, connections: usize) -> Self {
        let path = url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:")).unwrap_or(url);
        Self { file: project.join(path), pool: Pool::new(connections) }
    }
}

#[async_trait]
impl Driver for Sqlite {
    async fn run(&self, job: Job, attempt: &Attempt) -> Result<Rows, Fault> {
        let _place = self.pool.place().await;
        let (file, stage, is_read, patience) =
            (self.file.clone(), attempt.stage.clone(), attempt.bounds.is_read, attempt.time_left().mul_f32(0.9));
        let work = tokio::task::spawn_blocking(move || transact(&file, job, &stage, is_read, patience).map_err(fault));
        work.await.unwrap_or_else(|error| Err(Fault::Failed(error.to_string())))
    }
}

fn transact(file: &Path, mut job: Job, stage: &SharedStage, is_read: bool, patience: Duration) -> Result<Rows, Error> {
    let mut connection = Connection::open_with_flags(
        file,
        if is_read { OpenFlags::SQLITE_OPEN_READ_ONLY } else { OpenFlags::SQLITE_OPEN_READ_WRITE },
    )?;
    connection.busy_timeout(patience.min(Duration::from_secs(3600)))?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    let watched = stage.clone();
    connection.progress_handler(STEPS, Some(move || watched.is(Stage::Over)))?;
    stage.reach(Stage::Undoable);
    connection.execute_batch(if is_read {
        "PRAGMA query_only = ON; BEGIN"
    } else {
        "PRAGMA foreign_keys = ON; BEGIN IMMEDIATE"
    })?;
    execute(&connection, &mut job)?;
    // A call that has been told as undone must not be committed after all.
    if !is_read && stage.reach(Stage::Sent) != Stage::Over {
        connection.execute_batch("COMMIT")?;
    }
    Ok(job.rows)
}

fn execute(connection: &Connection, Job { statement, values, rows }: &mut Job) -> Result<(), Error> {
    let mut prepared = connection.prepare(&statement.text)?;
    let (names, types): (Vec<String>, Vec<String>) = prepared
        .columns()
        .map(|column| (column.name().to_owned(), column.decl_type().unwrap_or_default().to_lowercase()))
        .unzip();
    rows.name_columns(names);
    let mut found = prepared.query(params_from_iter(values.iter().map(cell)))?;
    while let Some(row) = found.next()? {
        let values = types
            .iter()
            .enumerate()
            .map(|(index, declared)| Ok(value(row.get_ref(index)?, declared, rows)))
            .collect::<Result<_, Error>>()?;
        if !rows.push(values) {
            break;
        }
    }
    rows.affected = connection.changes();
    rows.last_insert_id = Some(connection.last_insert_rowid()).filter(|id| *id != 0).map(Into::into);
    Ok(())
}

fn cell(bound: &Bound) -> Cell {
    match bound {
        Bound::Bytes(bytes) => Cell::Blob(bytes.clone()),
        Bound::Moment(_, text) => Cell::Text(text.clone()),
        Bound::Json(Value::Null) => Cell::Null,
        Bound::Json(Value::Bool(flag)) => Cell::Integer((*flag).into()),
        Bound::Json(value) => {
            let integer = value.as_number().and_then(whole).and_then(|whole| whole.try_into().ok()).map(Cell::Integer);
            // A number that a float would round goes as text.
            let real = value.as_f64().filter(|real| respelled(&Value::from(*real)) == respelled(value)).map(Cell::Real);
            integer.or(real).unwrap_or_else(|| Cell::Text(plain(value)))
        }
    }
}

fn value(cell: ValueRef<'_>, declared: &str, rows: &Rows) -> Value {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(flag @ (0 | 1)) if declared.starts_with("bool") => (flag == 1).into(),
        ValueRef::Integer(whole) => whole.into(),
        ValueRef::Real(real) if real.is_finite() => real.into(),
        ValueRef::Real(real) => number(&real.to_string()),
        ValueRef::Text(text) if str::from_utf8(text).is_err() => rows.binary(text),
        ValueRef::Text(text) if declared.starts_with("json") => parsed(&String::from_utf8_lossy(text)),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => rows.binary(bytes),
    }
}

fn fault(error: Error) -> Fault {
    let words = match &error {
        // The whole message would name a path on the gateway's machine, or repeat the statement.
        _ if error.sqlite_error_code() == Some(ErrorCode::CannotOpen) => {
            return Fault::Unreachable("its file cannot be opened".to_owned());
        }
        Error::SqlInputError { msg, .. } => msg.clone(),
        _ => error.to_string(),
    };
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Fault::Busy(words),
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => Fault::Rejected(words),
        Some(ErrorCode::ReadOnly | ErrorCode::NotADatabase) | None => Fault::Misconfigured(words),
        Some(ErrorCode::Unknown) if words.starts_with("no such") || matches!(error, Error::SqlInputError { .. }) => {
            Fault::Misconfigured(words)
        }
        Some(ErrorCode::Unknown) => Fault::Rejected(words),
        Some(_) => Fault::Failed(words),
    }
}
