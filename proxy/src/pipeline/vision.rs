//! Replaces images with text for a model that can't see them. The `vision` side task describes each image.
//!
//! Descriptions are cached, so a later turn needs no new call, and keeps its prefix for the provider's prompt cache.

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use serde_json::json;
use sha2::{Digest, Sha256};
use waypost_providers::{Failure, FailureKind, Inbound};
use waypost_routing::{Plan, Rewritten, Snapshot, Target};

use super::{complete, context::RequestContext};

const TASK: &str = "vision";
const MAX_IMAGES: usize = 200;
const MAX_DESCRIPTION_TOKENS: u64 = 4096;
const MAX_CONCURRENT: usize = 4;
/// The prompt does not depend on the conversation, so that one description serves every later turn.
const PROMPT: &str = "Describe this image for a reader who cannot see it. Copy out any text, code or numbers exactly, \
                      and cover layout, objects, people and colours. Give only the description.";

pub(super) fn may_be_needed(snapshot: &Snapshot, plan: &Plan) -> bool {
    // The vision model is outside the plan, and provider preferences can't be held against it.
    plan.targets.iter().any(Target::is_text_only)
        && !plan.preferences.as_ref().is_some_and(|it| it.limits_readers())
        && plan.task.as_deref() != Some(TASK)
        && snapshot.has_model_for(TASK)
}

/// The most tokens that descriptions can add to the prompt.
pub(super) fn most_tokens(inbound: &Inbound) -> u64 {
    inbound.images().len() as u64 * MAX_DESCRIPTION_TOKENS
}

/// Returns `None` if the request has no images.
pub(super) async fn describe_images(
    context: &RequestContext,
    inbound: &Inbound,
) -> Result<Option<Arc<Rewritten>>, Failure> {
    let images = inbound.images();
    if images.is_empty() {
        return Ok(None);
    }
    if images.len() > MAX_IMAGES {
        return Err(Failure::unsupported(format!("it reads only text, and there are over {MAX_IMAGES} images")));
    }
    let describing: Vec<BoxFuture<'_, _>> = images.into_iter().map(|image| describe(context, image).boxed()).collect();
    let texts: Vec<String> = stream::iter(describing).buffered(MAX_CONCURRENT).try_collect().await?;
    let request = inbound.with_images_as_text(&texts).map_err(|error| Failure::unsupported(error.message))?;
    Ok(Some(Arc::new(Rewritten { request, change: "described:images" })))
}

async fn describe(context: &RequestContext, image: String) -> Result<String, Failure> {
    let key = Sha256::new().chain_update(context.caller.owner()).chain_update([0]).chain_update(&image).finalize();
    let side_call = async {
        let content = json!([{"type": "text", "text": PROMPT}, {"type": "image_url", "image_url": {"url": image}}]);
        let request = json!({"messages": [{"role": "user", "content": content}], "max_tokens": MAX_DESCRIPTION_TOKENS});
        let mut context = context.clone();
        let options = &mut context.options;
        (options.task, options.provider) = (Some(TASK.into()), None);
        (options.no_fallback, options.is_side_call) = (false, true);
        let reply = complete(context, &request).await.map_err(|error| {
            let is_refusal = matches!(error.status.as_u16(), 400 | 402 | 403);
            let kind = if is_refusal { FailureKind::Unsupported } else { FailureKind::Unreachable };
            let what = format!("it reads only text, and aux:{TASK} could not describe an image");
            Failure::new(kind, format!("{what}: {error}")).logged_as(format!("{what} ({})", error.code))
        })?;
        let text =
            reply.body["choices"][0]["message"]["content"].as_str().map(str::trim).filter(|text| !text.is_empty());
        let text = text.ok_or_else(|| Failure::unsupported(format!("aux:{TASK} gave no description of an image")))?;
        Ok::<_, Failure>(format!("[An image, as another model describes it: {text}]"))
    };
    let described = context.gateway.image_descriptions.try_get_with(key.into(), side_call).await;
    described.map_err(|failure| Failure::clone(&failure))
}
