//! Replies on their way to the client.

use super::provider::{Say, chunk, events, last_chunk, reply};
use super::*;
use crate::{FailureKind, Usage};

pub(super) const SAID: [Say<'_>; 4] = [
    Say::Thought("Two \"cities\".", "SIG"),
    Say::Text("你好🙂\nLooking."),
    Say::Call("call_a", "weather", r#"{"city":"Köln"}"#),
    Say::Call("call_b", "weather", r#"{"city":"Oslo"}"#),
];

fn by_client(client: Api, [chat, responses, messages]: [&'static str; 3]) -> &'static str {
    match client {
        Responses => responses,
        Messages => messages,
        _ => chat,
    }
}

#[test]
fn every_client_reads_every_provider_streamed_or_whole() {
    for (client, provider) in pairs() {
        for (asks_stream, gets_stream) in [(true, true), (true, false), (false, true), (false, false)] {
            let reply = reply(provider, gets_stream, &SAID, false);
            let relayed = exchange(client, provider, asks_stream, &reply);
            let call = |id: &str, city| (id.into(), "weather".into(), json!({"city": city}));
            let expected = client::Seen {
                reasoning: "Two \"cities\".".into(),
                text: "你好🙂\nLooking.".into(),
                calls: vec![call("call_a", "Köln"), call("call_b", "Oslo")],
                stop: by_client(client, ["tool_calls", "completed", "tool_use"]).into(),
            };
            assert_eq!(relayed.seen(), expected, "{client:?} on {provider:?}");
            assert_eq!(relayed.text.starts_with('{'), !asks_stream);
            let usage = Usage { input: 10, cache_read: 1000, output: 7, ..Usage::default() };
            assert_eq!(relayed.progress.usage, Some(usage));
            assert!((65..=75).contains(&relayed.progress.content_bytes), "{:?}", relayed.progress);
            let body = relayed.body();
            let input = &body["usage"][by_client(client, ["prompt_tokens", "input_tokens", "input_tokens"])];
            assert_eq!(input, if client == Messages { 10 } else { 1010 });
            assert_eq!(body["model"], "m-1");
        }
    }
}

#[test]
fn a_stream_that_breaks_off_ends_in_the_clients_error() {
    for (client, provider) in pairs() {
        let mut events = events(provider, &[Say::Text("Half an ans")], false);
        events.truncate(events.len() - if provider == Responses { 2 } else { 3 });
        let relayed = exchange(client, provider, true, &sse(events));
        assert_eq!(relayed.failure.as_ref().unwrap().kind, FailureKind::Transient);
        let last = relayed.events().pop().unwrap();
        match client {
            Responses => {
                assert_eq!(last["type"], "response.failed");
                assert_eq!(last["sequence_number"], relayed.events().len() - 1);
            }
            _ => assert_eq!(last["error"]["message"], "It broke."),
        }
        assert_eq!(relayed.text.contains("event: error"), client == Messages);
        assert!(!relayed.text.contains("[DONE]") && !relayed.progress.done);
    }
}

#[test]
fn nothing_before_the_first_content_commits_a_stream() {
    for (client, provider) in pairs() {
        let error = match provider {
            Responses => {
                json!({"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded", "message": "No"}}})
            }
            _ => json!({"type": "error", "error": {"type": "rate_limit_error", "message": "No"}}),
        };
        let empty = events(provider, &[Say::Text("")], false);
        let preamble = empty.into_iter().take(if provider == Messages { 5 } else { 3 });
        let relayed = exchange(client, provider, true, &sse(preamble.chain([error])));
        assert_eq!(relayed.failure.unwrap().kind, FailureKind::RateLimited);
        assert_eq!((relayed.progress.committed, relayed.progress.events), (false, 0), "{client:?} on {provider:?}");
    }
}

#[test]
fn a_stop_reason_alone_is_an_answer_and_an_empty_body_is_not() {
    for (client, provider) in pairs() {
        let speaker = Provider::speaking(provider);
        assert_eq!(speaker.answers(client, ask(client, true), &reply(provider, true, &[], false)).seen().text, "");
        for nothing in ["", "{}", "<html>", "data: [DONE]\n\n"] {
            assert!(speaker.answers(client, ask(client, false), nothing).failure.is_some());
        }
        assert!(speaker.answers(client, ask(client, true), "<html>").failure.unwrap().message.contains("web page"));
    }
}

#[test]
fn text_finish_reason_and_usage_in_one_chunk_all_arrive() {
    let mut last = last_chunk(json!({"content": "end"}), "length");
    last["usage"] = json!({"prompt_tokens": 3, "completion_tokens": 4});
    for client in APIS {
        let relayed = exchange(client, Chat, true, &sse([last.clone()]));
        assert_eq!(relayed.seen().text, "end");
        assert_eq!(relayed.seen().stop, by_client(client, ["length", "max_output_tokens", "max_tokens"]));
        let field = by_client(client, ["completion_tokens", "output_tokens", "output_tokens"]);
        assert_eq!(relayed.body()["usage"][field], 4);
    }
}

#[test]
fn missing_usage_is_left_out_or_marked_as_an_estimate() {
    let stream = sse([last_chunk(json!({"content": "Seven letters"}), "stop")]);
    for client in APIS {
        let relayed = exchange(client, Chat, true, &stream);
        let usage = &relayed.body()["usage"];
        assert_eq!(relayed.progress.usage, None);
        match client {
            Messages => assert_eq!((&usage["estimated"], &usage["output_tokens"]), (&json!(true), &json!(4))),
            _ => assert!(usage.is_null()),
        }
    }
}

#[test]
fn each_switch_of_kind_is_a_new_block() {
    let call = json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "f", "arguments": "{}"}}]});
    let deltas = [json!({"reasoning_content": "a"}), json!({"reasoning_content": "b", "content": "c"}), call];
    let stream = sse(deltas.map(chunk).into_iter().chain([last_chunk(json!({"content": "d"}), "stop")]));
    let relayed = exchange(Messages, Chat, true, &stream);
    assert_eq!(each(&relayed.body()["content"], "type"), "thinking text tool_use text");
    assert_eq!([relayed.seen().reasoning, relayed.seen().text, relayed.seen().stop], ["ab", "cd", "tool_use"]);
}

#[test]
fn items_and_parts_are_announced_before_their_deltas() {
    let relayed = exchange(Responses, Chat, true, &reply(Chat, true, &SAID[..3], false));
    let mut events = relayed.events();
    events.dedup_by_key(|event| event["type"].clone());
    assert_eq!(
        each(&events.clone().into(), "type").replace("response.", ""),
        "created in_progress output_item.added reasoning_summary_part.added reasoning_summary_text.delta \
         reasoning_summary_text.done reasoning_summary_part.done output_item.done output_item.added \
         content_part.added output_text.delta output_text.done content_part.done output_item.done output_item.added \
         function_call_arguments.delta function_call_arguments.done output_item.done completed"
    );
    assert_eq!([&events[4]["output_index"], &events[4]["summary_index"], &events[10]["content_index"]], [0, 0, 0]);
}

#[test]
fn no_abnormal_stop_looks_like_a_normal_one() {
    let cases = [
        ("max_tokens", ["length", "max_output_tokens", "max_tokens"]),
        ("model_context_window_exceeded", ["length", "max_output_tokens", "model_context_window_exceeded"]),
        ("refusal", ["content_filter", "content_filter", "refusal"]),
    ];
    for (client, (reason, expected)) in APIS.into_iter().flat_map(|client| cases.map(|case| (client, case))) {
        let stream = reply(Messages, true, &[Say::Call("c", "f", r#"{"a":"#)], true).replace("max_tokens", reason);
        let relayed = exchange(client, Messages, true, &stream);
        assert_eq!(relayed.seen().stop, by_client(client, expected));
        if client == Responses {
            assert_eq!(relayed.events().pop().unwrap()["type"], "response.incomplete");
            assert_eq!(relayed.body()["output"][0]["status"], "incomplete");
        }
    }
}

#[test]
fn usage_stated_twice_is_counted_once() {
    let mut events = events(Messages, &[Say::Text("Hi")], false);
    let closing = events.len() - 2;
    events[closing]["usage"] = json!({
        "input_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200, "output_tokens": 105,
        "cache_creation": {"ephemeral_1h_input_tokens": 50}, "output_tokens_details": {"thinking_tokens": 100},
    });
    let prompt = Usage { input: 10, cache_read: 1000, cache_write: 200, cache_write_1h: 50, ..Usage::default() };
    let usage = Usage { output: 105, reasoning: 100, ..prompt };
    for first in [events[0]["message"]["usage"].clone(), json!({"input_tokens": 0})] {
        events[0]["message"]["usage"] = first;
        let relay = |client| exchange(client, Messages, true, &sse(events.clone()));
        assert_eq!(APIS.map(|client| relay(client).progress.usage), [Some(usage); 3]);
        assert_eq!(relay(Chat).body()["usage"]["prompt_tokens"], 1210);
    }
}

#[test]
fn reasoning_that_only_the_total_counts_is_charged() {
    let mut last = last_chunk(json!({"content": "4"}), "stop");
    last["usage"] = json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115});
    let usage = &exchange(Responses, Chat, true, &sse([last])).body()["usage"];
    assert_eq!([&usage["output_tokens"], &usage["output_tokens_details"]["reasoning_tokens"]], [105, 100]);
}

#[test]
fn an_unknown_block_is_passed_on_or_counted() {
    let message = json!({"content": [{"type": "hologram", "x": 1}, {"type": "text", "text": "Hi"}], "stop_reason": "end_turn", "new": 1});
    let relay = |client| exchange(client, Messages, false, &message.to_string());
    assert_eq!(relay(Messages).text, message.to_string());
    assert_eq!((relay(Chat).seen().text.as_str(), relay(Chat).progress.skipped), ("Hi", 1));
}

#[test]
fn a_backend_that_only_streams_and_never_repeats_its_output_still_answers_whole() {
    let provider = Provider::speaking(Responses).with(|provider| provider.quirks.stream_only = true);
    let mut events = events(Responses, &SAID, false);
    events.last_mut().unwrap()["response"]["output"] = json!([]);
    for client in APIS {
        assert_eq!(provider.gets(client, ask(client, false)).0["stream"], true);
        assert_eq!(provider.answers(client, ask(client, false), &sse(events.clone())).seen().calls.len(), 2);
    }
}

#[test]
fn a_large_request_and_reply_pass() {
    let text = "long \"line\"\n".repeat(256 << 10);
    for (client, provider) in [(Chat, Messages), (Responses, Responses)] {
        let body = asking(client, json!({history_field(client): [{"role": "user", "content": text}]}));
        let relayed =
            Provider::speaking(provider).answers(client, body, &reply(provider, false, &[Say::Text(&text)], false));
        assert!(relayed.seen().text == text);
    }
}

#[test]
fn a_legacy_function_call_is_a_tool_call_in_other_dialects() {
    let pieces = [json!({"name": "f", "arguments": ""}), json!({"arguments": "{\"a\""}), json!({"arguments": ":1}"})];
    let chunks = pieces.map(|piece| chunk(json!({"function_call": piece})));
    let stream = sse(chunks.into_iter().chain([last_chunk(json!({}), "function_call")]));
    let message = json!({"content": null, "function_call": {"name": "f", "arguments": "{\"a\":1}"}});
    let whole = json!({"choices": [{"message": message, "finish_reason": "function_call"}]}).to_string();
    for (client, reply) in [Responses, Messages].into_iter().flat_map(|client| [(client, &stream), (client, &whole)]) {
        let seen = exchange(client, Chat, true, reply).seen();
        assert!(matches!(&seen.calls[..], [(id, name, input)] if !id.is_empty() && name == "f" && input["a"] == 1));
        assert_eq!(seen.stop, by_client(client, ["", "completed", "tool_use"]));
    }
}

#[test]
fn a_tool_loops_stream_keeps_unknown_fields_and_holds_back_calls() {
    let delta = json!({"content": "Hi", "novel": 1, "refusal": null, "tool_calls": [{"id": "a"}]});
    let round = format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"delta": delta}], "usage": {}}));
    let (mut writer, mut out) = (crate::ChatStreamWriter::new(false), Vec::new());
    crate::ChatDelta::read_all(round.as_bytes()).into_iter().for_each(|delta| writer.write(delta, &mut out));
    let chunk: Value = serde_json::from_slice(out.strip_prefix(b"data: ").unwrap()).unwrap();
    assert_eq!(chunk["choices"][0]["delta"], json!({"content": "Hi", "novel": 1, "role": "assistant"}));
    assert!(chunk["usage"].is_null());
}
