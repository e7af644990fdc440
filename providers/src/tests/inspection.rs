//! The properties of a request that routing reads.

use super::{provider::reply, streams::SAID, *};

#[test]
fn an_estimate_covers_system_and_tools_but_not_the_bytes_of_an_image() {
    let text = "word ".repeat(4000);
    let body = asking(Messages, json!({"system": text, "tools": [{"name": "f", "description": text}]}));
    assert!((10_000..13_000).contains(&parse(Api::CountTokens, body).estimate_tokens()));
    let image = json!({"type": "image", "source": {"type": "base64", "data": "A".repeat(1 << 20)}});
    assert!(parse(Messages, json!({"messages": [{"role": "user", "content": [image]}]})).estimate_tokens() < 2000);
}

#[test]
fn images_are_listed_in_order_and_replaced() {
    let urls = ["https://example.com/a.png", "data:image/png;base64,AAAA"];
    let chat = urls.map(|url| json!({"type": "image_url", "image_url": {"url": url}}));
    let responses = urls.map(|url| json!({"type": "input_image", "image_url": url}));
    let sources =
        [json!({"type": "url", "url": urls[0]}), json!({"type": "base64", "media_type": "image/png", "data": "AAAA"})];
    let messages = sources.map(|source| json!({"type": "image", "source": source}));
    let result = json!({"type": "tool_result", "content": [messages[1]]});
    let output = json!({"type": "function_call_output", "output": [responses[1]]});
    let cases = [
        (Chat, json!([{"role": "user", "content": [chat[0]]}, {"role": "tool", "content": [chat[1]]}])),
        (Responses, json!([{"role": "user", "content": [responses[0]]}, output])),
        (Messages, json!([{"role": "user", "content": [messages[0], result]}])),
    ];
    for (api, history) in cases {
        let inbound = parse(api, json!({history_field(api): history}));
        assert_eq!(inbound.images(), urls);
        let described = inbound.with_images_as_text(&["A \"cat\"".into(), "A dog".into()]).unwrap();
        let body = str::from_utf8(described.bytes()).unwrap();
        assert!(described.images().is_empty() && body.find(r#"A \"cat\""#).unwrap() < body.find("A dog").unwrap());
        assert_eq!(body.contains("input_text"), api == Responses);
        assert!(inbound.with_images_as_text(&[]).is_err());
    }
}

#[test]
fn a_conversation_keeps_its_hint_as_it_grows() {
    let hint = |fields| parse(Messages, asking(Messages, fields)).conversation_hint();
    let system = |value| json!([{"text": format!("x-anthropic-billing-header: {value}")}, {"text": "Rules"}]);
    let marked = json!({"role": "user", "content": [{"text": "Hi", "cache_control": {}}]});
    let first = hint(json!({"system": system(1)}));
    let longer = json!([marked, {"role": "assistant", "content": "Yes"}]);
    assert_eq!(first, hint(json!({"system": system(2), "messages": longer})));
    assert_ne!(first, hint(json!({"system": system(1), "messages": [{"role": "user", "content": "Ho"}]})));
    assert_ne!(first, hint(json!({"system": "Other rules"})));

    let session =
        |id, system| hint(json!({"system": system, "metadata": {"user_id": json!({"session_id": id}).to_string()}}));
    assert!(session("s", "a") == session("s", "b") && session("s", "a") != session("t", "a"));
    assert_eq!(hint(json!({"prompt_cache_key": "k", "system": "a"})), hint(json!({"prompt_cache_key": "k"})));
}

#[test]
fn only_a_later_turn_or_a_named_conversation_continues() {
    for api in APIS {
        let first = ask(api, false);
        assert_eq!(parse(api, first.clone()).continues(), None);
        let answer = Provider::speaking(api).answers(api, &first, &reply(api, false, &SAID, false));
        let next = parse(api, client::go_on(api, &first, &answer.body()));
        assert_eq!(next.continues(), Some(parse(api, first).conversation_hint()));
        let named = parse(api, asking(api, json!({"prompt_cache_key": "k"})));
        assert_eq!(named.continues(), Some(named.conversation_hint()));
    }
    for stream in [true, false] {
        let reply = reply(Responses, stream, &SAID, false);
        let answer = exchange(Responses, Responses, stream, &reply);
        let next = parse(Responses, json!({"previous_response_id": answer.body()["id"]}));
        assert_eq!(next.continues().unwrap(), answer.progress.response_id.unwrap());
    }
}

#[test]
fn the_most_that_a_request_may_generate_is_known() {
    let most = |api, body| {
        let inbound = parse(api, body);
        (inbound.max_output(), inbound.choices())
    };
    assert_eq!(most(Chat, asking(Chat, json!({"n": 0}))), (None, 1));
    assert_eq!(most(Chat, asking(Chat, json!({"max_tokens": 5, "max_completion_tokens": 9, "n": 3}))), (Some(9), 3));
    assert_eq!(most(Responses, json!({"input": "Hi", "max_output_tokens": 7})), (Some(7), 1));
    assert_eq!(most(Api::Completions, json!({"prompt": ["a", "b"], "n": 2, "best_of": 3})), (None, 6));
    assert_eq!(most(Api::Completions, json!({"prompt": [1, 2, 3]})), (None, 1));
    assert_eq!(most(Api::Embeddings, json!({"input": "Hi"})), (None, 0));
}

#[test]
fn a_question_is_everything_but_the_form_of_its_answer() {
    let question = |api, body: Value, headers: &HeaderMap| {
        let mut fed = Vec::new();
        Inbound::parse(api, body.to_string().into(), headers)
            .unwrap()
            .hash_cache_key(|bytes| fed.extend_from_slice(bytes));
        fed
    };
    let (none, beta) = (HeaderMap::new(), HeaderMap::from_iter([("anthropic-beta".parse().unwrap(), 1.into())]));
    let plain = question(Chat, ask(Chat, false), &none);
    assert_eq!(plain, question(Chat, ask(Chat, true), &none));
    assert_ne!(plain, question(Messages, ask(Chat, false), &none));
    assert_ne!(plain, question(Chat, asking(Chat, json!({"seed": 1})), &none));
    assert_ne!(plain, question(Chat, ask(Chat, false), &beta));
}

#[test]
fn an_answer_is_replayed_in_either_form() {
    for ((api, provider), was_stream) in pairs().flat_map(|pair| [(pair, true), (pair, false)]) {
        let earlier = exchange(api, provider, was_stream, &reply(provider, true, &SAID, false));
        for stream in [true, false] {
            let inbound = parse(api, ask(api, stream));
            let text = String::from_utf8(inbound.replay(earlier.text.as_bytes()).unwrap().into()).unwrap();
            assert_eq!(text.starts_with('{'), !stream);
            let again = Relayed { api, text, failure: None, progress: Progress::default() };
            assert_eq!((again.seen(), &again.body()["usage"]), (earlier.seen(), &earlier.body()["usage"]));
            assert_eq!(inbound.replay(&earlier.text.as_bytes()[..earlier.text.len() / 2]), None);
        }
        if api == Chat {
            let unasked = parse(api, asking(api, json!({"stream": true}))).replay(earlier.text.as_bytes()).unwrap();
            assert!(!str::from_utf8(&unasked).unwrap().contains("prompt_tokens"));
        }
    }
}
