//! Citations, generated images and phases in translation.

use super::provider::{chunk, last_chunk};
use super::*;

const URL: &str = "https://example.com/a";
const PNG: &str = "iVBORw0KGgoAAAAN";

fn response(output: Value) -> String {
    json!({"status": "completed", "output": output}).to_string()
}

/// "Köln is big.", of which "is big." is cited.
fn cited(provider: Api) -> String {
    let fields = json!({"type": "url_citation", "url": URL, "title": "A", "start_index": 5, "end_index": 12});
    match provider {
        Responses => {
            response(json!([{"type": "message", "content": [{"text": "Köln is big.", "annotations": [fields]}]}]))
        }
        Messages => {
            let second = json!({"type": "text", "text": "is big.", "citations": [{"url": URL, "title": "A"}]});
            json!({"content": [{"type": "text", "text": "Köln "}, second], "stop_reason": "end_turn"}).to_string()
        }
        _ => sse([
            chunk(json!({"content": "Köln is big."})),
            last_chunk(json!({"annotations": [{"url_citation": fields}]}), "stop"),
        ]),
    }
}

#[test]
fn a_citation_of_a_web_page_reaches_every_client() {
    for (client, provider) in pairs().filter(|(client, provider)| client != provider) {
        let relayed = |stream| exchange(client, provider, stream, &cited(provider));
        let (body, streamed) = (relayed(false).body(), relayed(true));
        let citation = match client {
            Chat => &body["choices"][0]["message"]["annotations"][0]["url_citation"],
            Responses => &body["output"][0]["content"][0]["annotations"][0],
            _ => &body["content"][0]["citations"][0],
        };
        assert_eq!((&citation["url"], &citation["title"]), (&json!(URL), &json!("A")), "{client:?} on {provider:?}");
        assert!(client == Messages || (citation["start_index"] == 5 && citation["end_index"] == 12), "{citation}");
        assert!(streamed.text.contains(URL) && streamed.progress.skipped == 0 && streamed.failure.is_none());
    }
}

#[test]
fn a_translated_citation_is_not_shown_to_a_provider_that_would_check_it() {
    let answer = exchange(Messages, Chat, false, &cited(Chat)).body();
    let history = json!({"messages": [{"role": "assistant", "content": answer["content"]}]});
    let (sent, changes) = Provider::speaking(Messages).gets(Messages, history);
    assert_eq!(sent["messages"][0]["content"], json!([{"type": "text", "text": "Köln is big."}]));
    assert_eq!(changes[0], "dropped:citations");
}

#[test]
fn a_generated_image_reaches_the_client_or_is_reported() {
    let url = format!("data:image/png;base64,{PNG}");
    let from_responses = response(json!([{"type": "image_generation_call", "result": PNG}]));
    let from_chat = sse([last_chunk(json!({"images": [{"image_url": {"url": url}}]}), "stop")]);
    let message = &exchange(Chat, Responses, false, &from_responses).body()["choices"][0]["message"];
    assert_eq!(message["images"][0]["image_url"]["url"], url);
    assert!(exchange(Chat, Responses, true, &from_responses).text.contains(&url));
    assert_eq!(exchange(Responses, Chat, false, &from_chat).body()["output"][0]["result"], PNG);
    assert!(exchange(Responses, Chat, true, &from_chat).text.contains(PNG));
    assert_eq!(exchange(Messages, Chat, false, &from_chat).progress.skipped, 1);
    let painter = Provider::serving(Chat, "gemini-2.5-flash-image");
    assert!(painter.refuses(Messages, ask(Messages, false)).contains("images"));
}

#[test]
fn a_phase_is_kept_inferred_or_reported() {
    let rebuilt = Provider::speaking(Responses).with(|provider| provider.quirks.function_tools_only = true);
    let said = json!({"type": "message", "role": "assistant", "phase": "commentary", "content": [{"type": "output_text", "text": "a"}]});
    let request = json!({"tools": [{"type": "custom", "name": "f"}], "input": [said]});
    assert_eq!(rebuilt.gets(Responses, &request).0["input"][0]["phase"], "commentary");
    let answer = rebuilt.answers(Responses, &request, &response(json!([said]))).body();
    assert_eq!(answer["output"][0]["phase"], "commentary");
    assert!(Provider::speaking(Chat).gets(Responses, &request).1.contains(&"dropped:phase".into()));

    let call = json!({"id": "c", "function": {"name": "f", "arguments": "{}"}});
    let messages = json!([
        {"role": "assistant", "content": "Looking.", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "1"},
        {"role": "assistant", "content": "One."}, {"role": "user", "content": "Thanks"},
    ]);
    let phases = |model| {
        each(&Provider::serving(Responses, model).gets(Chat, json!({"messages": messages})).0["input"], "phase")
    };
    assert_eq!((phases("gpt-5.5"), phases("m")), ("commentary - - final_answer -".into(), "- - - - -".into()));
}
