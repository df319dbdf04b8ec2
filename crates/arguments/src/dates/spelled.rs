//! Dates that are written out in full, in English and Chinese.

use std::sync::LazyLock;

use jiff::civil::Date;
use regex::Regex;

use super::Said;
use super::clock::split_time;
use crate::formats::pattern;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

pub(super) const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// In each, `y` is the year, `m` the month and `d` the day; `a` and `b` are those two in an unknown order.
const SPELLINGS: [&str; 11] = [
    r"(?<y>[0-9]{4})[-/.](?<m>[0-9]{1,2})[-/.](?<d>[0-9]{1,2})",
    r"(?<y>[0-9]{4})(?<m>[0-9]{2})(?<d>[0-9]{2})",
    r"(?<y>[0-9]{4}|[〇零一二三四五六七八九]{4}) ?年 ?(?<m>\w{1,3}?) ?月份?(?: ?(?<d>\w{1,3}?) ?[日号])?",
    r"(?<a>[0-9]{1,2})[-/.](?<b>[0-9]{1,2})[-/.](?<y>[0-9]{4})",
    r"(?<m>[a-z]{3,9})\.? (?<d>[0-9]{1,2})(?:st|nd|rd|th)?,? (?<y>[0-9]{4})",
    r"(?<d>[0-9]{1,2})(?:st|nd|rd|th)?[- ](?:of )?(?<m>[a-z]{3,9})\.?,?[- ](?<y>[0-9]{4})",
    r"(?<y>[0-9]{4})[-/](?<m>[0-9]{1,2})",
    r"(?<y>[0-9]{4})\.(?<m>0?[1-9]|1[0-2])",
    r"(?<y>(?:19|20)[0-9]{2})(?<m>[0-9]{2})",
    r"(?<m>[0-9]{1,2})[-/](?<y>[0-9]{4})",
    r"(?<m>[a-z]{3,9})\.?,?[- ](?<y>[0-9]{4})",
];

/// Every reading that the calendar has, or `None` if `text` is not spelled like a date.
pub(super) fn read(text: &str) -> Option<Vec<Said>> {
    static PATTERNS: LazyLock<Vec<Regex>> =
        LazyLock::new(|| SPELLINGS.iter().map(|s| pattern(&format!("^{}$", s.replace(r"\w", NUMERAL)))).collect());
    let (text, time) = split_time(text)?;
    let (text, weekday) = split_weekday(text);
    let parts = PATTERNS.iter().find_map(|pattern| pattern.captures(text))?;
    let part = |name| parts.name(name).map(|part| part.as_str());
    let year = number(part("y")?)?;
    let orders = match (part("a"), part("b")) {
        (Some(a), Some(b)) => vec![(a, Some(b)), (b, Some(a))],
        _ => vec![(part("m")?, part("d"))],
    };
    let mut readings = Vec::new();
    for (month_text, day_text) in orders {
        let day_of_month = day_text.map_or(Some(1), number)?;
        let Some(day) = day(year, month(month_text)?, day_of_month) else { continue };
        if weekday.is_some_and(|named| named != i32::from(day.weekday().to_monday_one_offset())) {
            continue;
        }
        readings.push(match (day_text, time) {
            (None, _) => Said::Month(day),
            (Some(_), None) => Said::Day(day),
            (Some(_), Some((time, offset))) => Said::Time(day.to_datetime(time), offset),
        });
    }
    Some(readings)
}

/// Takes the name of a weekday off a date, and gives its number, with Monday as 1.
fn split_weekday(text: &str) -> (&str, Option<i32>) {
    static NAMED: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            pattern(r"^(?<name>[a-z]{3,9})\.?,? (?:the )?(?<date>.+)$"),
            pattern(r"^(?:周|星期|礼拜)(?<name>[一二三四五六日天]),? ?(?<date>.+)$"),
            pattern(r"^(?<date>.+?),? ?\(?(?:周|星期|礼拜)(?<name>[一二三四五六日天])\)?$"),
        ]
    });
    let split = |spelling: &Regex| {
        let parts = spelling.captures(text)?;
        let weekday = match parts.name("name")?.as_str() {
            name if name.is_ascii() => WEEKDAYS.iter().position(|weekday| weekday.starts_with(name))? as i32 + 1,
            name => number(name).unwrap_or(7),
        };
        Some((parts.name("date")?.as_str(), Some(weekday)))
    };
    NAMED.iter().find_map(split).unwrap_or((text, None))
}

/// One digit, Arabic or Chinese.
pub(super) const NUMERAL: &str = "[0-9〇零一二两三四五六七八九十]";

pub(super) fn day(year: i32, month: i32, day: i32) -> Option<Date> {
    Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()
}

/// A month's number, from that number or from its English name, which may be cut short.
pub(super) fn month(text: &str) -> Option<i32> {
    if let Some(number) = number(text) {
        return Some(number);
    }
    let index = MONTHS.iter().position(|name| text.len() >= 3 && name.starts_with(text))?;
    Some(index as i32 + 1)
}

/// A number in Arabic digits, in Chinese digits (二〇二四), or in Chinese words below a hundred (三十一).
pub(super) fn number(text: &str) -> Option<i32> {
    let digit = |c: char| match c {
        '零' => Some(0),
        '两' => Some(2),
        _ => c.to_digit(10).or_else(|| "〇一二三四五六七八九".chars().position(|d| d == c).map(|d| d as u32)),
    };
    let digits = |text: &str| text.chars().try_fold(0i32, |sum, c| sum.checked_mul(10)?.checked_add(digit(c)? as i32));
    match text.split_once('十') {
        Some(("", units)) => digits(units)?.checked_add(10),
        Some((tens, units)) => digits(tens)?.checked_mul(10)?.checked_add(digits(units)?),
        None if text.is_empty() => None,
        None => digits(text),
    }
}
