//! Parses a refusal's message: the setting names and numbers that it mentions, and what it says about them.
//!
//! The phrases here decide only how a setting is repaired and how widely the repair is reused. A refusal with any other
//! wording is still repaired, as long as it names the setting.

use super::settings::normalized;
use crate::error::Failure;
use crate::wire::json::Json;

/// The provider has no such field.
#[rustfmt::skip]
const UNKNOWN_FIELD: &[&str] = &[
    "unsupported parameter", "unsupported_parameter", "unknown parameter", "unknown_parameter", "unknown field",
    "unknown name", "unknown argument", "unrecognized", "unrecognised", "extra inputs", "extra_forbidden",
    "extra fields", "extraneous key", "unexpected keyword", "unexpected field", "additional properties",
];
#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "unsupported", "not support", "n't support", "no longer support", "deprecated", "not allowed", "not permitted",
    "not available", "not accept", "not enabled", "not implemented",
];
const ONLY_DEFAULT: &[&str] = &["only the default", "only default", "only 1 is allowed"];
#[rustfmt::skip]
const RANGE: &[&str] = &[
    "at most", "at least", "less than", "greater", "more than", "larger", "<", ">", "between", "range", "maximum",
    "minimum", "exceed", "too large", "too high", "too big", "too small", "too low", "up to", "above", "below",
    "must be in", "capped",
];
#[rustfmt::skip]
const BAD_VALUE: &[&str] = &[
    "value", "invalid type", "invalid_type", "must be", "should be", "expected a", "one of", "too long", "too many",
    "empty", "whitespace", "malformed",
];
#[rustfmt::skip]
const CONDITIONS: &[&str] = &[
    "when", "while", "if", "unless", "both", "together", "without", "combination", "combined", "conjunction", "only",
    "simultaneously", "tools", "images", "image", "streaming", "request", "account", "organization", "plan", "tier",
];
/// A name may be written as this many words, as in "max output tokens".
const MAX_NAME_WORDS: usize = 3;

pub(super) struct RefusalText {
    /// The message and the error's code, in lower case.
    text: String,
    /// `text` split into normalized words. An identifier is one word.
    words: Vec<String>,
    /// The normalized parts of the error's `param`.
    pub param: Vec<String>,
    message: String,
}

impl RefusalText {
    pub(super) fn of(failure: &Failure) -> Self {
        let refusal = failure.refusal.as_deref();
        let code = refusal.and_then(|refusal| refusal.code.as_deref()).unwrap_or_default();
        let param = refusal.and_then(|refusal| refusal.param.as_deref()).unwrap_or_default();
        let text = format!("{} {code}", failure.message).to_lowercase();
        Self { words: words(&text).collect(), text, param: words(param).collect(), message: failure.message.clone() }
    }

    /// The index of the first word at which the message mentions this name.
    pub(super) fn position(&self, name: &str) -> Option<usize> {
        let name = normalized(name);
        let spells = |at: usize, count| self.words.get(at..at + count).is_some_and(|words| words.concat() == name);
        (0..self.words.len()).find(|&at| (1..=MAX_NAME_WORDS).any(|count| spells(at, count)))
    }

    pub(super) fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|known| known == word)
    }

    pub(super) fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.text.contains(phrase))
    }

    pub(super) fn says_unknown_field(&self) -> bool {
        self.mentions(UNKNOWN_FIELD) && !self.mentions(&["value", "variant"])
    }

    pub(super) fn says_unsupported(&self) -> bool {
        self.says_unknown_field() || self.mentions(UNSUPPORTED)
    }

    /// Whether the refusal rejects the limit's field name. If not, the provider might silently ignore the other name.
    pub(super) fn wants_other_limit_name(&self) -> bool {
        self.says_unknown_field()
            || ["max_tokens", "max_completion_tokens"].iter().all(|name| self.position(name).is_some())
    }

    pub(super) fn says_only_default(&self) -> bool {
        self.mentions(ONLY_DEFAULT)
    }

    /// Whether the message names the only number that the setting may have.
    pub(super) fn demands_other_number(&self, value: Json<'_>) -> bool {
        let Some(value) = value.f64() else { return false };
        let others = self.numbers().into_iter().filter(|number| *number != value);
        others.count() == 1 && self.mentions(&["must be", "only"]) && !self.states_range()
    }

    pub(super) fn states_range(&self) -> bool {
        self.mentions(RANGE)
    }

    /// Whether the refusal objects to this value, and not to the setting itself.
    pub(super) fn blames_value(&self, value: Json<'_>) -> bool {
        let is_quoted = |value: Json<'_>| match value.f64() {
            Some(number) => self.numbers().contains(&number),
            None => value.is_string() && !value.is_empty() && self.position(value.tag()).is_some(),
        };
        let is_about_value = self.states_range() || self.mentions(BAD_VALUE) || value.one_or_many().any(is_quoted);
        is_about_value && !self.says_unknown_field()
    }

    /// Whether the refusal may hold only together with something else in the request.
    pub(super) fn is_conditional(&self) -> bool {
        let names_model = |at: usize| self.words[at..].iter().take(4).any(|word| word.starts_with("model"));
        let has_companion = self.words.iter().enumerate().any(|(at, word)| word == "with" && !names_model(at));
        let plain = if self.says_only_default() { "only" } else { "request" };
        has_companion || CONDITIONS.iter().any(|word| *word != plain && self.has_word(word))
    }

    /// Whether the words around this name also occur in the request, in which case the caller may have written them.
    pub(super) fn quotes(&self, name: &str, sent: Json<'_>) -> bool {
        let (name, message) = (normalized(name), words(&self.message).collect::<Vec<_>>());
        let around = message.windows(3).filter(|window| window.concat().contains(&name));
        let phrases: Vec<_> = around.map(<[String]>::concat).take(12).collect();
        let mut texts = sent.descendants().filter_map(Json::str).filter(|text| text.len() > name.len());
        texts.any(|text| {
            let text = normalized(&text);
            phrases.iter().any(|phrase| text.contains(phrase))
        })
    }

    /// The standalone numbers in the message, which excludes those inside a model's name or a date.
    pub(super) fn numbers(&self) -> Vec<f64> {
        let text = self.message.replace("..", " ");
        let is_part = |mark: char| mark.is_ascii_alphanumeric() || "_-.,".contains(mark);
        let mut numbers = Vec::new();
        for token in text.split(|mark| !is_part(mark)).map(|token| token.trim_matches(['.', ','])) {
            let has_thousands = token.split(',').skip(1).all(|group| group.len() == 3);
            let token = if has_thousands { token.replace(',', "") } else { token.to_owned() };
            // A range may be written as 0-1.
            let parts = token.split(',').flat_map(|part| match part.split_once('-') {
                Some((low, high)) if low.parse::<f64>().is_ok() && high.parse::<f64>().is_ok() => vec![low, high],
                _ => vec![part],
            });
            numbers.extend(parts.filter_map(|part| part.parse::<f64>().ok()));
        }
        // 400 and 422 are the HTTP status, which gateways include in the message.
        numbers.retain(|number| number.is_finite() && ![400.0, 422.0].contains(number));
        numbers
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|mark: char| !mark.is_ascii_alphanumeric() && mark != '_');
    words.map(normalized).filter(|word| !word.is_empty())
}
