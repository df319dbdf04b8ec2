use jiff::Timestamp;
use reach_core::Grain;

use super::Period;

const NOW: &str = "2025-03-05T10:20:30Z";

fn at(text: &str) -> Timestamp {
    text.parse().unwrap()
}

#[test]
fn a_period_has_whole_minutes_and_ends_now_at_the_latest() {
    let cases = [
        (None, NOW),
        (Some("2025-03-05T10:19:59Z"), "2025-03-05T10:19:00Z"),
        (Some("2025-03-05T10:20:10Z"), NOW),
        (Some("2026-01-01T00:00:00Z"), NOW),
    ];
    for (until, expected) in cases {
        let period = Period::new(at("2025-03-05T09:00:45Z"), until.map(at), at(NOW));
        assert_eq!(period.since, at("2025-03-05T09:00:00Z"));
        assert_eq!(period.until, at(expected), "{until:?}");
    }
}

#[test]
fn a_period_is_covered_exactly_once_by_the_fewest_tallies() {
    let cases = [
        ("2025-03-05T09:58:00Z", "2025-03-05T10:03:00Z", Grain::Week, 5),
        ("2025-03-03T22:59:00Z", "2025-03-05T02:01:00Z", Grain::Week, 1 + 1 + 1 + 2 + 1),
        ("2025-03-03T00:00:00Z", "2025-03-05T00:00:00Z", Grain::Hour, 48),
        // Any 13 days are one whole week and six other days.
        ("2025-02-01T00:00:00Z", "2025-02-14T00:00:00Z", Grain::Week, 1 + 6),
    ];
    for (since, until, coarsest, expected) in cases {
        let mut cover = Period::new(at(since), Some(at(until)), at(NOW)).cover(coarsest);
        cover.sort_by_key(|(_, starts)| starts.start);
        let mut reached = at(since).as_second();
        let mut tallies = 0;
        for (grain, starts) in cover {
            assert_eq!(starts.start, reached, "{since}");
            reached = starts.end;
            tallies += (starts.end - starts.start) / grain as i64;
        }
        assert_eq!(reached, at(until).as_second());
        assert_eq!(tallies, expected, "{since}");
    }
}
