//! Assembles a decoder's events into the blocks of a reply.

use std::mem;

use super::{Block, Kind, PlacedCitation, ReplyState, State};
use crate::error::{Failure, Result};
use crate::memory::{Issuer, SavedReasoning};
use crate::model::{Citation, Reasoning, Signature, Span, Stop, ToolKind};
use crate::stream::framing::invalid_arguments;
use crate::wire::ids;
use crate::wire::json::{Index, Text};

const MAX_BLOCKS: usize = 4096;
/// Bounded because locating each citation scans its block's whole text.
const MAX_CITATIONS: usize = 256;

impl ReplyState {
    pub(super) fn add_text(&mut self, kind: Kind, text: &Text<'_>) -> Result<()> {
        let continues =
            |last: &Block| last.state == State::Open && mem::discriminant(&last.kind) == mem::discriminant(&kind);
        if !self.blocks.last().is_some_and(continues) {
            self.begin(kind)?;
        }
        if let Some(last) = self.blocks.last_mut() {
            last.text.push(text);
        }
        Ok(())
    }

    /// Attaches a citation to the latest text block, unless that is among the first `closed`. Returns whether it did.
    pub(super) fn add_citation(&mut self, citation: Citation<'_>, closed: usize) -> bool {
        let count: usize = self.blocks.iter().map(|block| block.citations.len()).sum();
        let block = self.blocks.iter_mut().skip(closed).rfind(|block| matches!(block.kind, Kind::Text));
        let Some(block) = block.filter(|_| !citation.url.is_empty() && count < MAX_CITATIONS) else { return false };
        let text = block.text.to_plain();
        let length = text.chars().count();
        let chars_before = |byte| text[..text.floor_char_boundary(byte)].chars().count();
        let (start, end) = match citation.span {
            Span::All => (0, length),
            Span::Chars(start, end) => (start, end.min(length)),
            Span::Bytes(start, end) => (chars_before(start), chars_before(end)),
            Span::Last(bytes) => {
                let escaped = block.text.as_escaped();
                let last = escaped.get(escaped.len().saturating_sub(bytes)..).unwrap_or_default();
                (length.saturating_sub(Text::escaped(last).to_plain().chars().count()), length)
            }
        };
        let (url, title) = (citation.url.into_owned(), citation.title.into_owned());
        block.citations.push(PlacedCitation { url, title, range: start.min(end)..end });
        true
    }

    pub(super) fn add_image(&mut self, media_type: &Text<'_>, base64: &Text<'_>) -> Result<()> {
        let url = ["data:", media_type.as_escaped(), ";base64,", base64.as_escaped()].concat();
        self.add_text(Kind::Image, &Text::escaped(url))?;
        self.end_run();
        Ok(())
    }

    pub(super) fn add_signature(&mut self, signature: Signature<'_>) -> Result<()> {
        match self.blocks.last_mut() {
            Some(Block { kind: Kind::Reasoning(slot), state: State::Open, .. }) if !signature.redacted => {
                *slot = signature.into_owned();
            }
            _ if signature.value.is_empty() => return Ok(()),
            _ => self.begin(Kind::Reasoning(signature.into_owned()))?,
        }
        self.end_run();
        Ok(())
    }

    pub(super) fn add_call(&mut self, index: u64, id: Text<'_>, name: Text<'_>) -> Result<()> {
        if name.is_empty() {
            return Err(Failure::transient("the provider sent a tool call with no name"));
        }
        let is_taken = |block: &Block| matches!(&block.kind, Kind::Call { id: taken, .. } if *taken == id);
        let id = match id.is_empty() || self.blocks.iter().any(is_taken) {
            true => Text::escaped(ids::fresh("call")),
            false => id.into_owned(),
        };
        self.begin(Kind::Call { index, id, tool: self.context.names.restore(name) })
    }

    pub(super) fn add_arguments(&mut self, call: u64, text: &Text<'_>) -> Result<()> {
        let is_its_call = |block: &&mut Block| matches!(block.kind, Kind::Call { index, .. } if index == call);
        match self.blocks.iter_mut().rfind(is_its_call).filter(|block| block.state == State::Open) {
            Some(block) => block.text.push(text),
            None if text.is_blank() => {}
            None => return Err(Failure::transient("the provider sent arguments that belong to no open tool call")),
        }
        Ok(())
    }

    pub(super) fn end_run(&mut self) {
        if let Some(last) = self.blocks.last_mut().filter(|last| !matches!(last.kind, Kind::Call { .. })) {
            last.state = State::Whole;
        }
    }

    pub(super) fn stop(&mut self, stop: Stop) -> Result<()> {
        let was_cut = !matches!(stop, Stop::Finished | Stop::Sequence(_));
        if !was_cut && self.blocks.iter().any(Block::has_invalid_arguments) {
            return Err(invalid_arguments());
        }
        let count = self.blocks.len();
        for (index, block) in self.blocks.iter_mut().enumerate().filter(|(_, block)| block.state == State::Open) {
            // Arguments that are blank because a limit truncated them must not be mistaken for `{}`.
            let is_whole = !was_cut || block.has_whole_arguments() || (index + 1 < count && block.text.is_blank());
            block.end(if is_whole { State::Whole } else { State::Cut });
        }
        self.stop = Some(stop);
        Ok(())
    }

    /// Saves the reasoning before each call under that call's id, for clients that send back only the call.
    pub(super) fn save_reasoning(&self, issuer: &Issuer) {
        let mut position = self.context.position;
        let mut start = 0;
        let leading = self.blocks.iter().take_while(|block| matches!(block.kind, Kind::Reasoning(_))).count();
        for (end, block) in self.blocks.iter().enumerate() {
            let Kind::Call { id, .. } = &block.kind else { continue };
            let kept = (mem::replace(&mut start, end)..end).filter_map(|index| {
                let Block { kind: Kind::Reasoning(signature), text, .. } = &self.blocks[index] else { return None };
                let reasoning = Reasoning { text: text.clone(), signature: signature.clone(), issuer: Some(issuer.id) };
                Some(SavedReasoning { reasoning, starts_turn: index < leading })
            });
            let kept: Vec<_> = kept.collect();
            if !kept.is_empty() {
                issuer.save_reasoning(id.as_escaped(), position, kept);
            }
            position.calls_before += 1;
        }
    }

    /// Starts a block. A call with incomplete arguments stays open, because providers may interleave calls.
    fn begin(&mut self, kind: Kind) -> Result<()> {
        if self.blocks.len() == MAX_BLOCKS {
            return Err(Failure::transient(format!("the provider sent over {MAX_BLOCKS} blocks")));
        }
        self.end_run();
        if let Some(call) = self.blocks.last_mut().filter(|last| last.has_whole_arguments()) {
            call.end(State::Whole);
        }
        let phase = self.phase.clone();
        self.blocks.push(Block { kind, text: Text::default(), state: State::Open, phase, citations: Vec::new() });
        Ok(())
    }
}

impl Block {
    pub(crate) fn has_whole_arguments(&self) -> bool {
        matches!(self.kind, Kind::Call { .. })
            && Index::default().read(&self.text.to_plain()).is_ok_and(|arguments| arguments.is_object())
    }

    /// A custom tool's input may come as bare text.
    fn has_invalid_arguments(&self) -> bool {
        matches!(&self.kind, Kind::Call { tool, .. } if tool.kind != ToolKind::Custom)
            && !self.text.is_blank()
            && !self.has_whole_arguments()
    }

    /// Whether deltas can be sent as they arrive. Non-function calls must be complete before they are unwrapped.
    pub(super) fn streams(&self) -> bool {
        !matches!(&self.kind, Kind::Call { tool, .. } if tool.kind != ToolKind::Function)
    }

    fn end(&mut self, state: State) {
        self.state = state;
        let Kind::Call { tool, .. } = &self.kind else { return };
        if tool.kind == ToolKind::Custom {
            self.text = if state == State::Whole { custom_input(&self.text) } else { Text::default() };
        } else if state == State::Whole && self.text.is_blank() {
            self.text.push(&Text::escaped("{}"));
        }
    }
}

/// Extracts a custom tool's input from `{"input": ...}`. Some models rename the key, or send the bare text.
fn custom_input(arguments: &Text<'static>) -> Text<'static> {
    let (plain, mut index) = (arguments.to_plain(), Index::default());
    let object = index.read(&plain).unwrap_or_default();
    let only_field = object.fields().next().filter(|_| object.fields().count() == 1).unwrap_or_default().1;
    let input = object.get("input").or(only_field);
    if input.is_string() { input.text().into_owned() } else { arguments.clone() }
}
