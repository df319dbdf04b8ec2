//! Values on their way to MySQL, and from it.

use jiff::Timestamp;
use jiff::tz::Offset;
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::{Column, Value as Cell};
use reach_core::json::plain;
use serde_json::Value;

use crate::parameters::whole;
use crate::sql::query::Query;
use crate::sql::rows::{Rows, number, parsed};
use crate::sql::values::Bound;

const BINARY_CHARSET: u16 = 63;

/// The statement, with a conversion around each value that the driver can send only as text. The server would
/// compute with a decimal as with a float, and knows no offsets.
pub(super) fn typed(query: &Query) -> String {
    let mut text = String::new();
    let mut copied = 0;
    for (place, parameter) in query.places.iter().zip(&query.parameters) {
        let conversion = match (&parameter.value, cell(&parameter.value)) {
            (Bound::Moment(moment, _), _) => in_session_zone(*moment),
            (Bound::Json(Value::Number(number)), Cell::Bytes(_)) => {
                let (whole, fraction) = number.as_str().split_once('.').unwrap_or((number.as_str(), ""));
                let fits =
                    !number.as_str().contains(['e', 'E']) && fraction.len() <= 30 && whole.len() + fraction.len() <= 65;
                if !fits {
                    continue;
                }
                format!("CAST(? AS DECIMAL(65, {}))", fraction.len())
            }
            _ => continue,
        };
        text.extend([&query.text[copied..*place], &conversion]);
        copied = place + 1;
    }
    text + &query.text[copied..]
}

/// The expression that moves `moment`, which is bound in UTC, into the session's time zone.
fn in_session_zone(moment: Timestamp) -> String {
    let convert = |time: &str| format!("CONVERT_TZ({time}, '+00:00', @@session.time_zone)");
    let time = Offset::UTC.to_datetime(moment);
    let nearest_year = time.year().clamp(1971, 2037);
    if nearest_year == time.year() {
        return convert("?");
    }
    // `CONVERT_TZ` leaves a time outside the range of `TIMESTAMP` as it is, so the offset is that of a day within it.
    let stand_in = format!("'{nearest_year}-{:02}-{:02} 12:00:00'", time.month(), time.day().min(28));
    format!("(CAST(? AS DATETIME(6)) + INTERVAL TIMESTAMPDIFF(SECOND, {stand_in}, {}) SECOND)", convert(&stand_in))
}

/// A parameter as the driver sends it.
pub(super) fn cell(bound: &Bound) -> Cell {
    match bound {
        Bound::Bytes(bytes) => Cell::Bytes(bytes.clone()),
        Bound::Moment(moment, _) => Cell::Bytes(moment.to_string().trim_end_matches('Z').into()),
        Bound::List(_, json) => Cell::Bytes(json.to_string().into()),
        Bound::Json(Value::Null) => Cell::NULL,
        Bound::Json(Value::Bool(flag)) => Cell::Int((*flag).into()),
        Bound::Json(value) => {
            let whole = value.as_number().and_then(whole);
            if let Some(signed) = whole.and_then(|whole| i64::try_from(whole).ok()) {
                return Cell::Int(signed);
            }
            if let Some(unsigned) = whole.and_then(|whole| u64::try_from(whole).ok()) {
                return Cell::UInt(unsigned);
            }
            Cell::Bytes(plain(value).into())
        }
    }
}

/// The JSON of a cell in the column at `index`.
pub(super) fn value(cell: Cell, index: usize, column: &Column, rows: &mut Rows) -> Value {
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
            let sign = if is_negative { "-" } else { "" };
            let hours = days * 24 + u32::from(hour);
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)).into()
        }
        (Cell::Bytes(bytes), MYSQL_TYPE_BIT) => {
            bytes.iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte)).into()
        }
        (Cell::Bytes(bytes), kind) => match String::from_utf8_lossy(&bytes) {
            text if matches!(kind, MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL) => {
                // A ZEROFILL column pads its values.
                let digits = text.trim_start_matches('0');
                let zero = if digits.is_empty() || digits.starts_with('.') { "0" } else { "" };
                number(&format!("{zero}{digits}"))
            }
            text if kind == MYSQL_TYPE_JSON => parsed(&text),
            _ if column.character_set() == BINARY_CHARSET => rows.binary(&bytes),
            _ if str::from_utf8(&bytes).is_err() => rows.garbled(index, &bytes),
            text if may_be_json && text.starts_with(['{', '[']) => parsed(&text),
            text => text.into(),
        },
    }
}
