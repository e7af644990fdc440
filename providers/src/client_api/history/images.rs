//! Finds the images in a request, so that each can be replaced with a text description.

use super::Layout;
use crate::model::Source;
use crate::wire::json::{Edits, Json, object};

/// The body with each image replaced, or `None` unless there is one text for each.
pub(crate) fn replace(layout: Layout, root: Json<'_>, texts: &[String]) -> Option<Vec<u8>> {
    let (mut edits, mut texts) = (Edits::default(), texts.iter());
    for (part, _) in find(root) {
        let text = object! { "type": layout.user_text, "text": texts.next()?.as_str() };
        edits.replace(part, text.with("cache_control", part.get("cache_control")));
    }
    texts.next().is_none().then(|| edits.apply(root))
}

/// Skips images that are given by a file id, because only their provider can fetch them.
pub(super) fn find(root: Json<'_>) -> impl Iterator<Item = (Json<'_>, Source<'_>)> {
    let messages = root.get("messages").or(root.get("input")).items();
    let parts = messages.flat_map(|message| message.get("content").or(message.get("output")).items());
    parts.flat_map(|part| [part].into_iter().chain(part.get("content").items())).filter_map(|part| {
        let source = match part.get("type").tag() {
            "image" => Source::read(part.get("source"))?,
            "image_url" | "input_image" => {
                Source::Url(part.get("image_url").get("url").or(part.get("image_url")).some_text()?)
            }
            _ => return None,
        };
        Some((part, source))
    })
}
