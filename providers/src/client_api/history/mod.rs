//! Reading and editing the conversation inside a request, without translating it.

pub(crate) mod continuation;
pub(crate) mod conversation;
mod images;
pub(crate) mod segments;

use self::segments::Passage;
use crate::model::estimate;
use crate::wire::json::Json;

/// The names that differ between dialects whose conversation is a list of `role` and `content` objects.
pub(crate) struct Layout {
    /// The top-level field that holds the list.
    pub field: &'static str,
    /// The `type` of a text part in a user's message, and in an assistant's.
    pub user_text: &'static str,
    pub assistant_text: &'static str,
}

/// The part of a client API that knows the shape of its conversation. The default methods handle a list of `role` and
/// `content` objects named `messages` or `input`, so any other dialect overrides them. Methods that edit return the new
/// body. `Inbound` and `StreamResumer` document what each one is for.
pub(crate) trait History {
    fn layout(&self) -> Layout {
        Layout { field: "messages", user_text: "text", assistant_text: "text" }
    }

    /// The top-level fields that make up a prompt, in the order in which models read them.
    fn prompt_fields(&self) -> &'static [&'static str] {
        &["tools", "system", "instructions", "messages", "input", "prompt"]
    }

    fn estimate_tokens(&self, root: Json<'_>) -> u64 {
        estimate::prompt_tokens(root)
    }

    fn conversation_hint(&self, root: Json<'_>) -> u64 {
        conversation::explicit_id(root).unwrap_or_else(|| conversation::opening_hash(root))
    }

    fn continues(&self, root: Json<'_>) -> Option<u64> {
        conversation::continues(root)
    }

    fn images(&self, root: Json<'_>) -> Vec<String> {
        images::find(root).map(|(_, source)| source.to_url().into_plain().into_owned()).collect()
    }

    fn with_images_as_text(&self, root: Json<'_>, texts: &[String]) -> Option<Vec<u8>> {
        images::replace(self.layout(), root, texts)
    }

    fn with_context(&self, root: Json<'_>, context: &str) -> Option<Vec<u8>> {
        continuation::with_context(self.layout(), root, context)
    }

    fn passages(&self, root: Json<'_>) -> Vec<Passage> {
        segments::split(self.layout(), root)
    }

    fn with_summary(&self, root: Json<'_>, passages: usize, summary: &str) -> Option<(Vec<u8>, usize)> {
        segments::with_summary(self.layout(), root, passages, summary)
    }

    /// Whether the answer must follow a format, so that half of it is of no use.
    fn is_structured(&self, root: Json<'_>) -> bool {
        let format = root.get("response_format").or(root.get("text").get("format"));
        let format = format.or(root.get("output_config").get("format")).or(root.get("output_format"));
        !format.is_empty() && !format.get("type").is("text")
    }

    /// Whether a second model could finish the answer.
    fn can_continue(&self, root: Json<'_>) -> bool {
        let scores_tokens = root.get("logprobs").bool() == Some(true) || root.get("top_logprobs").u64() > Some(0);
        !scores_tokens && root.get("conversation").is_null()
    }

    /// Whether the request allows a partial answer as a prefill. Models refuse one while thinking is on.
    fn takes_prefill(&self, root: Json<'_>) -> bool {
        root.get("thinking").is_empty() || root.get("thinking").get("type").is("disabled")
    }

    fn continuation(&self, root: Json<'_>, sent_text: &str, prefills: bool) -> Vec<u8> {
        continuation::request_body(self.layout(), root, sent_text, prefills)
    }
}
