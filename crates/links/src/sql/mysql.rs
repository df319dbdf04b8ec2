//! MySQL and MariaDB, over the binary protocol.

use async_trait::async_trait;
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Column, Conn, Error, Opts, OptsBuilder, SslOpts, Value as Cell};
use reach_core::json::plain;
use reach_outbound::innermost;
use secrecy::ExposeSecret;
use serde_json::Value;
use url::Url;

use super::pool::Pool;
use super::rows::{Rows, number, parsed};
use super::{Bound, Driver, Job};
use crate::address::Address;
use crate::attempt::{Attempt, Stage};
use crate::fault::Fault;
use crate::parameters::whole;

const BINARY_CHARSET: u16 = 63;

pub(super) struct MySql {
    options: Opts,
    pool: Pool<Conn>,
}

/// Ends a connection's work from another connection, unless it is disarmed.
struct Killer(Option<(Opts, u32)>);

impl MySql {
    pub(super) fn new(address: &Address, url: &Url, connections: usize) -> Result<Self, String> {
        let ((url, needs_tls), pem) =
            (reach_outbound::split_tls(&reach_outbound::without_parameter(url, "password"))?, address.network.pem());
        let options =
            Opts::from_url(&url.as_str().replacen(url.scheme(), "mysql", 1)).map_err(|error| error.to_string())?;
        let bytes = |text: &str| text.as_bytes().to_vec().into();
        let identity = pem
            .identity
            .as_ref()
            .map(|(certificate, key)| ClientIdentity::new(bytes(certificate), bytes(key.expose_secret())));
        let tls = SslOpts::default().with_root_certs(vec![bytes(&pem.authorities)]).with_client_identity(identity);
        // A cached statement keeps the columns that its table once had. `affected` counts matched rows, as it does elsewhere.
        let options = OptsBuilder::from_opts(options).prefer_socket(false).stmt_cache_size(0).client_found_rows(true);
        let options = options.pass(address.password().unwrap_or_default()).ssl_opts(needs_tls.then_some(tls));
        Ok(Self { options: options.into(), pool: Pool::new(connections) })
    }

    async fn begin(&self, attempt: &Attempt) -> Result<Conn, Error> {
        // The server's own limit comes a little sooner than the gateway's, which leaves time to roll back.
        let millis = (attempt.time_left().as_millis() * 9 / 10).max(1);
        let limit = format!(
            "SET SESSION /*M! max_statement_time = {millis} / 1000 */ /*!50708 max_execution_time = {millis} */"
        );
        // It is the session that is read-only, since a change of the schema would first end the transaction.
        let access = if attempt.bounds.is_read { "READ ONLY" } else { "READ WRITE" };
        let begin = format!("SET NAMES utf8mb4; {limit}; SET SESSION TRANSACTION {access}; START TRANSACTION");
        while let Some(mut connection) = self.pool.take() {
            // One call's variables and temporary tables are not for the next.
            if connection.reset().await.is_ok() && connection.query_drop(&begin).await.is_ok() {
                return Ok(connection);
            }
        }
        let mut connection = Conn::new(self.options.clone()).await?;
        connection.query_drop(&begin).await.map(|()| connection)
    }
}

#[async_trait]
impl Driver for MySql {
    async fn run(&self, mut job: Job, attempt: &Attempt) -> Result<Rows, Fault> {
        let _place = self.pool.place().await;
        let mut connection = self.begin(attempt).await.map_err(fault)?;
        let prepared = connection.prep(typed(&job)).await.map_err(fault)?;
        // Some tables have no transactions, so nothing counts as undone until a rollback has said so.
        attempt.reach(Stage::Sent);
        let mut killer = Killer(Some((self.options.clone(), connection.id())));
        let ended = execute(&mut connection, &prepared, &mut job).await;
        if matches!(ended, Ok(false)) {
            return Ok(job.rows);
        }
        killer.0 = None;
        let commits = ended.is_ok() && !attempt.bounds.is_read;
        let closed = connection.query_drop(if commits { "COMMIT" } else { "ROLLBACK" }).await;
        // A rollback warns if it could not undo everything.
        let is_undone = closed.is_ok() && connection.get_warnings() == 0 && job.statement.is_about_rows();
        if closed.is_ok() && connection.close(prepared).await.is_ok() {
            self.pool.put(connection);
        }
        match ended.map_err(fault) {
            Ok(_) if commits => closed.map(|()| job.rows).map_err(|error| Fault::Broken(innermost(&error))),
            Ok(_) => Ok(job.rows),
            Err(fault) if is_undone || attempt.bounds.is_read => {
                attempt.reach(Stage::Undoable);
                Err(fault)
            }
            Err(
                Fault::Rejected(words) | Fault::Misconfigured(words) | Fault::Unauthorized(words) | Fault::Busy(words),
            ) => Err(Fault::Declined(words)),
            Err(fault) => Err(fault),
        }
    }
}

/// The statement, with a conversion around each value that the driver can send only as text. The server would
/// compute with a decimal as with a float, and knows no offsets.
fn typed(Job { statement, values, .. }: &Job) -> String {
    let mut text = statement.text.clone();
    for (place, value) in statement.places.iter().zip(values).rev() {
        let conversion = match (value, cell(value)) {
            (Bound::Moment(..), _) => "CONVERT_TZ(?, '+00:00', @@session.time_zone)".to_owned(),
            (Bound::Json(Value::Number(number)), Cell::Bytes(_)) => {
                let (whole, fraction) = number.as_str().split_once('.').unwrap_or((number.as_str(), ""));
                let fits =
                    !number.as_str().contains(['e', 'E']) && fraction.len() <= 30 && whole.len() + fraction.len() <= 65;
                if fits { format!("CAST(? AS DECIMAL(65, {}))", fraction.len()) } else { continue }
            }
            _ => continue,
        };
        text.replace_range(*place..=*place, &conversion);
    }
    text
}

/// Tells whether the statement ran to its end.
async fn execute(
    connection: &mut Conn,
    prepared: &mysql_async::Statement,
    Job { values, rows, .. }: &mut Job,
) -> Result<bool, Error> {
    let mut result = connection.exec_iter(prepared, values.iter().map(cell).collect::<Vec<_>>()).await?;
    let columns = result.columns().unwrap_or_default();
    rows.name_columns(columns.iter().map(|column| column.name_str().into_owned()).collect());
    (rows.affected, rows.last_insert_id) = (result.affected_rows(), result.last_insert_id().map(Into::into));
    while let Some(row) = result.next().await? {
        let values = row
            .unwrap_raw()
            .into_iter()
            .zip(&*columns)
            .map(|(cell, column)| value(cell.unwrap_or(Cell::NULL), column, rows))
            .collect();
        if !rows.push(values) {
            return Ok(false);
        }
    }
    // A procedure may give several sets of rows, and always ends with a status.
    while !result.is_empty() {
        if result.next().await?.is_some() {
            rows.cut_at("its first set of rows".to_owned());
        }
    }
    Ok(true)
}

fn cell(bound: &Bound) -> Cell {
    match bound {
        Bound::Bytes(bytes) => Cell::Bytes(bytes.clone()),
        Bound::Moment(moment, _) => Cell::Bytes(moment.to_string().trim_end_matches('Z').into()),
        Bound::Json(Value::Null) => Cell::NULL,
        Bound::Json(Value::Bool(flag)) => Cell::Int((*flag).into()),
        Bound::Json(value) => {
            let whole = value.as_number().and_then(whole);
            let exact = whole
                .and_then(|whole| whole.try_into().map(Cell::Int).or_else(|_| whole.try_into().map(Cell::UInt)).ok());
            exact.unwrap_or_else(|| Cell::Bytes(plain(value).into()))
        }
    }
}

fn value(cell: Cell, column: &Column, rows: &Rows) -> Value {
    use ColumnType::{
        MYSQL_TYPE_BIT, MYSQL_TYPE_DATE, MYSQL_TYPE_DECIMAL, MYSQL_TYPE_JSON, MYSQL_TYPE_NEWDECIMAL, MYSQL_TYPE_TINY,
    };
    let fraction = |micros: u32| format!(".{micros:06}").trim_end_matches('0').trim_end_matches('.').to_owned();
    // MariaDB's JSON is a long text with a binary collation.
    let may_be_json = column.column_length() == u32::MAX && column.flags().contains(ColumnFlags::BINARY_FLAG);
    match (cell, column.column_type()) {
        (Cell::NULL, _) => Value::Null,
        (Cell::Int(flag @ (0 | 1)), MYSQL_TYPE_TINY) if column.column_length() == 1 => (flag == 1).into(),
        (Cell::Int(whole), _) => whole.into(),
        (Cell::UInt(whole), _) => whole.into(),
        (Cell::Float(real), _) => real.into(),
        (Cell::Double(real), _) => real.into(),
        (Cell::Date(year, month, day, ..), MYSQL_TYPE_DATE) => format!("{year:04}-{month:02}-{day:02}").into(),
        (Cell::Date(year, month, day, hour, minute, second, micros), _) => {
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{}", fraction(micros)).into()
        }
        (Cell::Time(is_negative, days, hour, minute, second, micros), _) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hour));
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)).into()
        }
        (Cell::Bytes(bytes), MYSQL_TYPE_BIT) => {
            bytes.iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte)).into()
        }
        (Cell::Bytes(bytes), kind) => match String::from_utf8_lossy(&bytes) {
            text if matches!(kind, MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL) => {
                // A ZEROFILL column pads its values.
                let digits = text.trim_start_matches('0');
                number(&if digits.is_empty() || digits.starts_with('.') {
                    format!("0{digits}")
                } else {
                    digits.to_owned()
                })
            }
            text if kind == MYSQL_TYPE_JSON => parsed(&text),
            _ if column.character_set() == BINARY_CHARSET => rows.binary(&bytes),
            text if may_be_json && text.starts_with(['{', '[']) => parsed(&text),
            text => text.into(),
        },
    }
}

fn fault(error: Error) -> Fault {
    let Error::Server(said) = &error else { return Fault::Broken(innermost(&error)) };
    let words = format!("{} (error {})", said.message, said.code);
    match (said.code, said.state.get(..2).unwrap_or_default()) {
        (1969 | 3024, _) => Fault::Late,
        (1044 | 1142 | 1143 | 1227 | 1370, _) | (_, "28") => Fault::Unauthorized(words),
        (1040 | 1205, _) | (_, "40") => Fault::Busy(words),
        (_, "08" | "70") => Fault::Broken(words),
        (_, "42" | "25" | "3D") => Fault::Misconfigured(words),
        _ => Fault::Rejected(words),
    }
}

impl Drop for Killer {
    fn drop(&mut self) {
        if let Some((options, id)) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { Conn::new(options).await?.query_drop(format!("KILL {id}")).await });
        }
    }
}
