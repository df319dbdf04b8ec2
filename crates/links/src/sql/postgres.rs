//! PostgreSQL. Values go in as text and come out through `to_json`, so the server converts every type, even a user's own.

use std::error::Error as StdError;
use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use bytes::BytesMut;
use futures_util::TryStreamExt;
use reach_core::json::plain;
use reach_outbound::innermost;
use serde_json::Value;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::Severity;
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, Error, NoTls, Row};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use super::pool::Pool;
use super::rows::{Rows, parsed};
use super::{Bound, Driver, Job};
use crate::address::Address;
use crate::attempt::{Attempt, Stage};
use crate::fault::Fault;
use crate::parameters::whole;

/// `DISCARD ALL` would also take the driver's own prepared statements.
const RESET: &str = "SET SESSION AUTHORIZATION DEFAULT; RESET ALL; DISCARD TEMP; SELECT pg_advisory_unlock_all()";

const RESET_TIME: Duration = Duration::from_secs(1);

/// A rollback undoes all else that a call has done to the session.
const ROLL_BACK: &str = "ROLLBACK; SELECT pg_advisory_unlock_all()";

type Unconvertible = Box<dyn StdError + Send + Sync>;

pub(super) struct Postgres {
    address: Address,
    config: Config,
    pool: Pool<Connection>,
}

struct Connection {
    client: Client,
    task: AbortHandle,
    tls: Option<MakeRustlsConnect>,
    is_busy: bool,
}

/// A value in the server's binary form.
#[derive(Debug)]
struct Raw(Vec<u8>);

impl Postgres {
    pub(super) fn new(address: &Address, url: &Url, connections: usize) -> Result<Self, String> {
        let (url, needs_tls) = reach_outbound::split_tls(&reach_outbound::without_parameter(url, "password"))?;
        let mut config: Config = url.as_str().parse().map_err(|error| innermost(&error))?;
        config.ssl_mode(if needs_tls { SslMode::Require } else { SslMode::Disable });
        if config.get_application_name().is_none() {
            config.application_name("agent-reach");
        }
        address.password().into_iter().flatten().for_each(|password| _ = config.password(password));
        Ok(Self { address: address.clone(), config, pool: Pool::new(connections) })
    }

    async fn begin(&self, attempt: &Attempt) -> Result<Connection, Fault> {
        // The server's own limit holds even if the gateway dies.
        let access = if attempt.bounds.is_read { "READ ONLY" } else { "" };
        let begin = format!(
            "BEGIN {access}; SET LOCAL statement_timeout = {}",
            attempt.time_left().as_millis().clamp(1, i32::MAX as u128)
        );
        while let Some(connection) = self.pool.take() {
            if connection.client.batch_execute(&begin).await.is_ok() {
                return Ok(connection);
            }
        }
        let tls = (self.config.get_ssl_mode() == SslMode::Require)
            .then(|| self.address.network.tls().map(MakeRustlsConnect::new));
        let tls = tls.transpose().map_err(|error| Fault::Unreachable(error.to_string()))?;
        let connected = match tls.clone() {
            Some(tls) => self.config.connect(tls).await.map(|(client, driver)| (client, tokio::spawn(driver))),
            None => self.config.connect(NoTls).await.map(|(client, driver)| (client, tokio::spawn(driver))),
        };
        let (client, task) = connected.map_err(fault)?;
        let connection = Connection { client, task: task.abort_handle(), tls, is_busy: false };
        connection.client.batch_execute(&begin).await.map_err(fault)?;
        Ok(connection)
    }
}

#[async_trait]
impl Driver for Postgres {
    async fn run(&self, mut job: Job, attempt: &Attempt) -> Result<Rows, Fault> {
        let _place = self.pool.place().await;
        let mut connection = self.begin(attempt).await?;
        attempt.reach(Stage::Undoable);
        connection.is_busy = true;
        let ended = execute(&connection.client, &mut job, attempt.bounds.reply_bytes).await;
        if matches!(ended, Ok(false)) {
            return Ok(job.rows);
        }
        connection.is_busy = false;
        let commits = ended.is_ok() && !attempt.bounds.is_read;
        if commits {
            attempt.reach(Stage::Sent);
        }
        let closed = connection.client.batch_execute(if commits { "COMMIT" } else { ROLL_BACK }).await;
        // The write stands even if the tidying is slow or fails.
        let is_clean = async || {
            !commits
                || timeout(RESET_TIME.min(attempt.time_left() / 2), connection.client.batch_execute(RESET))
                    .await
                    .is_ok_and(|reset| reset.is_ok())
        };
        if closed.is_ok() && is_clean().await {
            self.pool.put(connection);
        }
        ended.and(if commits { closed } else { Ok(()) }).map(|()| job.rows).map_err(fault)
    }
}

/// Tells whether the statement ran to its end.
async fn execute(client: &Client, Job { statement, values, rows }: &mut Job, limit: usize) -> Result<bool, Error> {
    let prepared = client.prepare(&statement.text).await?;
    // A `timestamp` would drop an offset in silence.
    for (value, _) in values.iter_mut().zip(prepared.params()).filter(|(_, kind)| **kind == Type::TIMESTAMP) {
        if let Bound::Moment(_, text) | Bound::Json(Value::String(text)) = value
            && text.parse::<jiff::Timestamp>().is_ok()
        {
            *text = client.query_one("SELECT $1::text::timestamptz::timestamp::text", &[&*text]).await?.try_get(0)?;
        }
    }
    if prepared.columns().is_empty() {
        rows.affected = client.execute_raw(&prepared, values.iter()).await?;
        return Ok(true);
    }
    rows.name_columns(prepared.columns().iter().map(|column| column.name().to_owned()).collect());
    let types: Vec<Type> = prepared.columns().iter().map(|column| column.type_().clone()).collect();
    let each = |item: &dyn Fn(usize) -> String| (1..=types.len()).map(item).collect::<Vec<_>>().join(", ");
    // The server cuts a value that could not be kept anyway, since a row arrives whole.
    let as_json =
        |mark: char| each(&|number| format!("left(to_json({mark}{number})::text, {})", limit.min(1 << 30) + 1));
    let convert = |row: &Row, rows: &Rows| -> Result<Vec<Value>, Error> {
        let value = |(index, kind)| {
            Ok(with_binary(row.try_get::<_, Option<&str>>(index)?.map(parsed).unwrap_or_default(), kind, rows))
        };
        types.iter().enumerate().map(value).collect()
    };

    let nests = matches!(statement.verb.as_str(), "select" | "values" | "table" | "insert" | "update" | "delete")
        || (statement.verb == "with" && statement.reads);
    if nests {
        let nested = format!(
            "WITH reach_result({}) AS ({}\n) SELECT {} FROM reach_result",
            each(&|number| format!("c{number}")),
            statement.text,
            as_json('c')
        );
        let mut stream =
            pin!(client.query_raw(&client.prepare_typed(&nested, prepared.params()).await?, values.iter()).await?);
        while let Some(row) = stream.try_next().await? {
            if !rows.push(convert(&row, rows)?) {
                return Ok(false);
            }
        }
        return Ok(true);
    }
    // A statement that cannot stand inside another has its rows sent back, one by one, to be converted.
    let converter = client.prepare_typed(&format!("SELECT {}", as_json('$')), &types).await?;
    let (mut stream, mut raw, mut size) = (Box::pin(client.query_raw(&prepared, values.iter()).await?), Vec::new(), 0);
    while let Some(row) = stream.try_next().await? {
        if size <= limit && !rows.is_past(raw.len()) {
            size += row.raw_size_bytes();
            raw.push((0..types.len()).map(|index| row.try_get(index)).collect::<Result<Vec<Option<Raw>>, _>>()?);
        }
    }
    for values in raw {
        let values: Vec<&(dyn ToSql + Sync)> = values.iter().map(|value| value as _).collect();
        rows.push(convert(&client.query_one(&converter, &values).await?, rows)?);
    }
    if size > limit {
        rows.cut_by_size();
    }
    Ok(true)
}

/// `to_json` writes bytes in hexadecimal.
fn with_binary(value: Value, kind: &Type, rows: &Rows) -> Value {
    match (value, kind.kind()) {
        (value, Kind::Domain(inner)) => with_binary(value, inner, rows),
        (Value::Array(items), Kind::Array(_)) => items.into_iter().map(|item| with_binary(item, kind, rows)).collect(),
        (value, Kind::Array(inner)) => with_binary(value, inner, rows),
        (Value::String(text), _) if *kind == Type::BYTEA => text
            .strip_prefix("\\x")
            .and_then(|digits| hex::decode(digits).ok())
            .map_or_else(|| text.as_str().into(), |bytes| rows.binary(&bytes)),
        (value, _) => value,
    }
}

/// A value as the server's input function for `kind` reads it.
fn literal(value: &Value, kind: &Type) -> String {
    match (value, kind.kind()) {
        (_, Kind::Domain(inner)) => literal(value, inner),
        _ if [Type::JSON, Type::JSONB].contains(kind) => value.to_string(),
        (Value::Array(items), Kind::Array(inner)) => {
            let item = |item: &Value| match item {
                Value::Null => "NULL".to_owned(),
                Value::Array(_) if ![Type::JSON, Type::JSONB].contains(inner) => literal(item, kind),
                _ => format!("\"{}\"", literal(item, inner).replace('\\', "\\\\").replace('"', "\\\"")),
            };
            format!("{{{}}}", items.iter().map(item).collect::<Vec<_>>().join(","))
        }
        (Value::Number(number), _) if [Type::INT2, Type::INT4, Type::INT8].contains(kind) => {
            whole(number).map_or_else(|| number.to_string(), |whole| whole.to_string())
        }
        _ => plain(value),
    }
}

fn fault(error: Error) -> Fault {
    let Some(said) = error.as_db_error() else { return Fault::Broken(innermost(&error)) };
    let code = said.code().code();
    let words = format!(
        "{}{} (SQLSTATE {code})",
        said.message(),
        said.detail().map(|detail| format!(". {detail}")).unwrap_or_default()
    );
    match (code.get(..2).unwrap_or_default(), code) {
        ("28", _) | (_, "42501") => Fault::Unauthorized(words),
        ("3D", _) => Fault::Misconfigured(words),
        _ if said.parsed_severity() != Some(Severity::Error) => Fault::Broken(words),
        (_, "57014") => Fault::Late,
        ("08" | "53" | "57" | "58" | "XX", _) | (_, "40003") => Fault::Failed(words),
        ("40", _) | (_, "55P03") => Fault::Busy(words),
        ("42" | "25" | "0A" | "3F", _) => Fault::Misconfigured(words),
        _ => Fault::Rejected(words),
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let (token, tls) = (self.client.cancel_token(), self.tls.take());
        if self.is_busy
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move {
                match tls {
                    Some(tls) => token.cancel_query(tls).await,
                    None => token.cancel_query(NoTls).await,
                }
            });
        }
        self.task.abort();
    }
}

impl ToSql for Bound {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Unconvertible> {
        let text = match self {
            Self::Json(Value::Null) => return Ok(IsNull::Yes),
            Self::Json(value) => literal(value, kind),
            Self::Moment(_, text) => literal(&text.as_str().into(), kind),
            Self::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)),
        };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

impl ToSql for Raw {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Unconvertible> {
        out.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Raw {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Unconvertible> {
        Ok(Self(raw.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
