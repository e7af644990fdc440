//! Images for a model that reads only text: the `vision` task describes each, and the words take its place.

use futures_util::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use moka::future::Cache;
use serde_json::json;
use sha2::{Digest, Sha256};
use waypost_providers::{Failure, FailureKind, Inbound};
use waypost_routing::{Described, Plan, Snapshot, Target};

use crate::{
    agent::host::complete,
    pipeline::{authenticate::RequestContext, options::RequestOptions},
};

const TASK: &str = "vision";
const MAX_IMAGES: usize = 200;
const MAX_DESCRIPTION_TOKENS: u64 = 4096;
const AT_ONCE: usize = 4;
const CACHE_BYTES: u64 = 32 << 20;
/// It asks nothing of the conversation, so that one description serves every later turn.
const PROMPT: &str = "Describe this image for a reader who cannot see it. Copy out any text, code or numbers exactly, \
                      and cover layout, objects, people and colours. Give only the description.";

/// By caller and image. A later turn pays nothing, and gets the same words, so its prompt's prefix holds.
pub(crate) struct Descriptions(Cache<[u8; 32], String>);

impl Default for Descriptions {
    fn default() -> Self {
        let weigh = |_: &_, text: &String| u32::try_from(text.len() + 256).unwrap_or(u32::MAX);
        Self(Cache::builder().max_capacity(CACHE_BYTES).weigher(weigh).build())
    }
}

pub(crate) fn may_be_needed(snapshot: &Snapshot, plan: &Plan) -> bool {
    plan.targets.iter().any(Target::is_text_only) && plan.task.as_deref() != Some(TASK) && snapshot.has_model_for(TASK)
}

/// That descriptions can add to a prompt.
pub(crate) fn most_tokens(inbound: &Inbound) -> u64 {
    inbound.images().len() as u64 * MAX_DESCRIPTION_TOKENS
}

pub(crate) fn described<'a>(
    admitted: &'a RequestContext,
    options: &'a RequestOptions,
    inbound: &'a Inbound,
) -> BoxFuture<'a, Described> {
    async move {
        let images = inbound.images();
        match images.len() {
            0 => return Ok(None),
            1..=MAX_IMAGES => {}
            _ => {
                return Err(Failure::unsupported(format!(
                    "it reads only text, and there are over {MAX_IMAGES} images"
                )));
            }
        }
        let texts = stream::iter(images).map(|image| describe(admitted, options, image)).buffered(AT_ONCE);
        let texts: Vec<String> = texts.try_collect().await?;
        inbound.with_images_as_text(&texts).map(Some).map_err(|error| Failure::unsupported(error.message))
    }
    .boxed()
}

async fn describe(admitted: &RequestContext, options: &RequestOptions, image: String) -> Result<String, Failure> {
    let key = Sha256::new().chain_update(admitted.caller.owner()).chain_update([0]).chain_update(&image).finalize();
    let ask = async {
        let content = json!([{"type": "text", "text": PROMPT}, {"type": "image_url", "image_url": {"url": image}}]);
        let request = json!({"messages": [{"role": "user", "content": content}], "max_tokens": MAX_DESCRIPTION_TOKENS});
        let options = RequestOptions {
            task: Some(TASK.into()),
            provider: None,
            no_fallback: false,
            is_side_call: true,
            ..options.clone()
        };
        let reply = complete(admitted.clone(), &request, options).await.map_err(|error| {
            let kind = if matches!(error.status.as_u16(), 400 | 402 | 403) {
                FailureKind::Unsupported
            } else {
                FailureKind::Unreachable
            };
            let what = format!("it reads only text, and aux:{TASK} could not describe an image");
            Failure::new(kind, format!("{what}: {error}")).logged_as(format!("{what} ({})", error.code))
        })?;
        let text =
            reply.body["choices"][0]["message"]["content"].as_str().map(str::trim).filter(|text| !text.is_empty());
        let text = text.ok_or_else(|| Failure::unsupported(format!("aux:{TASK} gave no description of an image")))?;
        Ok::<_, Failure>(format!("[An image, as another model describes it: {text}]"))
    };
    admitted.gateway.descriptions.0.try_get_with(key.into(), ask).await.map_err(|failure| Failure::clone(&failure))
}
