//! `multipart/form-data`. A form is re-encoded for each target, so a provider can't parse it differently from us.

use bytes::Bytes;
use http::HeaderValue;
use serde_json::{Value, json};
use waypost_config::JsonObject;

use crate::error::{Failure, Result};

#[derive(Clone)]
pub struct Part {
    pub name: String,
    /// `Some` only if the part is a file.
    pub file_name: Option<String>,
    pub content_type: Option<String>,
    pub bytes: Bytes,
}

impl Part {
    /// The part's name without the `[]` suffix that marks a list.
    pub fn field(&self) -> &str {
        self.name.strip_suffix("[]").unwrap_or(&self.name)
    }

    fn text(name: &str, text: String) -> Self {
        Self { name: name.to_owned(), file_name: None, content_type: None, bytes: text.into() }
    }
}

/// Converts the parts that are not files to the fields of an equivalent JSON request.
pub(crate) fn fields(parts: &[Part]) -> JsonObject {
    let mut fields = JsonObject::new();
    for part in parts.iter().filter(|part| part.file_name.is_none()) {
        let text = String::from_utf8_lossy(&part.bytes);
        let value = match part.field() {
            "n" | "stream" => serde_json::from_str(&text.to_lowercase()).unwrap_or_else(|_| text.into()),
            _ => Value::from(text),
        };
        match fields.get_mut(part.field()) {
            Some(Value::Array(list)) => list.push(value),
            Some(first) => *first = json!([first, value]),
            None if part.field() == part.name => _ = fields.insert(part.name.clone(), value),
            None => _ = fields.insert(part.field().to_owned(), json!([value])),
        }
    }
    fields
}

/// Encodes `fields` and the client's files as a form. A list keeps the client's spelling, with or without `[]`.
pub(super) fn write(model: &str, fields: &JsonObject, sent: &[Part]) -> Result<(HeaderValue, Vec<u8>)> {
    let mut texts = vec![Part::text("model", model.to_owned())];
    for (field, value) in fields {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match value.as_array() {
            Some(list) => {
                let name = if sent.iter().any(|part| part.name == *field) { field } else { &format!("{field}[]") };
                texts.extend(list.iter().map(|item| Part::text(name, text(item))));
            }
            None => texts.push(Part::text(field, text(value))),
        }
    }
    let files = sent.iter().filter(|part| part.file_name.is_some() && part.field() != "model");
    let parts: Vec<&Part> = texts.iter().chain(files).collect();

    // The random generator is predictable, so check that no part already contains the boundary.
    let boundary = loop {
        let boundary = format!("waypost-{:032x}", fastrand::u128(..));
        if parts.iter().all(|part| memchr::memmem::find(&part.bytes, boundary.as_bytes()).is_none()) {
            break boundary;
        }
    };
    let mut body = Vec::with_capacity(parts.iter().map(|part| part.bytes.len() + 256).sum());
    for Part { name, file_name, content_type, bytes } in parts {
        let mut head = format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{}\"", escaped(name));
        head.extend(file_name.iter().map(|name| format!("; filename=\"{}\"", escaped(name))));
        head.extend(content_type.iter().map(|kind| format!("\r\nContent-Type: {}", kind.replace(['\r', '\n'], ""))));
        for piece in [head.as_bytes(), b"\r\n\r\n", bytes, b"\r\n"] {
            body.extend_from_slice(piece);
        }
    }
    body.extend_from_slice(format!("--{boundary}--\r\n").as_bytes());
    let content_type = HeaderValue::try_from(format!("multipart/form-data; boundary={boundary}"));
    Ok((content_type.map_err(|error| Failure::unsupported(error.to_string()))?, body))
}

fn escaped(name: &str) -> String {
    name.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A")
}
