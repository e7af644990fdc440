//! Extracts the message, codes and hints from an error body, in any of the formats that providers use.

use super::phrases;
use crate::wire::json::{Index, Json};

const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_LABEL_BYTES: usize = 200;
const MAX_TEXT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct ErrorBody {
    pub message: String,
    /// The message with the error's type, code and parameter, in lower case, for matching.
    pub words: String,
    /// The error's type and code, but only if they look like identifiers, so that they can't quote the prompt.
    pub codes: Vec<String>,
    /// Whether the body is a web page or plain text, as a load balancer or a firewall sends.
    pub is_page: bool,
    /// An HTTP status given inside the body.
    pub status: Option<u16>,
    /// A retry delay given in a field of the body.
    pub wait: Option<String>,
    /// The provider's own code for the error.
    pub code: Option<String>,
    /// The request field that the error is about.
    pub param: Option<String>,
    /// The error object as it was written, unless it is long.
    pub raw: Option<String>,
}

impl ErrorBody {
    pub(super) fn read(body: &str) -> Self {
        let mut error_body = Index::default().read(body).map(Self::from_json).unwrap_or_default();
        if error_body.message.is_empty() {
            error_body.is_page = true;
            error_body.message = visible_text(clip(body, MAX_TEXT_BYTES));
        }
        error_body.message = clip(&error_body.message, MAX_MESSAGE_BYTES).to_owned();
        error_body.words = format!("{} {}", error_body.message, error_body.words).to_lowercase();
        error_body
    }

    /// The error message, if the body is JSON and has one.
    pub(super) fn stated(body: &str) -> Option<String> {
        Index::default().read(body).ok().map(|json| Self::from_json(json).message).filter(|message| !message.is_empty())
    }

    pub(super) fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }

    /// A summary that is safe to log. It has none of the provider's own text, which may quote the prompt.
    pub(super) fn diagnosis(&self) -> String {
        let known =
            phrases::ALL.iter().copied().flatten().find(|phrase| self.message.to_lowercase().contains(**phrase));
        let page = (self.is_page && !self.message.is_empty()).then(|| "not JSON".to_owned());
        let facts = self.codes.iter().cloned().chain(page).chain(known.map(|phrase| format!("mentions `{phrase}`")));
        facts.chain(["message withheld".to_owned()]).collect::<Vec<_>>().join(", ")
    }

    fn from_json(body: Json<'_>) -> Self {
        let body = body.first().or(body);
        let holders = [body.get("error"), body.get("detail"), body.get("errors").first()];
        let error = holders.into_iter().find(|error| error.is_object()).unwrap_or(body);
        let in_error = [error.get("message"), error.get("Message")];
        let in_body = [body.get("error"), body.get("detail"), body.get("msg"), body.get("base_resp").get("status_msg")];
        let message = in_error.into_iter().chain(in_body).find_map(Json::some_text);
        let mut message = message.unwrap_or_default().into_plain().into_owned();
        // Servers that validate against a schema list each error with its location in the request.
        let listed = [body.get("detail"), body.get("message").get("detail")].map(Json::first);
        let listed = listed.into_iter().find(|fault| fault.get("msg").is_string()).unwrap_or_default();
        let place = listed.get("loc").items().map(|part| part.raw().trim_matches('"'));
        let place = place.filter(|part| *part != "body").collect::<Vec<_>>().join(".");
        if let Some(fault) = listed.get("msg").str().filter(|_| message.is_empty()) {
            message = format!("{place}: {fault}");
        }
        // An aggregator puts the upstream provider's own error here.
        if let Some(inner) = error.get("metadata").get("raw").str() {
            message = format!("{message}: {inner}");
        }

        let details = || error.get("details").items();
        let labels = ["type", "code", "status", "param"].map(|key| error.get(key));
        let labels = labels.into_iter().chain(details().take(8).map(|detail| detail.get("reason")));
        let inner_codes = [error.get("details").get("error_code"), error.get("innererror").get("code")];
        let labels = labels.chain(inner_codes);
        let label = |text: &str| Some(clip(text, MAX_LABEL_BYTES).to_owned()).filter(|text| !text.is_empty());
        let violated = details().map(|detail| detail.get("fieldViolations").first().get("field")).find_map(Json::some);
        let param = error.get("param").or(violated.unwrap_or_default());
        let status = |key| error.get(key).raw().trim_matches('"').parse().ok().filter(|code| (400..600).contains(code));
        let waits = ["resets_in_seconds", "retry_after"].map(|key| error.get(key));
        let wait = details().map(|detail| detail.get("retryDelay")).chain(waits).find_map(Json::some);
        let codes = ["type", "code", "status"].map(|key| error.get(key).raw().trim_matches('"'));
        Self {
            message,
            codes: codes.into_iter().filter(|code| is_code(code)).map(str::to_owned).collect(),
            code: label(error.get("code").tag()).or_else(|| label(error.get("status").tag())),
            param: label(param.tag()).or_else(|| label(&place)),
            raw: Some(error.raw()).filter(|raw| raw.len() <= MAX_TEXT_BYTES).map(str::to_owned),
            is_page: false,
            words: labels.map(|label| clip(label.tag(), 100)).collect::<Vec<_>>().join(" "),
            status: ["code", "status_code", "status"].into_iter().find_map(status),
            wait: wait.map(|wait| clip(wait.raw().trim_matches('"'), 100).to_owned()),
        }
    }
}

fn is_code(text: &str) -> bool {
    let is_name = text.len() <= 48 && text.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_.".contains(&byte));
    !matches!(text, "" | "null") && (is_name || text.parse::<u16>().is_ok())
}

/// The words of a plain or HTML body, on one line.
fn visible_text(body: &str) -> String {
    if !body.trim_start().starts_with('<') {
        return body.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    let runs = body.split('<').filter_map(|element| element.split_once('>'));
    let shown = runs.filter(|(tag, _)| !tag.starts_with("style") && !tag.starts_with("script"));
    shown.flat_map(|(_, text)| text.split_whitespace()).collect::<Vec<_>>().join(" ")
}

fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
