//! Compares the JSON index with `serde_json`, on the input as one document and on each line as a stream event.
#![no_main]

use libfuzzer_sys::fuzz_target;
use serde::de::IgnoredAny;
use serde_json::Value;
use waypost_providers::framing::{Frame, Framer};
use waypost_providers::json::{Index, Json, Text, Unreadable};

fuzz_target!(|text: &str| {
    match Index::default().read(text) {
        Err(Unreadable::TooDeep) => {}
        Err(_) => assert!(serde_json::from_str::<IgnoredAny>(text).is_err()),
        Ok(json) => agrees(json, text),
    }
    let events: String = text.lines().map(|line| format!("data: {line}\n\n")).collect();
    _ = Framer::default().push(events.as_bytes(), |frame| {
        if let Frame::Event { data, .. } = frame {
            agrees(data, data.raw());
        }
        Ok(())
    });
    assert_eq!(Text::plain(text).to_plain(), text);
});

fn agrees(json: Json<'_>, text: &str) {
    serde_json::from_str::<IgnoredAny>(text).unwrap();
    // A `Value` can't hold a lone surrogate, a huge number or deep nesting.
    if let Ok(theirs) = serde_json::from_str::<Value>(text) {
        assert_eq!(value_of(json), theirs);
    }
}

fn value_of(json: Json<'_>) -> Value {
    match json.str() {
        Some(text) => text.into(),
        None if json.is_array() => json.items().map(value_of).collect(),
        None if json.is_object() => json.fields().map(|(key, value)| (key.str().unwrap(), value_of(value))).collect(),
        None => serde_json::from_str(json.raw()).unwrap(),
    }
}
