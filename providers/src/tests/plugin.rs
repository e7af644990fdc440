//! The behaviour that shared code provides to a dialect from a plugin.

use super::*;
use crate::json::{Json, Out};
use crate::model::{Decoder, Embeddings, Request, Rules, Vectors};
use crate::{Changes, Encoded, Result, object};

/// A dialect that encodes like Messages but supports nothing optional, and adds token counting and embeddings.
struct Plain;

impl Dialect for Plain {
    fn name(&self) -> &'static str {
        "plain"
    }

    fn rules(&self, _: &Target<'_>) -> Rules {
        Rules { calls_need_tools: true, ..Rules::default() }
    }

    fn encode<'a>(&self, request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>> {
        crate::Messages.encode(request, target, changes)
    }

    fn decoder(&self, headers: &HeaderMap) -> Box<dyn Decoder> {
        crate::Messages.decoder(headers)
    }

    fn encode_count<'a>(&self, asked: &'a Request<'a>, to: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>> {
        self.encode(asked, to, changes)
    }

    fn read_count(&self, reply: Json<'_>) -> Option<u64> {
        reply.get("total").u64()
    }

    fn encode_embeddings<'a>(&self, request: &'a Embeddings<'a>, _: &Target<'a>) -> Result<Encoded<'a>> {
        Ok(Encoded::new("/embed", object! { "texts": Out::from_iter(&request.inputs) }))
    }

    fn read_embeddings<'a>(&self, reply: Json<'a>) -> Option<Vectors<'a>> {
        Some(Vectors { vectors: reply.items().collect(), input_tokens: Some(3) })
    }
}

fn plain() -> Provider {
    Provider::speaking(Chat).with(|provider| provider.dialect = Arc::new(Plain))
}

#[test]
fn calls_become_text_where_no_tools_may_be_offered() {
    let body = json!({"tool_choice": "none", "tools": [{"function": {"name": "f"}}], "messages": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "a", "content": ""},
    ]});
    let (sent, changes) = plain().gets(Chat, body);
    let texts = [1, 2].map(|at| each(&sent["messages"][at]["content"], "text"));
    assert_eq!(texts, ["[Called f with {}]", "[Result of the call a]"]);
    assert_eq!(changes, ["dropped:tools", "rewrote:calls_as_text"]);
}

#[test]
fn a_count_comes_back_in_the_clients_words() {
    let relayed = plain().answers(Api::CountTokens, ask(Messages, false), r#"{"total":9}"#);
    assert_eq!(relayed.body(), json!({"input_tokens": 9}));
}

#[test]
fn vectors_come_back_in_the_format_that_was_asked_for() {
    let embed =
        |format, reply| plain().answers(Api::Embeddings, json!({"input": "Hi", "encoding_format": format}), reply);
    assert_eq!(embed("float", "[[1.0,-2]]").body()["data"][0]["embedding"], json!([1.0, -2]));
    assert_eq!(embed("base64", "[[1.0,-2]]").body()["data"][0]["embedding"], "AACAPwAAAMA=");
    assert_eq!(embed("float", "[[1]]").progress.usage.unwrap().input, 3);
    assert!(embed("float", "[[1],[2]]").failure.is_some());
    plain().refuses(Api::Embeddings, json!({"input": [1, 2]}));
}
