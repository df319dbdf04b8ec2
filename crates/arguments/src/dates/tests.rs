use jiff::tz::TimeZone;

use super::{Layout, Meaning, Moment, read, spelled};

/// Reads `text` in New York on Wednesday, March 5, 2025.
fn meaning(text: &str, layout: &Layout) -> Meaning {
    let now = "2025-03-05T17:00:00Z".parse().unwrap();
    read(text, layout, &Moment { now, zone: Some(TimeZone::get("America/New_York").unwrap()) })
}

fn unsure(readings: &[&str]) -> Meaning {
    Meaning::Unsure(readings.iter().map(|reading| (*reading).to_owned()).collect())
}

#[test]
fn a_phrase_gives_every_day_that_it_may_mean() {
    let cases = [
        ("next Friday", unsure(&["2025-03-07", "2025-03-14"])),
        ("next Monday", unsure(&["2025-03-10"])),
        ("last Monday", unsure(&["2025-03-03", "2025-02-24"])),
        ("上周日", unsure(&["2025-03-02"])),
        ("in two weeks", unsure(&["2025-03-19"])),
        ("last 7 days", unsure(&["2025-02-27", "2025-03-05"])),
        ("last quarter", unsure(&["2024-10-01", "2024-12-31"])),
        ("去年9月3日", unsure(&["2024-09-03"])),
        ("2024-02-29", Meaning::Certain("2024-02-29".to_owned())),
        ("2025-02-29", Meaning::Impossible),
        ("soon", Meaning::Unreadable),
    ];
    for (text, expected) in cases {
        assert_eq!(meaning(text, &Layout::Strftime(Layout::DAY.to_owned())), expected, "{text}");
    }
}

#[test]
fn a_local_time_is_certain_unless_the_clocks_skip_or_repeat_it() {
    let cases = [
        ("2025-03-08 02:30", Meaning::Certain("2025-03-08T02:30:00-05:00".to_owned())),
        ("2025-03-09 02:30", unsure(&["2025-03-09T03:30:00-04:00"])),
        ("2025-11-02 01:30", unsure(&["2025-11-02T01:30:00-04:00"])),
    ];
    for (text, expected) in cases {
        assert_eq!(meaning(text, &Layout::Rfc3339), expected, "{text}");
    }
}

#[test]
fn numbers_are_read_in_digits_and_in_chinese() {
    let cases = [
        ("07", Some(7)),
        ("二〇二四", Some(2024)),
        ("两", Some(2)),
        ("十", Some(10)),
        ("十二", Some(12)),
        ("三十一", Some(31)),
        ("", None),
        ("may", None),
        ("99999999999", None),
    ];
    for (text, expected) in cases {
        assert_eq!(spelled::number(text), expected, "{text}");
    }
}
