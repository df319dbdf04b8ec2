//! Dates that depend on today, in English and Chinese. A week begins on Monday.

use std::sync::LazyLock;

use jiff::civil::Date;
use jiff::{Span, ZonedDateTime};
use regex::Regex;

use super::Said;
use super::clock::split_time;
use super::spelled::{NUMERAL, WEEKDAYS, day, month, number};
use crate::formats::pattern;

#[derive(Debug, Clone, Copy)]
enum Unit {
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

/// Phrases for one whole unit, by how many units from the present one it lies.
const PHRASES: [(Unit, i32, &[&str]); 21] = [
    (Unit::Day, -3, &["大前天"]),
    (Unit::Day, -2, &["day before yesterday", "前天"]),
    (Unit::Day, -1, &["yesterday", "昨天", "昨日"]),
    (Unit::Day, 0, &["today", "今天", "今日"]),
    (Unit::Day, 1, &["tomorrow", "明天", "明日"]),
    (Unit::Day, 2, &["day after tomorrow", "后天"]),
    (Unit::Day, 3, &["大后天"]),
    (Unit::Week, -1, &["last week", "previous week", "上周", "上星期", "上个星期"]),
    (Unit::Week, 0, &["this week", "本周", "这周", "这星期", "这个星期"]),
    (Unit::Week, 1, &["next week", "下周", "下星期", "下个星期"]),
    (Unit::Month, -2, &["month before last", "上上个月", "上上月"]),
    (Unit::Month, -1, &["last month", "previous month", "上个月", "上月", "上個月"]),
    (Unit::Month, 0, &["this month", "current month", "本月", "这个月", "当月"]),
    (Unit::Month, 1, &["next month", "下个月", "下月", "下個月"]),
    (Unit::Quarter, -1, &["last quarter", "previous quarter", "上季度", "上个季度"]),
    (Unit::Quarter, 0, &["this quarter", "本季度", "这个季度"]),
    (Unit::Quarter, 1, &["next quarter", "下季度", "下个季度"]),
    (Unit::Year, -2, &["前年"]),
    (Unit::Year, -1, &["last year", "previous year", "去年"]),
    (Unit::Year, 0, &["this year", "今年"]),
    (Unit::Year, 1, &["next year", "明年"]),
];

/// What `text` may mean when said at `now`, or `None` if it is no phrase known here.
pub(super) fn read(text: &str, now: &ZonedDateTime) -> Option<Vec<Said>> {
    if matches!(text, "now" | "现在") {
        return Some(vec![Said::Time(now.datetime().with().subsec_nanosecond(0).build().ok()?, Some(now.offset()))]);
    }
    let (text, time) = split_time(text.strip_prefix("the ").unwrap_or(text))?;
    let today = now.date();
    let one = phrase(text, today).or_else(|| counted(text, today)).or_else(|| without_year(text, today));
    let readings = one.map(|said| vec![said]).or_else(|| weekday(text, today))?;
    let timed = |said| match (said, time) {
        (Said::Day(day), Some((time, offset))) => Said::Time(day.to_datetime(time), offset),
        (said, _) => said,
    };
    Some(readings.into_iter().map(timed).collect())
}

fn phrase(text: &str, today: Date) -> Option<Said> {
    let (unit, count, _) = PHRASES.iter().find(|(_, _, phrases)| phrases.contains(&text))?;
    let first = unit.shift(unit.start(today)?, *count)?;
    let last = unit.shift(first, 1)?.yesterday().ok()?;
    Some(if first == last { Said::Day(first) } else { Said::Range(first, last) })
}

/// "3 days ago", "in two weeks", "last 7 days", 三天前, 最近7天.
fn counted(text: &str, today: Date) -> Option<Said> {
    static COUNTED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(
            r"^(?<lead>in|last|past|最近|近|过去)? ?(?<count>{NUMERAL}{{1,4}}|[a-z]{{1,5}}) ?个?(?<unit>day|week|month|year|天|周|星期|月|年)s? ?(?<tail>ago|from now|later|[之以]?前|[之以]?后)?$"
        ))
    });
    const WORDS: [&str; 11] = ["a", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];
    let parts = COUNTED.captures(text)?;
    let part = |name| parts.name(name).map(|part| part.as_str());
    let word = |text| WORDS.iter().position(|word| *word == text).map(|position| position.max(1) as i32);
    let count = part("count").and_then(|text| number(text).or_else(|| word(text)))?;
    let unit = match part("unit")? {
        "day" | "天" => Unit::Day,
        "week" | "周" | "星期" => Unit::Week,
        "month" | "月" => Unit::Month,
        _ => Unit::Year,
    };
    match (part("lead"), part("tail")) {
        (None, Some(tail)) if tail == "ago" || tail.ends_with('前') => unit.shift(today, -count).map(Said::Day),
        (None, Some(_)) | (Some("in"), None) => unit.shift(today, count).map(Said::Day),
        (Some(_), None) => Some(Said::Range(unit.shift(today, -count)?.tomorrow().ok()?, today)),
        _ => None,
    }
}

/// "March 4", "September", 3月4日, 去年9月.
fn without_year(text: &str, today: Date) -> Option<Said> {
    static SPELLINGS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            pattern(r"^(?<m>[a-z]{3,9})\.?(?: (?<d>[0-9]{1,2})(?:st|nd|rd|th)?)?$"),
            pattern(r"^(?<d>[0-9]{1,2})(?:st|nd|rd|th)? (?:of )?(?<m>[a-z]{3,9})$"),
            pattern(&format!(r"^(?<y>[去今明]年)?(?<m>{NUMERAL}{{1,2}})月份?(?:(?<d>{NUMERAL}{{1,3}})[日号])?$")),
        ]
    });
    let parts = SPELLINGS.iter().find_map(|pattern| pattern.captures(text))?;
    let part = |name| parts.name(name).map(|part| part.as_str());
    let years_ahead = match part("y") {
        Some("明年") => 1,
        Some("去年") => -1,
        _ => 0,
    };
    let year = i32::from(today.year()) + years_ahead;
    let month = month(part("m")?)?;
    match part("d") {
        Some(text) => day(year, month, number(text)?).map(Said::Day),
        None => day(year, month, 1).map(Said::Month),
    }
}

/// The days that a weekday's name may mean. "Next Friday" is the coming one to some people and next week's to
/// others, so both are given.
fn weekday(text: &str, today: Date) -> Option<Vec<Said>> {
    static CHINESE: LazyLock<Regex> =
        LazyLock::new(|| pattern("^([上本这下]?)个?(?:周|星期|礼拜)([一二三四五六日天])$"));
    let (lead, index) = match CHINESE.captures(text).map(|parts| parts.extract()) {
        Some((_, [lead, name])) => (lead, number(name).unwrap_or(7) - 1),
        None => {
            let (lead, name) = text.rsplit_once(' ').unwrap_or(("", text));
            (lead, WEEKDAYS.iter().position(|weekday| *weekday == name)? as i32)
        }
    };
    let this_week = Unit::Day.shift(Unit::Week.start(today)?, index)?;
    let weeks: &[i32] = match lead {
        "上" => &[-1],
        "下" => &[1],
        "本" | "这" | "this" => &[0],
        "last" if this_week < today => &[0, -1],
        "last" => &[-1],
        "next" if this_week > today => &[0, 1],
        "next" => &[1],
        "" if this_week < today => &[0, 1],
        "" => &[0, -1],
        _ => return None,
    };
    weeks.iter().map(|weeks| Unit::Week.shift(this_week, *weeks).map(Said::Day)).collect()
}

impl Unit {
    fn start(self, today: Date) -> Option<Date> {
        match self {
            Self::Day => Some(today),
            Self::Week => Self::Day.shift(today, -i32::from(today.weekday().to_monday_zero_offset())),
            Self::Month => Some(today.first_of_month()),
            Self::Quarter => Self::Month.shift(today.first_of_month(), -i32::from((today.month() - 1) % 3)),
            Self::Year => Some(today.first_of_year()),
        }
    }

    fn shift(self, day: Date, count: i32) -> Option<Date> {
        let span = match self {
            Self::Day => Span::new().try_days(count),
            Self::Week => Span::new().try_weeks(count),
            Self::Month => Span::new().try_months(count),
            Self::Quarter => Span::new().try_months(count * 3),
            Self::Year => Span::new().try_years(count),
        };
        day.checked_add(span.ok()?).ok()
    }
}
