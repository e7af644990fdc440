//! Relays the input as a provider's reply. The client must get valid JSON, however the bytes are split.
#![no_main]

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use http::{HeaderMap, HeaderValue as Value, StatusCode};
use libfuzzer_sys::fuzz_target;
use waypost_fuzz::{assert_json, dialects, pick, prepare, question, relay, text_of};
use waypost_providers::{Api::*, answer_as_chat};

fuzz_target!(|input: &[u8]| {
    let [dialect, client, piece, reply @ ..] = input else { return };
    let dialect = pick(&dialects(), *dialect);
    let api = pick(&[Chat, Responses, Messages, Gemini, Responses, Messages, Embeddings, CountTokens], *client);
    let inbound = question(api, client % 8 < 3);
    let Ok(prepared) = prepare(&inbound, &dialect, 0) else { return };

    let wait = reply.get(..usize::from(*piece)).and_then(|wait| Value::from_bytes(wait).ok());
    let headers = HeaderMap::from_iter(wait.map(|wait| (http::header::RETRY_AFTER, wait)));
    let status = StatusCode::from_u16(pick(&[400, 403, 429, 500], *piece)).unwrap();
    prepared.reader.failure(status, &headers, reply.to_vec().into());
    dialect.read_models(reply);

    let reply = if dialect.name() == "bedrock_converse" { framed(reply) } else { reply.to_vec() };
    let (out, is_whole) = relay(prepared, &reply, usize::MAX);
    let (split, is_whole_too) = relay(prepare(&inbound, &dialect, 0).unwrap(), &reply, usize::from(*piece) + 1);
    assert_eq!(is_whole, is_whole_too);
    if inbound.streams() {
        assert_eq!(text_of(api, &out), text_of(api, &split));
    } else if is_whole {
        assert_json(&out);
    }
    if is_whole {
        answer_as_chat(api, &out).inspect(|chat| assert_json(chat));
        question(api, false).replay(&out).inspect(|whole| assert_json(whole));
    }
});

/// A fuzzer can't guess checksums, so lines of `name payload` are encoded as Bedrock frames. Other input is kept.
fn framed(reply: &[u8]) -> Vec<u8> {
    let Some(lines) = str::from_utf8(reply).ok().filter(|text| text.starts_with(char::is_alphabetic)) else {
        return reply.to_vec();
    };
    let mut frames = Vec::new();
    for (name, payload) in lines.lines().filter_map(|line| line.split_once(' ')) {
        let kind = if name.ends_with("Exception") { "exception" } else { "event" };
        let headers = [(":message-type", kind), (":event-type", name), (":exception-type", name)];
        let headers = headers.map(|(name, value)| Header::new(name, HeaderValue::String(value.to_owned().into())));
        _ = write_message_to(&Message::new_from_parts(headers.into(), payload.to_owned()), &mut frames);
    }
    frames
}
