//! Tool calls and results in Responses. Any item with a `call_id` is one or the other, also of a type that is new.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::ResponsesApi;
use crate::client_api::tool_use::{ArgumentsForm, CallAt, FailedCall, ResultAt, TextAt, ToolUse};
use crate::client_api::tool_use::{all_events, content_texts, result_texts};
use crate::wire::json::{Edits, Json, Out, object};

/// The fields in which the known types of call have their arguments.
const ARGUMENTS: [&str; 5] = ["arguments", "input", "action", "actions", "operation"];

impl ToolUse for ResponsesApi {
    fn turns<'a>(&self, root: Json<'a>) -> Vec<Json<'a>> {
        root.get("input").items().collect()
    }

    fn answers<'a>(&self, reply: Json<'a>) -> Vec<Json<'a>> {
        vec![reply.get("output")]
    }

    fn texts<'a>(&self, items: Json<'a>) -> Vec<TextAt<'a>> {
        let messages = items.one_or_many().filter(|item| item.get("role").exists() || item.get("type").is("message"));
        messages.flat_map(|message| content_texts(message.get("content"))).collect()
    }

    fn calls<'a>(&self, items: Json<'a>) -> Vec<CallAt<'a>> {
        // A call that has its result in the same answer was run by the provider.
        let answered: HashSet<_> = self.results(items).into_iter().map(|result| result.call).collect();
        let is_open = |item: &Json<'_>| !item.get("call_id").str().is_some_and(|id| answered.contains(&id));
        items.one_or_many().filter(|item| is_call(*item)).filter(is_open).map(read_call).collect()
    }

    fn results<'a>(&self, items: Json<'a>) -> Vec<ResultAt<'a>> {
        let read = |item: Json<'a>| ResultAt {
            call: item.get("call_id").or(item.get("id")).str().unwrap_or_default(),
            texts: result_texts(item.get("output")),
            is_error: item.get("status").is("failed"),
        };
        items.one_or_many().filter(|item| is_result(*item)).map(read).collect()
    }

    fn has_call(&self, kind: &str, event: Json<'_>) -> bool {
        let is_arguments = ["function_call_arguments", "custom_tool_call_input"].iter().any(|it| kind.contains(it));
        is_arguments || is_call(event.get("item")) || event.get("response").get("output").items().any(is_call)
    }

    /// A call is in the stream up to four times, and clients differ in which one they read.
    fn agrees(&self, events: &[u8], reply: Json<'_>) -> bool {
        let identity = |call: &CallAt<'_>| (call.id.raw().to_owned(), call.name.to_string());
        let judged = reply.get("output").items().filter(|item| is_call(*item)).map(read_call);
        let judged: HashMap<_, _> = judged.map(|call| (identity(&call), parsed(call.holder.get(call.field)))).collect();
        // By output index: the judged arguments, and the deltas so far.
        let mut streamed = HashMap::<_, (&Value, String)>::new();
        let events_agree = all_events(events, |kind, event| {
            let (item, at) = (event.get("item"), event.get("output_index").u64());
            if is_call(item) {
                let call = read_call(item);
                let Some(arguments) = judged.get(&identity(&call)) else { return false };
                let earlier = streamed.entry(at).or_insert((arguments, String::new())).0;
                return earlier == arguments
                    && (kind.ends_with(".added") || parsed(item.get(call.field)) == *arguments);
            } else if !self.has_call(kind, Json::default()) {
                return true;
            }
            let Some((arguments, deltas)) = streamed.get_mut(&at) else { return false };
            deltas.push_str(&event.get("delta").str().unwrap_or_default());
            event.get("arguments").or(event.get("input")).some().is_none_or(|all| parsed(all) == **arguments)
        });
        events_agree
            && streamed.into_values().all(|(judged, deltas)| deltas.is_empty() || parsed_text(&deltas) == *judged)
    }

    fn add_failed_calls<'a>(&self, root: Json<'a>, answer: Json<'a>, calls: &[FailedCall<'a>], edits: &mut Edits<'a>) {
        let result = |(call, error): &FailedCall<'a>| match call.holder.get("type").tag() {
            kind @ ("function_call" | "custom_tool_call") => {
                Some(object! { "type": format!("{kind}_output"), "call_id": call.id, "output": *error })
            }
            _ => None,
        };
        let said = |text: Out<'a>| object! { "role": "user", "content": text };
        let mut input = Vec::new();
        // The provider has added the earlier input and the answer to a stored conversation.
        let is_stored = !root.get("conversation").is_null();
        let earlier = root.get("input").one_or_many().filter(|_| !is_stored);
        input.extend(earlier.map(|item| if item.is_string() { said(item.into()) } else { item.into() }));
        match calls.iter().map(result).collect::<Option<Vec<_>>>() {
            Some(results) => input.extend(answer.items().filter(|_| !is_stored).map(Out::from).chain(results)),
            // Other calls have results that can't hold an error, such as a screenshot.
            None => input.extend(calls.iter().map(|(call, error)| {
                said(format!("You called {} with {}. {error}", call.name, call.holder.get(call.field).raw()).into())
            })),
        }
        edits.set(root, "input", input);
    }

    fn remove_copies_of_text(&self, reply: Json<'_>, edits: &mut Edits<'_>) {
        edits.remove(reply, "output_text");
        for part in reply.get("output").items().flat_map(|item| item.get("content").items()) {
            edits.replace(part.get("logprobs"), Out::EMPTY_ARRAY);
            edits.replace(part.get("annotations"), Out::EMPTY_ARRAY);
        }
    }
}

/// Arguments in a form that does not depend on their spacing.
fn parsed(arguments: Json<'_>) -> Value {
    parsed_text(&arguments.str().unwrap_or(arguments.raw().into()))
}

fn parsed_text(arguments: &str) -> Value {
    let json = if arguments.trim().is_empty() { "{}" } else { arguments };
    serde_json::from_str(json).unwrap_or_else(|_| arguments.into())
}

fn is_result(item: Json<'_>) -> bool {
    item.get("type").tag().ends_with("_output")
}

fn is_call(item: Json<'_>) -> bool {
    let is_for_client = !item.get("call_id").is_null() && !item.get("execution").is("server");
    (is_for_client || item.get("type").is("function_call")) && !is_result(item)
}

fn read_call(holder: Json<'_>) -> CallAt<'_> {
    let kind = holder.get("type").tag();
    let name = holder.get("name").str().unwrap_or(kind.trim_end_matches("_call").into());
    // An MCP server's tools come in a namespace. Other clients make it a prefix of the name.
    let name = match holder.get("namespace").tag() {
        server if server.starts_with("mcp_") => {
            format!("{}__{}", server.trim_end_matches('_'), name.trim_start_matches('_')).into()
        }
        _ => name,
    };
    let field = ARGUMENTS.into_iter().find(|field| !holder.get(field).is_null()).unwrap_or(ARGUMENTS[0]);
    let form = match field {
        "input" => ArgumentsForm::FreeText,
        "arguments" if !holder.get(field).is_object() => ArgumentsForm::Encoded,
        _ => ArgumentsForm::Plain,
    };
    CallAt { id: holder.get("call_id"), name, holder, field, form }
}
