//! Tool calls and results in Responses. Any item with a `call_id` is one or the other, also of a type that is new.

use std::collections::HashSet;

use super::ResponsesApi;
use crate::client_api::tool_use::{ArgumentsForm, CallAt, FailedCall, ResultAt, TextAt, ToolUse, content_texts};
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
        let read = |item: Json<'a>| {
            let streams = item.get("output").items().flat_map(|part| [part.get("stdout"), part.get("stderr")]);
            let streams = streams.filter(|value| value.is_string()).map(|value| TextAt { value, part: None });
            ResultAt {
                call: item.get("call_id").or(item.get("id")).str().unwrap_or_default(),
                texts: content_texts(item.get("output")).into_iter().chain(streams).collect(),
                is_error: item.get("status").is("failed"),
            }
        };
        items.one_or_many().filter(|item| is_result(*item)).map(read).collect()
    }

    fn has_call(&self, kind: &str, event: Json<'_>) -> bool {
        let is_arguments = ["function_call_arguments", "custom_tool_call_input"].iter().any(|it| kind.contains(it));
        is_arguments || is_call(event.get("item")) || event.get("response").get("output").items().any(is_call)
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
    let is_encoded = field == ARGUMENTS[0] && !holder.get(field).is_object();
    let form = if is_encoded { ArgumentsForm::Encoded } else { ArgumentsForm::Plain };
    CallAt { id: holder.get("call_id"), name, holder, field, form }
}
