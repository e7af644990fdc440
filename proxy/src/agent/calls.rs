//! Runs one of the model's tool calls, and builds the `tool` message with its result.

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use waypost_registry::{ToolOutput, TurnEvent};

use crate::agent::tools::{self, GrantedTool};
use crate::agent::{Agent, Step};

const MAX_CALLS_A_ROUND: usize = 32;
const MAX_RESULT_BYTES: usize = 256 << 10;

impl Agent {
    pub(super) fn offer(&self, call: &Value) -> Option<&GrantedTool> {
        self.offers.get(call["function"]["name"].as_str()?)
    }

    /// Any failure becomes the tool's result, so that the model can read it and work around it.
    pub(super) async fn run_call(&self, call: &Value, at: usize, steps: &mpsc::Sender<Step>) -> Value {
        steps.send(Step::Tools(TurnEvent::Calling(call.clone()))).await.ok();
        let output = match at < MAX_CALLS_A_ROUND {
            true => self.call(call, steps).await,
            false => ToolOutput::error(format!("Not run: at most {MAX_CALLS_A_ROUND} calls are run at a time.")),
        };
        let mut text = output.to_text();
        if text.len() > MAX_RESULT_BYTES {
            text.truncate(text.floor_char_boundary(MAX_RESULT_BYTES));
            text += "\n[The rest of this result was cut off.]";
        }
        let message = json!({"role": "tool", "tool_call_id": call["id"], "content": text});
        steps.send(Step::Tools(TurnEvent::Called { message: message.clone(), is_error: output.is_error })).await.ok();
        message
    }

    async fn call(&self, call: &Value, steps: &mpsc::Sender<Step>) -> ToolOutput {
        let Some(offer) = self.offer(call) else { return ToolOutput::error("There is no tool of that name.") };
        let text = call["function"]["arguments"].as_str().filter(|text| !text.trim().is_empty()).unwrap_or("{}");
        let arguments = match serde_json::from_str(text) {
            Ok(arguments) => arguments,
            Err(error) => return ToolOutput::error(format!("The arguments are not JSON: {error}.")),
        };
        let approve = |arguments: &Value, reasons: &[String]| {
            let to_show = (self.is_attended || !reasons.is_empty()).then(|| (arguments.clone(), reasons.to_vec()));
            async move {
                let Some((arguments, reasons)) = to_show else { return Some(true) };
                let (allow, allowed) = oneshot::channel();
                steps.send(Step::Tools(TurnEvent::Asking { arguments, reasons, allow })).await.ok();
                allowed.await.ok()
            }
        };
        let (origin, id) = (self.context.origin(), call["id"].as_str().unwrap_or_default());
        let output = tools::call(&self.context.gateway, offer, id, arguments, &origin, approve).await;
        output.unwrap_or_else(|error| ToolOutput::error(json!({"error": error.message}).to_string()))
    }
}
