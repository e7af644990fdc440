//! Holds the input as a provider's stream. No call may reach the client before it is judged, and after an edit the
//! client must get exactly the edited calls.
#![no_main]

use libfuzzer_sys::fuzz_target;
use serde_json::{Map, Value};
use waypost_fuzz::{MEMORY, dialects, pick, prepare, question, relay, text_of};
use waypost_providers::{Api::*, HeldStream, WholeAnswer};

fuzz_target!(|input: &[u8]| {
    let [dialect, client, _, reply @ ..] = input else { return };
    let api = pick(&[Chat, Responses, Messages, Gemini], *client);
    let inbound = question(api, true);
    let Ok(prepared) = prepare(&inbound, &pick(&dialects(), *dialect), 0) else { return };
    let (events, true) = relay(prepared, reply, usize::MAX) else { return };

    let (mut held, mut sent) = (HeldStream::new(&inbound, &MEMORY), Vec::new());
    let Ok(answer) = held.push(&events, &mut sent).and_then(|()| held.answer()) else { return };
    let Some(answer) = answer else {
        return assert!(WholeAnswer::read(&inbound, &events).map_or(true, |whole| whole.calls().is_empty()));
    };
    let calls = answer.calls();
    if !calls.is_empty() {
        answer.follow_up(&inbound, &vec!["No \"way\".".to_owned(); calls.len()], 0).unwrap().tool_results();
    }

    let new = Map::from_iter([("input".to_owned(), Value::from("edited"))]);
    let edited = answer.with_arguments(vec![Some(new); calls.len()]).unwrap();
    if held.finish_with(&edited, &mut sent).is_ok() {
        text_of(api, &sent);
        let got = WholeAnswer::read(&inbound, &sent).map(|whole| whole.calls()).unwrap_or_default();
        assert!(got.iter().all(|call| edited.calls().iter().any(|it| it.arguments == call.arguments)), "{got:?}");
    }
});
