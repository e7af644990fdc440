//! The provider, model and credential of one attempt, and the limits that follow from them.

use std::sync::Arc;

use waypost_config::{JsonObject, ModelInfo};

use super::Dialect;
use crate::catalog::{ModelRules, Quirks, ToolIds};
use crate::error::{Failure, Result};
use crate::memory::{ConversationMemory, Issuer};
use crate::model::{Changes, Media, Source};
use crate::wire::ids;

/// The names that the built-in dialects have for the output limit.
pub(crate) const LIMIT_FIELDS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// The default output limit for a model of which nothing is known, where the dialect needs one.
const UNKNOWN_MODELS_LIMIT: u64 = 32_000;
/// Caps the default, because some models' own limit is most of their context and leaves no room for the prompt.
const HIGHEST_DEFAULT_LIMIT: u64 = 128_000;

/// An output limit that every current model takes.
const SAFE_OUTPUT_TOKENS: u64 = 4096;

/// A codec's view of routing's `Target`: what it needs to know about the provider, the model and the credential.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// The provider's id, which also names it as the issuer of signatures.
    pub provider: &'a str,
    /// A stable label of the credential, never the secret. Encrypted reasoning and response ids belong to it.
    pub credential: &'a str,
    pub model: &'a str,
    pub info: &'a ModelInfo,
    pub dialect: &'a Arc<dyn Dialect>,
    pub quirks: &'a Quirks,
    /// Extra request fields from the operator's config. A field that the client sets takes precedence.
    pub extra_body: &'a JsonObject,
    /// Set for the retry after `FailureKind::InvalidHistory`, which omits replayed reasoning and late system turns.
    pub plain_history: bool,
    pub memory: &'a ConversationMemory,
    /// The most output tokens that the caller can pay for, where that is fewer than the request allows.
    pub output_cap: Option<u64>,
}

/// The capabilities that a request needs, of those that some models lack.
#[derive(Clone, Copy, Default)]
pub(crate) struct Capabilities {
    pub tools: bool,
    pub images: bool,
    pub files: bool,
}

impl<'a> Target<'a> {
    pub fn family(&self) -> &'static ModelRules {
        ModelRules::of(self.model, self.info)
    }

    /// The fields that the provider or the model refuses. `reasons` is whether the request asks for reasoning.
    pub(crate) fn dropped_fields(&self, reasons: Option<bool>) -> impl Iterator<Item = &'a str> + use<'a> {
        let family = self.family();
        let while_reasoning = family.drop_fields_while_reasoning.iter().filter(move |_| family.reasons(reasons));
        let by_family = family.drop_fields.iter().chain(while_reasoning).map(String::as_str);
        self.quirks.dropped_fields(self.model).chain(by_family)
    }

    /// The output limit for a request that names none, where the provider demands one or has a low default.
    pub fn default_limit(&self, changes: &mut Changes) -> u64 {
        let half_context = self.info.context_length.map_or(u64::MAX, |context| (context / 2).max(1));
        let limit = self.max_output().or(self.family().default_max_tokens).unwrap_or(UNKNOWN_MODELS_LIMIT);
        let limit = limit.min(HIGHEST_DEFAULT_LIMIT).min(half_context);
        if Some(limit) != self.max_output() {
            changes.set("max_tokens", limit);
        }
        limit
    }

    pub(crate) fn issuer(&self) -> Issuer {
        let credential = if self.dialect.signs_for_one_credential() { self.credential } else { "" };
        Issuer::new(self.memory, &[self.provider, self.dialect.name(), credential])
    }

    pub(crate) fn check(&self, needs: Capabilities) -> Result<()> {
        let abilities = [
            (needs.tools, self.info.supports_tools, "tools"),
            (needs.images, self.info.supports_vision, "images"),
            (needs.files, self.info.supports_pdf, "PDF files"),
        ];
        match abilities.into_iter().find(|(needed, supported, _)| *needed && *supported == Some(false)) {
            Some((.., what)) => Err(Failure::unsupported(format!("{} does not take {what}", self.model))),
            None => Ok(()),
        }
    }

    /// The output limit to send in place of `asked`, or `None` if that needs no change.
    pub(crate) fn adjusted_limit(&self, field: &str, asked: Option<u64>, changes: &mut Changes) -> Option<u64> {
        let wanted = match self.output_cap {
            // To some servers, 0 means no limit.
            Some(cap) => asked.filter(|asked| *asked > 0).unwrap_or_else(|| self.fallback_limit()).min(cap),
            None => asked.or(self.quirks.default_max_tokens)?,
        };
        let limit = wanted.min(self.max_output().unwrap_or(u64::MAX));
        (Some(limit) != asked).then(|| {
            changes.set(field, limit);
            limit
        })
    }

    /// The limit for a capped request that names none. It stays within the model's own, or the model would refuse it.
    fn fallback_limit(&self) -> u64 {
        let configured = LIMIT_FIELDS.into_iter().find_map(|field| self.extra_body.get(field)?.as_u64());
        let known = self.max_output().or(self.family().default_max_tokens);
        configured.or(self.quirks.default_max_tokens).or(known).unwrap_or(SAFE_OUTPUT_TOKENS)
    }

    pub(crate) fn max_output(&self) -> Option<u64> {
        self.info.max_output_tokens.filter(|limit| *limit > 0)
    }

    /// A replacement for a tool call id that the target would refuse. It depends only on the old id.
    pub(crate) fn adjusted_call_id(&self, id: &str, changes: &mut Changes) -> Option<String> {
        let is_nine_alphanumerics = id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let new = match self.quirks.tool_ids {
            ToolIds::Standard if self.dialect.takes_call_id(id) => return None,
            ToolIds::Standard => format!("call_{}", ids::digest(&[id])),
            ToolIds::NineAlphanumerics if is_nine_alphanumerics => return None,
            ToolIds::NineAlphanumerics => ids::digest(&[id]),
        };
        changes.rewrote("tool_ids");
        Some(new)
    }

    /// The provider's name for the nearest supported effort level, or `None` if no effort should be sent.
    pub fn effort_name(&self, field: &str, effort: &'a str, changes: &mut Changes) -> Option<&'a str> {
        let name = self.quirks.effort_name(self.family().nearest_effort(effort));
        let name = name.filter(|_| self.info.supports_reasoning != Some(false));
        match name {
            Some(name) if name == effort => {}
            Some(name) => changes.set(field, name),
            None => changes.dropped(field),
        }
        name
    }
}

impl Media<'_> {
    /// The failure to return when the target's dialect can't represent this media.
    pub fn refused_by(&self, target: &Target<'_>) -> Failure {
        let what = match &self.source {
            Source::Data { media_type, .. } => media_type,
            Source::Url(_) => "a file by its URL",
        };
        Failure::unsupported(format!("{} does not take {what:.64}", target.provider))
    }
}
