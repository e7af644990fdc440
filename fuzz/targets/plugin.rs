//! Parses the input as a line from a plugin, and its result as what the plugin registers.
#![no_main]
#![expect(dead_code, reason = "only the parsing of these modules is used")]

#[path = "../../plugins/external/src/process/message.rs"]
mod message;
#[path = "../../plugins/external/src/registration.rs"]
mod registration;

use libfuzzer_sys::fuzz_target;
use message::{Message, parse};
use registration::Registration;
use serde_json::Value;

fuzz_target!(|line: &[u8]| {
    let Ok(message) = serde_json::from_slice::<Message>(line) else { return };
    let (Ok(params), Ok(result)) = (parse(message.params), parse(message.result)) else { return };
    if let Ok(whole @ Value::Object(_)) = serde_json::from_slice(line) {
        assert_eq!([&params, &result], [&whole["params"], &whole["result"]]);
    }
    let Ok(registered) = serde_json::from_value::<Registration>(result) else { return };
    assert!(registered.hook_points().count() <= registered.hooks.len());
    for spec in &registered.providers {
        spec.retirements.keys().for_each(|model| _ = spec.retirement(model));
    }
});
