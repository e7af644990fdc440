//! Parses the input as a job's schedule. Its due times must always advance, also across daylight saving changes.
#![no_main]

#[path = "../../plugins/cron/src/schedule.rs"]
mod schedule;

use jiff::{Timestamp, tz::TimeZone};
use libfuzzer_sys::fuzz_target;
use schedule::Schedule;
use waypost_fuzz::pick;

fuzz_target!(|input: &[u8]| {
    let [zone, day, hour, text @ ..] = input else { return };
    let zone = TimeZone::get(pick(&["UTC", "America/New_York", "Australia/Lord_Howe"], *zone)).unwrap();
    let Ok(schedule) = Schedule::parse(&String::from_utf8_lossy(text), zone) else { return };
    let mut mark = Timestamp::from_second(1_800_000_000 + i64::from(*day) * 172_800 + i64::from(*hour) * 675).unwrap();
    for _ in 0..4 {
        let Some(due) = schedule.next(mark) else { return };
        assert!(due > mark, "{due} follows {mark}");
        mark = schedule.mark(due, due);
    }
});
