//! Values on their way to PostgreSQL, each as the text that the type of its placeholder reads.

use bytes::BytesMut;
use jiff::Timestamp;
use reach_core::json::plain;
use serde_json::Value;
use tokio_postgres::types::{Format, IsNull, Kind, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Error, Statement};

use super::Unconvertible;
use crate::parameters::whole;
use crate::sql::query::{Parameter, Query};
use crate::sql::values::Bound;

const JSON_TYPES: [Type; 2] = [Type::JSON, Type::JSONB];

/// Prepares the query. A time that is compared with a `date` stays a time, since a `date` would drop its hours.
pub(super) async fn prepare(client: &Client, query: &Query) -> Result<Statement, Error> {
    let prepared = client.prepare(&query.text).await?;
    let wanted = |(parameter, kind): (&Parameter, &Type)| {
        let is_moment = parameter.value.has_moment();
        match *kind {
            Type::DATE if parameter.is_compared && is_moment => Type::TIMESTAMPTZ,
            Type::DATE_ARRAY if parameter.is_compared && is_moment => Type::TIMESTAMPTZ_ARRAY,
            _ => kind.clone(),
        }
    };
    let types: Vec<Type> = query.parameters.iter().zip(prepared.params()).map(wanted).collect();
    if types == prepared.params() { Ok(prepared) } else { client.prepare_typed(&query.text, &types).await }
}

/// Why the server would take this parameter for another value than it is.
pub(super) fn misuse(parameter: &Parameter, kind: &Type) -> Option<String> {
    let Parameter { name, value, is_text_compared, is_null_test, .. } = parameter;
    let kind = base(kind);
    // An extension's type may read JSON text, as a vector does.
    let is_built_in = Type::from_oid(kind.oid()).is_some() || kind.name() == "citext";
    let is_single = is_built_in && *kind.kind() == Kind::Simple && !JSON_TYPES.contains(kind);
    match value {
        Bound::Bytes(_) if *kind != Type::BYTEA && !is_null_test => {
            Some(format!("`:{name}` is bytes, but the statement takes it as {kind}; write `:{name}::bytea`"))
        }
        _ if value.is_compound() && *is_text_compared && is_single => Some(format!(
            "`:{name}` is a list or an object, but the statement compares it as one value of type {kind}; \
             write `IN (:{name})` or `NOT IN (:{name})` for a list's items"
        )),
        _ => None,
    }
}

/// Moves the times that go to a `timestamp` or a `date` into the session's zone, since those would drop an offset in silence.
pub(super) async fn localize(client: &Client, parameters: &mut [Parameter], types: &[Type]) -> Result<(), Error> {
    let mut times = Vec::new();
    let has_no_zone = |kind: &Type| [Type::TIMESTAMP, Type::DATE].contains(element(kind));
    for (parameter, _) in parameters.iter_mut().zip(types).filter(|(_, kind)| has_no_zone(kind)) {
        collect_times(&mut parameter.value, &mut times);
    }
    if times.is_empty() {
        return Ok(());
    }
    let converting = "SELECT given::timestamptz::timestamp::text \
        FROM unnest($1::text[]) WITH ORDINALITY AS times(given, place) ORDER BY place";
    let given: Vec<&str> = times.iter().map(|time| time.as_str()).collect();
    let converted = client.query(converting, &[&given]).await?;
    for (time, row) in times.into_iter().zip(converted) {
        *time = row.try_get(0)?;
    }
    Ok(())
}

fn collect_times<'a>(value: &'a mut Bound, times: &mut Vec<&'a mut String>) {
    match value {
        Bound::List(items, _) => {
            for item in items {
                collect_times(item, times);
            }
        }
        Bound::Moment(_, text) | Bound::Json(Value::String(text)) if text.parse::<Timestamp>().is_ok() => {
            times.push(text);
        }
        _ => {}
    }
}

/// The type behind a domain.
fn base(kind: &Type) -> &Type {
    if let Kind::Domain(inner) = kind.kind() { base(inner) } else { kind }
}

/// The type of an array's items, or else the type itself.
fn element(kind: &Type) -> &Type {
    if let Kind::Array(inner) = base(kind).kind() { base(inner) } else { base(kind) }
}

/// A value as the server's input function for `kind` reads it.
fn literal(value: &Bound, kind: &Type) -> String {
    let kind = base(kind);
    let is_json = JSON_TYPES.contains(kind);
    match value {
        Bound::List(items, _) if let Kind::Array(inner) = kind.kind() => {
            let item = |item: &Bound| match item {
                Bound::Json(Value::Null) => "NULL".to_owned(),
                Bound::List(..) if !JSON_TYPES.contains(inner) => literal(item, kind),
                _ => format!("\"{}\"", literal(item, inner).replace('\\', "\\\\").replace('"', "\\\"")),
            };
            format!("{{{}}}", items.iter().map(item).collect::<Vec<_>>().join(","))
        }
        Bound::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)),
        Bound::Moment(_, text) if is_json => Value::from(text.as_str()).to_string(),
        Bound::Moment(_, text) => text.clone(),
        Bound::Json(Value::Number(number)) if [Type::INT2, Type::INT4, Type::INT8].contains(kind) => {
            whole(number).map_or_else(|| number.to_string(), |whole| whole.to_string())
        }
        Bound::Json(json) | Bound::List(_, json) if is_json => json.to_string(),
        Bound::Json(json) | Bound::List(_, json) => plain(json),
    }
}

impl ToSql for Bound {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Unconvertible> {
        if self.is_null() {
            return Ok(IsNull::Yes);
        }
        out.extend_from_slice(literal(self, kind).as_bytes());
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
