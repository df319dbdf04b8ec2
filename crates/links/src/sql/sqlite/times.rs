//! Dates and times on SQLite, which has no type for them.
//!
//! A column may hold `2025-03-04 12:00:00` as SQLite writes it, `2025-03-04T20:00:00+08:00` as applications do, or a
//! number. These do not sort together. So a comparison turns all its sides into instants, and a write follows its column.

use jiff::Timestamp;
use rusqlite::types::Value as Cell;

use crate::sql::query::{Draft, Piece, Values};
use crate::sql::roles::Role;
use crate::sql::statement::{Dialect, Placeholder, Statement};
use crate::sql::tokens::Span;
use crate::sql::values::{Bound, Declared};

/// The microseconds since 1970 of the time at `@`, or NULL if it is none.
///
/// SQLite's functions round to milliseconds, so a fraction in text is read apart. A number that is past the year 9999
/// as seconds counts as milliseconds. `auto` tells Unix seconds from Julian days.
const INSTANT: &str = " (CASE \
    WHEN typeof(@) = 'text' AND substr(@, 20, 1) = '.' THEN \
        unixepoch(substr(@, 1, 19) || ltrim(substr(@, 21), '0123456789')) * 1000000 \
        + CAST(CAST(substr(@, 20) AS REAL) * 1000000 + 0.0005 AS INTEGER) \
    WHEN CAST(@ AS INTEGER) BETWEEN 253402300800 AND 99999999999999 THEN CAST(@ AS INTEGER) * 1000 \
    ELSE CAST(round(unixepoch(@, 'auto', 'subsec') * 1000) AS INTEGER) * 1000 END) ";

/// How a time is written as text. It is always in UTC, so that such texts sort by time.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    separator: char,
    /// The fewest digits of a second's fraction.
    digits: usize,
    zone: &'static str,
}

/// Why the statement would compare the parameter `name` wrongly: it is a time, and its other side cannot be found.
pub(in crate::sql) fn misuse(statement: &Statement, name: &str, declared: &Declared) -> Option<String> {
    let is_untraced = |placeholder: &Placeholder| match &placeholder.role {
        Role::Compared { operands, .. } => operands.is_empty(),
        Role::Selected => true,
        _ => false,
    };
    let is_misused =
        statement.dialect == Dialect::Sqlite && declared.is_moment() && statement.uses_of(name).any(is_untraced);
    if !is_misused {
        return None;
    }
    Some(format!(
        "`:{name}` is a time, and it cannot be told what it is compared with; compare a column with `:{name}` itself, \
             or name the column's form, as `datetime(:{name})`, `unixepoch(:{name})` or `strftime('%FT%TZ', :{name})`"
    ))
}

/// `moment` in the unit of `sample`, a time that its column holds as a number. The ranges are those of [`INSTANT`].
pub(super) fn as_number(moment: Timestamp, sample: f64) -> Cell {
    const JULIAN_DAY_OF_1970: f64 = 2_440_587.5;
    const MILLISECONDS_IN_A_DAY: f64 = 86_400_000.0;
    match sample {
        1e6..5_373_484.5 => Cell::Real(moment.as_millisecond() as f64 / MILLISECONDS_IN_A_DAY + JULIAN_DAY_OF_1970),
        253_402_300_800.0.. => Cell::Integer(moment.as_millisecond()),
        _ => Cell::Integer(moment.as_second()),
    }
}

/// Makes each comparison with a date and time one of instants.
pub(in crate::sql) fn compare_as_instants(statement: &Statement, values: &Values<'_>, draft: &mut Draft) {
    let moments =
        statement.placeholders.iter().filter(|each| values.get(each.name.as_str()).is_some_and(Bound::has_moment));
    let mut operands: Vec<&Span> = moments.flat_map(|placeholder| placeholder.role.operands()).collect();
    // An operand may hold a comparison of its own, which must be rewritten before it is copied.
    operands.sort_by_key(|operand| (operand.len(), operand.start));
    operands.dedup();
    for operand in operands.into_iter().filter(|operand| !operand.is_empty()) {
        let pieces: Vec<Piece> = draft[operand.clone()].iter_mut().flat_map(std::mem::take).collect();
        let is_placeholder = operand.len() == 1 && statement.placeholders.iter().any(|each| each.at == operand.start);
        draft[operand.start] =
            if is_placeholder { pieces.into_iter().flat_map(parameter_as_instant).collect() } else { instant(&pieces) };
    }
}

fn parameter_as_instant(piece: Piece) -> Vec<Piece> {
    let Piece::Parameter(mut parameter) = piece else { return vec![piece] };
    let Bound::Moment(moment, _) = parameter.value else { return instant(&[Piece::Parameter(parameter)]) };
    let microseconds = moment.as_nanosecond().div_euclid(1000) as i64;
    parameter.value = Bound::Json(microseconds.into());
    vec![Piece::Parameter(parameter)]
}

fn instant(operand: &[Piece]) -> Vec<Piece> {
    let texts: Vec<Vec<Piece>> = INSTANT.split('@').map(|text| vec![text.into()]).collect();
    texts.join(operand)
}

impl Layout {
    /// That of `datetime()` and `CURRENT_TIMESTAMP`.
    pub(super) const OWN: Self = Self { separator: ' ', digits: 0, zone: "" };

    /// That of a time which a column already holds.
    pub(super) fn of(sample: &str) -> Option<Self> {
        let after_seconds = sample.get(19..)?.trim_start_matches('.');
        let zone = after_seconds.trim_start_matches(|c: char| c.is_ascii_digit());
        Some(Self {
            separator: if sample.contains('T') { 'T' } else { ' ' },
            digits: after_seconds.len() - zone.len(),
            zone: match zone {
                "" => "",
                "+00:00" => "+00:00",
                _ => "Z",
            },
        })
    }

    pub(super) fn write(self, moment: Timestamp) -> String {
        let Self { separator, digits, zone } = self;
        let in_utc = moment.to_string().replace('T', &separator.to_string());
        let in_utc = in_utc.trim_end_matches('Z');
        let (seconds, fraction) = in_utc.split_once('.').unwrap_or((in_utc, ""));
        // SQLite writes a fraction with three digits.
        let digits = if digits == 0 && !fraction.is_empty() { 3 } else { digits };
        if digits == 0 { format!("{seconds}{zone}") } else { format!("{seconds}.{fraction:0<digits$}{zone}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_written_in_utc_in_the_layout_of_its_column() {
        let cases = [
            ("2020-01-01 00:00:00", "2025-03-04T20:00:00+08:00", "2025-03-04 12:00:00"),
            ("2020-01-01 00:00:00", "2025-03-04T12:00:00.5Z", "2025-03-04 12:00:00.500"),
            ("2020-01-01T00:00:00.000000Z", "2025-03-04T12:00:00Z", "2025-03-04T12:00:00.000000Z"),
            ("2020-01-01T00:00:00+00:00", "2025-03-04T12:00:00Z", "2025-03-04T12:00:00+00:00"),
            ("2020-01-01T00:00:00+08:00", "2025-03-04T20:00:00+08:00", "2025-03-04T12:00:00Z"),
        ];
        for (sample, moment, expected) in cases {
            assert_eq!(Layout::of(sample).unwrap().write(moment.parse().unwrap()), expected);
        }
    }
}
