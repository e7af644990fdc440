//! Leaves out, or refuses, the parts that a target can't take.

use std::mem;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::Fitter;
use crate::dialect::Capabilities;
use crate::error::{Failure, Result};
use crate::model::{Block, Media, MediaKind, Part, Request, Role, Source};
use crate::wire::{file_type, json::Text};

/// Strips a client's leading billing line, which differs in every request. `None` if the text has no such line.
pub(crate) fn without_billing(escaped: &str) -> Option<&str> {
    let line = escaped.strip_prefix("x-anthropic-billing-header:")?;
    let mut breaks = line.match_indices("\\n").filter(|(at, _)| !line[..*at].ends_with('\\'));
    Some(breaks.next().map_or("", |(at, _)| &line[at + 2..]))
}

impl Fitter<'_> {
    pub(super) fn fit_parts(&mut self, request: &mut Request<'_>) -> Result<()> {
        if let Some(Part::Text(text)) = request.system.first_mut().map(|block| &mut block.part)
            && !self.target.quirks.billing_block
            && let Some(rest) = without_billing(text.as_escaped())
        {
            *text = Text::escaped(rest.to_owned());
            self.changes.dropped("billing_block");
        }
        let mut needs = Capabilities { tools: !request.tools.is_empty(), ..Capabilities::default() };
        self.fit_blocks(Role::System, &mut request.system, &mut needs)?;
        for turn in &mut request.turns {
            self.fit_blocks(turn.role, &mut turn.blocks, &mut needs)?;
        }
        self.target.check(needs)
    }

    fn fit_blocks(&mut self, role: Role, blocks: &mut Vec<Block<'_>>, needs: &mut Capabilities) -> Result<()> {
        let mut kept = 0;
        for at in 0..blocks.len() {
            if !self.rules.cache_markers && blocks[at].cache.take().is_some() {
                self.changes.dropped("cache_control");
            }
            if !self.rules.phases && blocks[at].phase.take().is_some() {
                self.changes.dropped("phase");
            }
            if self.keep_part(role, &mut blocks[at].part, needs)? {
                blocks.swap(kept, at);
                kept += 1;
            } else if let (Some(cache), Some(before)) = (blocks[at].cache, blocks[..kept].last_mut()) {
                before.cache = Some(cache);
            }
        }
        blocks.truncate(kept);
        Ok(())
    }

    fn keep_part(&mut self, role: Role, part: &mut Part<'_>, needs: &mut Capabilities) -> Result<bool> {
        if let Part::Media(media) = part
            && media.correct_type()
        {
            self.changes.rewrote("media_type");
        }
        match part {
            Part::Text(text) => return Ok(!text.is_blank()),
            Part::Reasoning(_) | Part::Call(_) => {}
            Part::Media(_) if role != Role::User => {
                self.changes.dropped("media");
                return Ok(false);
            }
            Part::Media(media) => match plain_text(media) {
                Some(text) => {
                    self.changes.rewrote("text_document");
                    *part = Part::Text(text);
                    return self.keep_part(role, part, needs);
                }
                None => {
                    needs.images |= media.kind == MediaKind::Image;
                    needs.files |= media.kind == MediaKind::Document;
                    if !self.rules.image_detail && !matches!(mem::take(&mut media.detail).as_escaped(), "" | "auto") {
                        self.changes.dropped("image_detail");
                    }
                }
            },
            Part::Result(result) => {
                for mut inner in mem::take(&mut result.content) {
                    if self.keep_part(role, &mut inner, needs)? {
                        result.content.push(inner);
                    }
                }
                if !self.rules.error_results && mem::take(&mut result.is_error) {
                    self.changes.dropped("is_error");
                }
            }
            Part::Opaque(opaque) if opaque.dialect == self.target.dialect.name() && role != Role::System => {}
            Part::Opaque(opaque) => {
                let kind = opaque.kind();
                if opaque.essential {
                    let provider = self.target.provider;
                    return Err(Failure::unsupported(format!("this `{kind:.64}` can't be translated for {provider}")));
                }
                self.changes.dropped(kind);
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Decodes a file that is plain text. Every model reads text, but few accept it as a file.
fn plain_text(media: &Media<'_>) -> Option<Text<'static>> {
    let Source::Data { media_type, base64 } = &media.source else { return None };
    // A file with no declared type was assumed to be a PDF, which its name may contradict.
    let is_misnamed_pdf = || !media.name.is_empty() && !media.name.as_escaped().to_lowercase().ends_with(".pdf");
    let may_be_text = media_type.starts_with("text/")
        || (media.kind == MediaKind::Document
            && file_type::of_base64(base64.as_escaped()).is_none()
            && (media_type != "application/pdf" || is_misnamed_pdf()));
    let bytes = may_be_text.then(|| BASE64_STANDARD.decode(&*base64.to_plain()))?.ok()?;
    if bytes.iter().any(|byte| *byte < b'\t') {
        return None;
    }
    Some(Text::paragraphs([media.name.clone().into_owned(), Text::plain(String::from_utf8(bytes).ok()?)]))
}
