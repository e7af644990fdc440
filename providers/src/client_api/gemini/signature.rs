//! Carries another provider's reasoning in the `thoughtSignature` of a tool call.
//!
//! Gemini's clients send that field back, but drop the thoughts' text, which some providers need with their signature.
//! So the text travels in the field too. The field holds bytes, which an SDK may send back in either base64 alphabet.

use base64::{Engine, prelude::BASE64_STANDARD, prelude::BASE64_STANDARD_NO_PAD};
use serde::{Deserialize, Serialize};

use crate::memory::envelope;
use crate::model::Reasoning;
use crate::wire::json::{Json, Text};

/// Six bytes, so that every signature of this format starts with the same eight characters.
const MARK: &[u8] = b"wpsig1";
const ENCODED_MARK: &str = "d3BzaWcx";

#[derive(Deserialize, Serialize)]
pub(super) struct Carried {
    /// The provider's signature, in an [`envelope`].
    pub sealed: String,
    pub text: String,
    /// The reasoning came before all other content in its turn.
    pub starts_turn: bool,
}

impl Carried {
    pub(super) fn into_reasoning(self) -> Option<Reasoning<'static>> {
        let sealed = Text::plain(self.sealed);
        let Reasoning { signature, issuer, .. } = envelope::open(sealed.as_escaped(), &Text::default())?;
        Some(Reasoning { text: Text::plain(self.text), signature: signature.into_owned(), issuer })
    }
}

pub(super) fn write(reasoning: &[Carried]) -> String {
    BASE64_STANDARD.encode([MARK, &serde_json::to_vec(reasoning).unwrap_or_default()].concat())
}

pub(super) fn is_ours(signature: Json<'_>) -> bool {
    signature.tag().starts_with(ENCODED_MARK)
}

pub(super) fn read(signature: Json<'_>) -> Option<Vec<Carried>> {
    let bytes = BASE64_STANDARD_NO_PAD.decode(normalized(signature)).ok()?;
    serde_json::from_slice(bytes.strip_prefix(MARK)?).ok()
}

/// The same text for the same bytes, whichever alphabet and padding they came in.
pub(super) fn normalized(signature: Json<'_>) -> String {
    signature.str().unwrap_or_default().trim_end_matches('=').replace('-', "+").replace('_', "/")
}
