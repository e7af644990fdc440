//! Looks up what a model accepts from the family and version in its name. The rules are in `families.yaml`.
//!
//! A name belongs to a family if the family's stem starts any word in it, as in `jp.anthropic.claude-opus-5-v1:0`,
//! `anthropic/claude-opus-4.8` and `prod-gpt-5.4`. A name with no version gets the newest rules.

use std::{borrow::Cow, cell::RefCell, sync::LazyLock};

use serde::Deserialize;
use waypost_config::{EFFORTS, ModelInfo};

use super::MaxTokensField;
use crate::model::SchemaSubset;

// A test checks that the file parses.
static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| parse().unwrap_or_default());
static UNKNOWN: LazyLock<ModelRules> = LazyLock::new(ModelRules::default);

thread_local! {
    /// Caches the last lookup. One request repeats it several times, and the search shows up in profiles.
    static LAST_FOUND: RefCell<(String, &'static ModelRules)> = RefCell::new((String::new(), &UNKNOWN));
}

/// What one version of a model family accepts. The default, for an unknown family, leaves requests unchanged.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelRules {
    /// Empty for an unknown family.
    pub family: String,
    /// Fallback metadata, for values that neither the config nor the catalog gives.
    pub info: ModelInfo,
    /// The output limit to send where one is needed, and neither the client nor the model's metadata gives it.
    pub default_max_tokens: Option<u64>,
    /// Chat: the only field name that the model accepts for the output limit.
    pub max_tokens_field: Option<MaxTokensField>,
    /// Settings that the model refuses.
    pub drop_fields: Vec<String>,
    /// Settings that the model refuses unless reasoning is off.
    pub drop_fields_while_reasoning: Vec<String>,
    /// The effort levels that the model accepts, lowest first. Empty if they are not known.
    pub efforts: Vec<String>,
    /// The model reasons when the request does not mention reasoning.
    pub reasons_by_default: bool,
    /// Messages: how thinking is switched off.
    pub thinking_off: Option<ThinkingOff>,
    /// Messages: thinking blocks come back empty unless `display` asks for their text.
    pub hides_thinking: bool,
    /// The model refuses a `tool_choice` that forces a call.
    pub no_forced_tools: bool,
    /// The model accepts tools together with reasoning only through the Responses API.
    pub tools_need_responses: bool,
    /// Responses: earlier assistant messages should be sent back with their `phase`.
    pub phases: bool,
    /// The model caches a prompt only up to an explicit cache marker.
    pub needs_cache_markers: bool,
    /// The JSON Schema subset for output schemas, if it differs from the dialect's.
    pub schemas: Option<SchemaSubset>,
    /// The model generates images in its answers.
    pub makes_images: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThinkingOff {
    Disabled,
    BetweenTools,
    /// Thinking can't be switched off, so the lowest effort is requested instead.
    Impossible,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Family {
    stem: String,
    /// A name belongs to the family only if a digit directly follows the stem.
    #[serde(default)]
    needs_version: bool,
    /// A name that contains one of these words does not belong to the family.
    #[serde(default)]
    except: Vec<String>,
    versions: Vec<Versions>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Versions {
    /// The entry matches only versions below this `[major, minor]`.
    below: Option<[u8; 2]>,
    /// If not empty, the name must contain one of these words after the stem.
    #[serde(default)]
    words: Vec<String>,
    rules: ModelRules,
}

impl ModelRules {
    /// The rules of the model with this name, or of the one that `info.family` names in its place.
    pub fn of(model: &str, info: &ModelInfo) -> &'static Self {
        let name = info.family.as_deref().unwrap_or(model);
        LAST_FOUND.with_borrow_mut(|(last_name, rules)| {
            if last_name != name {
                name.clone_into(last_name);
                *rules = Self::find(name);
            }
            *rules
        })
    }

    fn find(name: &str) -> &'static Self {
        let has_capitals = name.bytes().any(|byte| byte.is_ascii_uppercase());
        let name = if has_capitals { Cow::Owned(name.to_ascii_lowercase()) } else { Cow::Borrowed(name) };
        let bytes = name.as_bytes();
        let mut word_starts = (0..bytes.len()).filter(|&at| at == 0 || b"/.:-_ ".contains(&bytes[at - 1]));
        word_starts.find_map(|at| FAMILIES.iter().find_map(|family| family.rules(&name, at))).unwrap_or(&UNKNOWN)
    }

    pub fn is_known(&self) -> bool {
        !self.family.is_empty()
    }

    /// The model's highest level that is not above `effort`, or its lowest level if there is none.
    pub fn nearest_effort<'a>(&'a self, effort: &'a str) -> &'a str {
        let rank = |effort: &str| EFFORTS.iter().position(|known| *known == effort);
        let Some(asked) = rank(effort) else { return effort };
        // A request for some reasoning is never rounded down to `none`.
        let mut levels = self.efforts.iter().filter(|level| asked == 0 || *level != "none");
        let lower = levels.clone().rfind(|level| rank(level) <= Some(asked));
        lower.or_else(|| levels.next()).map_or(effort, String::as_str)
    }

    /// Whether the model will reason. `asked` is whether the request switches reasoning on or off, if it does.
    pub(crate) fn reasons(&self, asked: Option<bool>) -> bool {
        match asked {
            Some(false) => self.efforts.first().is_none_or(|lowest| lowest != "none") && self.reasons_by_default,
            asked => asked.unwrap_or(self.reasons_by_default),
        }
    }
}

impl Family {
    fn rules(&self, name: &str, at: usize) -> Option<&ModelRules> {
        let rest = name.get(at..)?.strip_prefix(&self.stem)?;
        let is_numbered = rest.starts_with(|mark: char| mark.is_ascii_digit());
        if (self.needs_version && !is_numbered) || self.except.iter().any(|word| name.contains(word)) {
            return None;
        }
        let version = version(rest);
        let matches = |entry: &&Versions| {
            entry.below.is_none_or(|below| version.is_some_and(|version| version < below))
                && (entry.words.is_empty() || entry.words.iter().any(|word| rest.contains(word)))
        };
        self.versions.iter().find(matches).map(|entry| &entry.rules)
    }
}

/// Parses `[major, minor]` from the first number of one or two digits and the next. Longer ones are dates or sizes.
fn version(name: &str) -> Option<[u8; 2]> {
    let short = |digits: &str| digits.parse().ok().filter(|_| digits.len() <= 2);
    let mut words = name.split(|mark: char| !mark.is_ascii_alphanumeric());
    let major = words.find_map(|word| short(word.trim_end_matches(char::is_alphabetic)))?;
    Some([major, words.next().and_then(short).unwrap_or(0)])
}

fn parse() -> Result<Vec<Family>, Box<serde_saphyr::Error>> {
    serde_saphyr::from_str(include_str!("../../families.yaml")).map_err(Box::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(model: &str) -> &'static ModelRules {
        ModelRules::of(model, &ModelInfo::default())
    }

    #[test]
    fn every_family_ends_with_rules_for_any_version() {
        for family in parse().unwrap() {
            let last = family.versions.last().unwrap();
            assert!(last.below.is_none() && last.words.is_empty(), "{}", family.stem);
            for entry in &family.versions {
                let ranks = entry.rules.efforts.iter().map(|level| EFFORTS.iter().position(|it| it == level).unwrap());
                assert!(ranks.is_sorted() && entry.rules.is_known(), "{}", family.stem);
            }
        }
    }

    #[test]
    fn a_model_is_recognized_under_any_prefix_or_suffix() {
        for (plain, names) in [
            ("claude-opus-4-8", ["jp.anthropic.claude-opus-4-8-v1:0", "anthropic/claude-opus-4.8", "Claude-4.8-Opus"]),
            ("claude-sonnet-4", ["claude-sonnet-4-20250514", "claude-sonnet-4@20250514", "prod_claude-sonnet-4"]),
            ("claude-opus-5-5", ["claude-opus-9-1", "claude-opus-latest", "claude-newname-12"]),
            ("gpt-5", ["gpt-5-2025-08-07", "openai/gpt-5-mini", "eu-gpt-5"]),
            ("gpt-6.3-astra", ["gpt-7", "azure/gpt-10.1-nova", "GPT-6.4"]),
            ("gpt-4", ["gpt-4o-mini", "gpt-4.1", "ft:gpt-4o:acme::id"]),
            ("gemini-3.7-flash", ["models/gemini-flash-latest", "google/gemini-4-flash", "gemini-3.10-flash"]),
        ] {
            for name in names {
                assert!(std::ptr::eq(rules(name), rules(plain)) && rules(name).is_known(), "{name}");
            }
        }
    }

    #[test]
    fn a_look_alike_has_no_family() {
        for name in ["openai/gpt-oss-120b", "gpt-35-turbo", "Qwen3-Claude-4.5-Opus-Distill", "olmo2", "é-ö", ""] {
            assert!(!rules(name).is_known(), "{name}");
        }
    }

    #[test]
    fn an_effort_is_lowered_but_never_to_none() {
        let nearest = |model, effort| rules(model).nearest_effort(effort);
        assert_eq!(nearest("gpt-5.4", "max"), "xhigh");
        assert_eq!(nearest("gpt-5.4", "minimal"), "low");
        assert_eq!(nearest("gpt-5.4", "none"), "none");
        assert_eq!(nearest("gpt-7", "none"), "low");
        assert_eq!(nearest("claude-opus-4-6", "xhigh"), "high");
        assert_eq!((nearest("gpt-5.4", "ultra"), nearest("m", "max")), ("ultra", "max"));
    }
}
