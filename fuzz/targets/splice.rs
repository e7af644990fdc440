//! Joins replies, separated by `~`, as attempts at one answer. Text may be dropped only from an attempt's start.
#![no_main]

use libfuzzer_sys::fuzz_target;
use waypost_config::ModelInfo;
use waypost_fuzz::{MEMORY, assert_json, dialects, pick, prepare, question, relay, text_of};
use waypost_providers::Api;
use waypost_providers::StreamResumer;

fuzz_target!(|input: &[u8]| {
    let [dialect, client, prefills, replies @ ..] = input else { return };
    let (dialect, api) =
        (pick(&dialects(), *dialect), pick(&[Api::Chat, Api::Responses, Api::Messages, Api::Gemini], *client));
    let model = ModelInfo { supports_prefill: Some(prefills % 2 == 1), ..ModelInfo::default() };
    let inbound = question(api, true);
    let mut splice = StreamResumer::new(&inbound, &MEMORY).unwrap();
    for reply in replies.split(|byte| *byte == b'~') {
        let rest = splice.continuation_request(&inbound, &model).unwrap();
        let prepared = prepare(rest.as_ref().unwrap_or(&inbound), &dialect, *prefills % 2).unwrap();
        assert_json(&prepared.body);

        let ((events, is_whole), mut out) = (relay(prepared, reply, usize::MAX), Vec::new());
        let is_done = splice.push(&events, &mut out).is_ok() && is_whole && splice.finish(&mut out).is_ok();
        let (heard, sent) = (text_of(api, &events).into_plain(), text_of(api, &out).into_plain());
        // Half a surrogate pair can't be decoded, so such text can't be compared.
        let is_comparable = !events.to_ascii_lowercase().windows(3).any(|bytes| bytes == br"\ud");
        let is_true = if is_done { heard.ends_with(&*sent) } else { heard.contains(&*sent) };
        assert!(is_true || !is_comparable, "{heard:?} became {sent:?}");
        if is_done || !splice.can_resume() {
            return;
        }
        splice.start_attempt(&inbound, &model);
    }
});
