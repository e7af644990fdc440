//! Objects that a provider stores for a credential, and how to find them in a reply.

use crate::wire::json::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoredKind {
    Response,
    /// An item of a response, which a request can refer to by id.
    Item,
    /// An item that has an id and no content. The provider may look it up, or may ignore the id.
    EmptyItem,
    /// Something that can also be made outside Waypost, such as a file, a container or a conversation.
    Resource,
}

/// Calls `each` with the ids of containers in a part of a reply, and of files created in them. A file that is only
/// cited is skipped, because it may be one that the operator shares with every key.
pub(crate) fn resources_in(part: Json<'_>, each: &dyn Fn(&str)) {
    let kind = part.get("type").tag();
    let is_made = kind.ends_with("_output") || kind.starts_with("container_");
    part.items().for_each(|item| resources_in(item, each));
    for (key, value) in part.fields() {
        match key.tag() {
            "input" => {}
            "container" | "container_id" => value.get("id").or(value).str().iter().for_each(|id| each(id)),
            "file_id" if is_made => value.str().iter().for_each(|id| each(id)),
            _ if value.is_object() || value.is_array() => resources_in(value, each),
            _ => {}
        }
    }
}
