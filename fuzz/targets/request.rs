//! Prepares the input as a client's request for every provider dialect. Every resulting body must be valid JSON.
#![no_main]

use http::HeaderMap;
use libfuzzer_sys::fuzz_target;
use waypost_fuzz::{MEMORY, assert_json, dialects, pick, prepare};
use waypost_providers::{Api::*, Inbound};

fuzz_target!(|input: &[u8]| {
    let [api, traits, body @ ..] = input else { return };
    let api = pick(
        &[Chat, Responses, Messages, CountTokens, Embeddings, Completions, Gemini, GeminiCount, GeminiBatchEmbed],
        *api,
    );
    let Ok(inbound) = Inbound::parse(api, body.to_vec().into(), &HeaderMap::new()) else { return };
    for prepared in dialects().iter().filter_map(|dialect| prepare(&inbound, dialect, *traits).ok()) {
        assert_json(&prepared.body);
    }
    inbound.as_chat(&MEMORY).inspect(|chat| assert_json(chat));
    _ = (inbound.estimate_tokens(), inbound.continues(), inbound.max_output(), inbound.choices());

    let described = inbound.with_images_as_text(&vec!["A \"cat\".".to_owned(); inbound.images().len()]);
    let shortened = inbound.with_summary(inbound.passages().len() / 2, "So \"far\".");
    let shortened = shortened.map(|shortened| shortened.map(|(inbound, _)| inbound));
    let transformed = inbound.with_tool_results(&vec![Some("A \"result\"."); inbound.tool_results().len()]);
    for edited in [described, transformed, inbound.with_context("A \"note\".")].into_iter().chain(shortened) {
        assert!(edited.as_ref().err().is_none_or(|error| error.code != "invalid_json"), "{:?}", edited.err());
    }
});
