//! The time of day that goes with a date, in English and Chinese.

use std::sync::LazyLock;

use jiff::civil::Time;
use jiff::tz::Offset;
use regex::{Captures, Regex};

use super::spelled::{NUMERAL, number};
use crate::formats::pattern;

type TimeOfDay = (Time, Option<Offset>);

/// The pattern of a time of day with an optional offset. In it, `\w` stands for a numeral.
const CLOCK: &str = concat!(
    r"(?<half>凌晨|上午|早上|中午|下午|傍晚|晚上)?(?<h>[0-9]{1,2}|[零一二两三四五六七八九十]{1,3})",
    r"(?::(?<m>[0-9]{2})(?::(?<s>[0-9]{2})(?:\.(?<f>[0-9]{1,9}))?)? ?(?<half2>am|pm)?| ?(?<half3>am|pm)",
    r"|[点时](?:(?<m2>\w{1,3})分|(?<part>半|一刻|三刻)|整|钟)?)",
    r" ?(?:(?<utc>z|utc?|gmt)|(?<sign>[+-])(?<oh>[01][0-9]):?(?<om>[0-5][0-9])?)?",
);

/// Takes a time of day off either end of `text`. `None` means that it has one which cannot be read.
pub(super) fn split_time(text: &str) -> Option<(&str, Option<TimeOfDay>)> {
    static ORDERS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let clock = CLOCK.replace(r"\w", NUMERAL);
        [
            pattern(&format!(
                r"^(?<date>.*?(?:(?:[日号天)]|(?:周|星期|礼拜)[一二三四五六]) ?|[0-9]t|,? (?:at )?)){clock}$"
            )),
            pattern(&format!(r"^(?:at )?{clock},? (?:on )?(?:the )?(?<date>.+)$")),
        ]
    });
    let Some(parts) = ORDERS.iter().find_map(|order| order.captures(text)) else { return Some((text, None)) };
    let date = parts.name("date")?.as_str().trim_end_matches(" at ").trim_end_matches([' ', ',']);
    let before_t = date.strip_suffix('t').filter(|rest| rest.ends_with(|c: char| c.is_ascii_digit()));
    let time_of_day = (time(&parts)?, offset(&parts));
    Some((before_t.unwrap_or(date), Some(time_of_day)))
}

fn time(parts: &Captures<'_>) -> Option<Time> {
    let first = |names: &[&str]| names.iter().find_map(|name| parts.name(name)).map(|part| part.as_str());
    let field = |names: &[&str]| first(names).map_or(Some(0), |text| i8::try_from(number(text)?).ok());
    let hour = match (first(&["half", "half2", "half3"]), field(&["h"])?) {
        // A spoken hour such as 三点 is not read without its half of the day, since it may be in either.
        (None, 1..=12) if !first(&["h"])?.is_ascii() => return None,
        (None, hour) => hour,
        (Some("am"), 12) | (Some("凌晨"), 0) => 0,
        (Some("pm" | "中午" | "下午"), 12) => 12,
        (Some("am" | "凌晨" | "上午" | "早上"), hour @ 1..=11) => hour,
        (Some("pm" | "下午"), hour @ 1..=11) | (Some("傍晚" | "晚上"), hour @ 5..=11) => hour + 12,
        _ => return None,
    };
    let minute = match first(&["part"]) {
        Some("一刻") => 15,
        Some("半") => 30,
        Some(_) => 45,
        None => field(&["m", "m2"])?,
    };
    let nanoseconds = format!("{:0<9}", first(&["f"]).unwrap_or("0")).parse().ok()?;
    Time::new(hour, minute, field(&["s"])?, nanoseconds).ok()
}

fn offset(parts: &Captures<'_>) -> Option<Offset> {
    if parts.name("utc").is_some() {
        return Some(Offset::UTC);
    }
    let field = |name| parts.name(name).and_then(|part| number(part.as_str())).unwrap_or(0);
    let sign = if parts.name("sign")?.as_str() == "-" { -1 } else { 1 };
    Offset::from_seconds(sign * (field("oh") * 3600 + field("om") * 60)).ok()
}
