//! Parses schedules and computes due times. Nothing here reads a clock.

use std::time::Duration;

use croner::{Cron, parser::CronParser};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, civil::DateTime};

const LONGEST_PERIOD: Duration = Duration::from_secs(366 * 86_400);

#[derive(Clone)]
pub(crate) enum Schedule {
    Every { seconds: i64 },
    Cron(Box<Cron>, TimeZone),
    Once(Timestamp),
}

impl Schedule {
    pub(crate) fn parse(text: &str, zone: TimeZone) -> Result<Self, String> {
        let text = text.trim();
        if let Some(period) = text.strip_prefix("every ") {
            let period = duration(period).filter(|period| period.subsec_nanos() == 0);
            let period = period.ok_or("`every` takes whole seconds up to a year, as in `every 30s` or `every 2h`")?;
            return Ok(Self::Every { seconds: period.as_secs().cast_signed() });
        }
        let local = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        if let Some(time) = text.parse().ok().or_else(local) {
            return Ok(Self::Once(time));
        }
        let cron = CronParser::new().parse(text);
        cron.map(|cron| Self::Cron(Box::new(cron), zone)).map_err(|error| {
            format!("the schedule is not like `0 9 * * 1-5`, `every 30m` or `2031-01-31T09:00` ({error})")
        })
    }

    /// The first due time after `mark`.
    pub(crate) fn next(&self, mark: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every { seconds } => Timestamp::from_second(mark.as_second() + seconds).ok(),
            Self::Cron(cron, zone) => {
                let mark = Timestamp::from_second(mark.as_second()).ok()?;
                let is_hourly = (0..24).all(|hour| cron.pattern.hour_match(hour).unwrap_or(false));
                if is_hourly { next_in_real_time(cron, zone, mark) } else { next_time_of_day(cron, zone, mark) }
            }
            Self::Once(time) => (*time > mark).then_some(*time),
        }
    }

    /// The mark to store after a run. It skips every missed time up to `now`, and keeps an interval's phase.
    pub(crate) fn mark(&self, due: Timestamp, now: Timestamp) -> Timestamp {
        let Self::Every { seconds } = self else { return now };
        Timestamp::from_second(now.as_second() - (now.as_second() - due.as_second()) % seconds).unwrap_or(now)
    }
}

/// For a pattern with specific hours. A time that a daylight-saving change skips runs right after the change, and a
/// time that it repeats runs only once, at its first occurrence.
fn next_time_of_day(cron: &Cron, zone: &TimeZone, mark: Timestamp) -> Option<Timestamp> {
    let mut local = zone.to_datetime(mark);
    loop {
        local = next_match(cron, local)?;
        let candidates = zone.to_ambiguous_timestamp(local);
        let is_skipped = matches!(candidates.offset(), AmbiguousOffset::Gap { .. });
        let earlier = candidates.earlier().ok()?;
        let time = if is_skipped { zone.following(earlier).next()?.timestamp() } else { earlier };
        if time > mark {
            return Some(time);
        }
    }
}

/// For a pattern that matches every hour. It runs at every wall-clock match, including those in a repeated hour.
fn next_in_real_time(cron: &Cron, zone: &TimeZone, mark: Timestamp) -> Option<Timestamp> {
    let (mut after, mut offset) = (mark, zone.to_offset(mark));
    let mut changes = zone.following(mark);
    loop {
        let time = offset.to_timestamp(next_match(cron, offset.to_datetime(after))?).ok()?;
        let Some(change) = changes.next().filter(|change| change.timestamp() <= time) else { return Some(time) };
        (after, offset) = (change.timestamp().checked_sub(SignedDuration::from_secs(1)).ok()?, change.offset());
    }
}

/// The next matching wall-clock time, ignoring daylight-saving changes.
fn next_match(cron: &Cron, after: DateTime) -> Option<DateTime> {
    let after = TimeZone::UTC.to_timestamp(after).ok()?.to_zoned_datetime(TimeZone::UTC);
    Some(TimeZone::UTC.to_datetime(cron.find_next_occurrence(&after, false).ok()?.timestamp()))
}

/// Parses a duration from one second to one year.
pub(crate) fn duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|time| (Duration::from_secs(1)..=LONGEST_PERIOD).contains(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Schedule, String> {
        Schedule::parse(text, TimeZone::get("America/New_York").unwrap())
    }

    /// The due times, in UTC, for a server that runs each job on time.
    fn runs(text: &str, from: &str, count: usize) -> Vec<String> {
        runs_in("America/New_York", text, from, count)
    }

    fn runs_in(zone: &str, text: &str, from: &str, count: usize) -> Vec<String> {
        let schedule = Schedule::parse(text, TimeZone::get(zone).unwrap()).unwrap();
        let after = |due: &Timestamp| schedule.next(schedule.mark(*due, *due + jiff::SignedDuration::from_millis(700)));
        let times = std::iter::successors(schedule.next(from.parse().unwrap()), after);
        times.take(count).map(|time| time.strftime("%d %H:%M").to_string()).collect()
    }

    #[test]
    fn a_time_that_the_clocks_skip_runs_as_they_land() {
        assert_eq!(runs("30 2 * * *", "2027-03-13T00:00Z", 3), ["13 07:30", "14 07:00", "15 06:30"]);
        assert_eq!(runs("30 2,14 * * *", "2027-03-14T00:00Z", 2), ["14 07:00", "14 18:30"]);
    }

    #[test]
    fn a_time_that_the_clocks_repeat_runs_once_and_an_hourly_job_every_hour() {
        assert_eq!(runs("30 1 * * *", "2027-11-07T00:00Z", 2), ["07 05:30", "08 06:30"]);
        assert_eq!(runs("0 * * * *", "2027-11-07T04:30Z", 3), ["07 05:00", "07 06:00", "07 07:00"]);
        // Starts in the repeated hour, before 01:30 comes round a second time.
        assert_eq!(runs("30 1 * * *", "2027-11-07T06:10Z", 1), ["08 06:30"]);
    }

    #[test]
    fn steps_within_a_changed_hour_are_neither_skipped_nor_doubled() {
        let runs = |text, from, count| runs_in("Europe/Berlin", text, from, count);
        for text in ["*/15 2 * * *", "0,15,30,45 2 * * *", "0 0-59/15 2 * * *"] {
            assert_eq!(runs(text, "2027-03-27T01:40Z", 3), ["27 01:45", "28 01:00", "29 00:00"]);
            let repeated_hour = ["31 00:00", "31 00:15", "31 00:30", "31 00:45", "01 01:00"];
            assert_eq!(runs(text, "2027-10-30T12:00Z", 5), repeated_hour);
            assert_eq!(runs(text, "2027-10-31T01:05Z", 1), ["01 01:00"]);
        }
        assert_eq!(runs("*/30 2-3 * * *", "2027-03-28T00:00Z", 3), ["28 01:00", "28 01:30", "29 00:00"]);
        assert_eq!(runs("0 */2 * * *", "2027-03-27T22:00Z", 3), ["27 23:00", "28 01:00", "28 02:00"]);
        assert_eq!(runs("0 */2 * * *", "2027-10-30T21:00Z", 3), ["30 22:00", "31 00:00", "31 03:00"]);
        // Santiago skips midnight, and Lord Howe Island half an hour.
        assert_eq!(runs_in("America/Santiago", "*/20 0 * * *", "2027-09-04T12:00Z", 2), ["05 04:00", "06 03:00"]);
        assert_eq!(runs_in("Australia/Lord_Howe", "*/20 2 * * *", "2027-10-02T12:00Z", 2), ["02 15:30", "02 15:40"]);
    }

    #[test]
    fn a_job_for_every_hour_keeps_its_interval_all_year() {
        for (text, seconds) in [("*/20 * * * *", 1200), ("10 0-23 * * *", 3600)] {
            for zone in ["Europe/Berlin", "America/Santiago"] {
                let schedule = Schedule::parse(text, TimeZone::get(zone).unwrap()).unwrap();
                let mut time = schedule.next("2027-01-01T00:00Z".parse().unwrap()).unwrap();
                for _ in 0..365 * 86_400 / seconds {
                    let next = schedule.next(time).unwrap();
                    assert_eq!(next.as_second() - time.as_second(), seconds, "{text} in {zone} after {time}");
                    time = next;
                }
            }
        }
    }

    #[test]
    fn one_time_is_local_unless_it_has_an_offset() {
        assert_eq!(runs("2027-01-31T09:00", "2027-01-01T00:00Z", 2), ["31 14:00"]);
        assert_eq!(runs("2027-01-31T09:00Z", "2027-01-01T00:00Z", 2), ["31 09:00"]);
    }

    #[test]
    fn a_late_run_drops_the_backlog_and_keeps_the_beat() {
        let [due, now, next] = ["01T00:10", "09T07:25", "09T07:40"].map(|at| format!("2027-01-{at}Z").parse().unwrap());
        for schedule in ["every 30 minutes", "10,40 * * * *"].map(|text| parse(text).unwrap()) {
            assert_eq!(schedule.next(schedule.mark(due, now)), Some(next));
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "30m", "every", "every 0s", "every 1500ms", "every 9999y", "61 * * * *", "* *", "é * * * *"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
