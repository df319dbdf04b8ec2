//! Reads a date as people write it, and writes it as the upstream wants it.

mod clock;
mod relative;
mod spelled;
#[cfg(test)]
mod tests;

use jiff::civil::{Date, DateTime, Time, date};
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};
use serde_json::Value;

use crate::formats::Format;
use crate::shape::{Shape, distinct};

/// No date is longer than this, so longer text is not searched for one.
const MAX_LENGTH: usize = 64;

/// The steps of work in trying every spelling of a date.
const READING_STEPS: usize = 200;

/// The present, as the caller sees it.
#[derive(Debug)]
pub(crate) struct Moment {
    pub(crate) now: Timestamp,
    /// Unknown unless the caller or the operator names one.
    pub(crate) zone: Option<TimeZone>,
}

impl Moment {
    /// Stands in for the present when settings are checked, where there is no call and no clock.
    pub(crate) const EPOCH: Self = Self { now: Timestamp::UNIX_EPOCH, zone: None };

    fn local(&self) -> ZonedDateTime {
        self.now.to_zoned_datetime(self.zone.clone().unwrap_or(TimeZone::UTC))
    }
}

/// How the upstream wants a date written.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Layout {
    Rfc3339,
    Strftime(String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Precision {
    Month,
    Day,
    Time,
}

/// What a text says, before any layout is considered.
#[derive(Debug, Clone, PartialEq)]
enum Said {
    /// The month that begins on this day.
    Month(Date),
    Day(Date),
    Time(DateTime, Option<Offset>),
    /// The first and the last day of a stretch.
    Range(Date, Date),
}

/// What a text may mean in the wanted layout.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Meaning {
    Certain(String),
    /// These readings need the user's word.
    Unsure(Vec<String>),
    /// It is spelled like a date that the calendar does not have.
    Impossible,
    Unreadable,
}

impl Meaning {
    pub(crate) fn certain(self) -> Option<String> {
        match self {
            Self::Certain(text) => Some(text),
            _ => None,
        }
    }
}

/// The layout that one branch of a schema asks for, if it asks for a date.
pub(crate) fn wanted(branch: &Shape<'_>) -> Option<Layout> {
    let strftime = |layout: &str| Layout::Strftime(layout.to_owned());
    match branch.keyword("format").and_then(Value::as_str) {
        Some("date-time") => Some(Layout::Rfc3339),
        Some("date") => Some(strftime(Layout::DAY)),
        Some(keyword) if let Some(Format::Date(layout)) = Format::from_keyword(keyword) => {
            Some(Layout::Strftime(layout))
        }
        // Documents have no format for a month, so they use a pattern.
        _ if branch.keyword("pattern").is_some() && !branch.fits(&"2024".into()) => {
            let layouts = [Layout::DAY, Layout::MONTH].map(strftime);
            let mut fitting = layouts.into_iter().filter(|layout| branch.fits(&layout.example().into()));
            match (fitting.next(), fitting.next()) {
                (Some(only), None) => Some(only),
                _ => None,
            }
        }
        _ => None,
    }
}

/// What `text` may mean, written in `layout`. A date that depends on today is never certain.
pub(crate) fn read(text: &str, layout: &Layout, moment: &Moment) -> Meaning {
    if text.len() > MAX_LENGTH {
        return Meaning::Unreadable;
    }
    reach_core::work::charge(READING_STEPS);
    let text = reach_core::text::one_line(&text.to_lowercase());
    let now = moment.local();
    let (readings, is_absolute) = match (spelled::read(&text), relative::read(&text, &now)) {
        (Some(readings), _) => (readings, true),
        (None, Some(readings)) => (readings, false),
        (None, None) => return Meaning::Unreadable,
    };
    let written: Vec<_> = readings.iter().map(|said| layout.write_all(said, moment)).collect();
    let certain = is_absolute && written.iter().all(|(_, exact)| *exact);
    match distinct(written.into_iter().flat_map(|(texts, _)| texts)).as_slice() {
        [] => Meaning::Impossible,
        [only] if certain => Meaning::Certain(only.clone()),
        several => Meaning::Unsure(several.to_vec()),
    }
}

impl Layout {
    const DAY: &str = "%Y-%m-%d";
    pub(crate) const MONTH: &str = "%Y-%m";

    /// Whether a date written in `layout` can be read back.
    pub(crate) fn is_usable(layout: &str) -> bool {
        let layout = Self::Strftime(layout.to_owned());
        layout.accepts(&layout.example())
    }

    pub(crate) fn example(&self) -> String {
        let moment = date(2024, 9, 30).at(14, 5, 0, 0).to_zoned_datetime(TimeZone::UTC);
        moment.ok().and_then(|moment| self.write(&moment)).unwrap_or_default()
    }

    pub(crate) fn is_month(&self) -> bool {
        self.precision() == Precision::Month
    }

    pub(crate) fn has_time(&self) -> bool {
        self.precision() == Precision::Time
    }

    /// Whether `text` is a real date, written exactly as this layout writes it.
    pub(crate) fn accepts(&self, text: &str) -> bool {
        let Self::Strftime(layout) = self else { return text.parse::<Timestamp>().is_ok() };
        let rewritten = || {
            let parts = strtime::parse(layout, text).ok()?;
            let day = Date::new(parts.year()?, parts.month()?, parts.day().unwrap_or(1)).ok()?;
            let zone = parts.offset().map_or(TimeZone::UTC, TimeZone::fixed);
            self.write(&day.to_datetime(parts.to_time().ok()?).to_zoned_datetime(zone).ok()?)
        };
        rewritten().is_some_and(|rewritten| rewritten == text)
    }

    /// The finest unit that the layout shows, found by writing moments that differ in that unit.
    fn precision(&self) -> Precision {
        if *self == Self::Rfc3339 {
            return Precision::Time;
        }
        let write = |moment: DateTime| self.write(&moment.to_zoned_datetime(TimeZone::UTC).ok()?);
        let start = write(date(2024, 9, 1).at(0, 0, 0, 0));
        if start != write(date(2024, 9, 1).at(13, 1, 0, 0)) {
            Precision::Time
        } else if start != write(date(2024, 9, 2).at(0, 0, 0, 0)) {
            Precision::Day
        } else {
            Precision::Month
        }
    }

    fn write(&self, moment: &ZonedDateTime) -> Option<String> {
        let layout = match self {
            Self::Rfc3339 if moment.offset().is_zero() => "%Y-%m-%dT%H:%M:%S%.fZ",
            Self::Rfc3339 => "%Y-%m-%dT%H:%M:%S%.f%:z",
            Self::Strftime(layout) => layout,
        };
        strtime::format(layout, moment).ok()
    }

    /// The ways to write what was said, and whether nothing had to be assumed or dropped.
    fn write_all(&self, said: &Said, moment: &Moment) -> (Vec<String>, bool) {
        let precision = self.precision();
        let whole_days = |first: Date, last: Date| vec![first.at(0, 0, 0, 0), last.at(23, 59, 59, 0)];
        let (times, offset, exact) = match *said {
            Said::Month(first) => (whole_days(first, first.last_of_month()), None, precision == Precision::Month),
            Said::Day(day) => (whole_days(day, day), None, precision == Precision::Day),
            Said::Range(first, last) => (whole_days(first, last), None, false),
            Said::Time(time, offset) if precision != Precision::Time => {
                (vec![time], offset, precision == Precision::Day && time.time() == Time::midnight())
            }
            Said::Time(time, offset) => {
                (vec![time], offset, self.keeps_zone(time, offset, moment) && self.keeps_seconds(time))
            }
        };
        let zone = offset.map_or_else(|| moment.local().time_zone().clone(), TimeZone::fixed);
        let written = times.into_iter().filter_map(|time| self.write(&time.to_zoned_datetime(zone.clone()).ok()?));
        (written.collect(), exact)
    }

    /// Whether `time` has no seconds that the layout leaves out. Their fraction may go.
    fn keeps_seconds(&self, time: DateTime) -> bool {
        let write = |second| self.write(&date(2024, 9, 1).at(0, 0, second, 0).to_zoned_datetime(TimeZone::UTC).ok()?);
        time.second() == 0 || write(0) != write(1)
    }

    /// Whether the layout can say this time without a guess at its zone and without losing it.
    fn keeps_zone(&self, time: DateTime, offset: Option<Offset>, moment: &Moment) -> bool {
        let has_offset = match self {
            Self::Rfc3339 => true,
            Self::Strftime(layout) => layout.contains("%z") || layout.contains("%:z"),
        };
        // A local time can be skipped or repeated when the clocks change.
        let is_plain = |zone: &TimeZone| !zone.to_ambiguous_timestamp(time).is_ambiguous();
        match (has_offset, offset) {
            (_, Some(_)) => has_offset,
            (true, None) => moment.zone.as_ref().is_some_and(is_plain),
            (false, None) => moment.zone.as_ref().is_none_or(is_plain),
        }
    }
}
