//! Fits a request to one target: rewrites or drops what it does not support, so that encoders only serialize.
//!
//! How a turn is fitted depends on that turn and earlier ones, never on later ones. The prefix that the provider sees
//! therefore stays the same as a conversation grows, and its prompt cache keeps hitting.

mod cache;
mod calls;
mod parts;
mod reasoning;
mod schemas;
mod tools;

pub(crate) use self::tools::{ClientTool, ToolNames, forced_call_instruction};
pub(crate) use self::{cache::place_cache_markers, calls::CallIds, parts::without_billing};
use crate::dialect::Target;
use crate::error::Result;
use crate::memory::{CallPosition, Issuer};
use crate::model::{Changes, Format, Part, Request, Role, Rules, Turn};
use crate::wire::json::{Out, Text};

const MAX_USER_BYTES: usize = 64;

pub(crate) struct Fitter<'t> {
    pub target: &'t Target<'t>,
    pub rules: Rules,
    pub issuer: &'t Issuer,
    /// Whether the target speaks the client's dialect, in which case an unwrapped signature may be the target's own.
    pub same_dialect: bool,
    pub changes: &'t mut Changes,
}

impl Fitter<'_> {
    /// Returns what is needed to read the reply: the client's tool names, and the position of the next call.
    pub(crate) fn fit(&mut self, request: &mut Request<'_>) -> Result<(ToolNames, CallPosition)> {
        let position = self.fit_reasoning(request);
        self.fit_parts(request)?;
        let names = self.fit_tools(request)?;
        self.fit_schemas(request)?;
        self.fit_calls(request);
        self.fit_ends(request);
        self.fit_settings(request);
        self.fit_system(request);
        Ok((names, position))
    }

    /// Runs last, because other steps add instructions to the system prompt.
    fn fit_system(&mut self, request: &mut Request<'_>) {
        if self.rules.no_system_prompt
            && !request.system.is_empty()
            && let Some(turn) = request.turns.iter_mut().find(|turn| turn.role == Role::User)
        {
            turn.blocks.splice(..0, request.system.drain(..));
            self.changes.rewrote("system");
        }
    }

    fn fit_ends(&mut self, request: &mut Request<'_>) {
        let user = |text| Turn { role: Role::User, blocks: vec![Part::Text(Text::plain(text)).into()] };
        if request.turns.first().is_none_or(|turn| turn.role != Role::User && !self.rules.assistant_first) {
            request.turns.insert(0, user("Begin."));
            self.changes.rewrote("first_turn");
        }
        let Some(prefill) = request.turns.last_mut().filter(|turn| turn.role == Role::Assistant) else { return };
        if self.target.info.supports_prefill == Some(false) {
            request.turns.push(user("Continue."));
            self.changes.rewrote("prefill");
        } else if let Some(Part::Text(text)) = prefill.blocks.last_mut().map(|block| &mut block.part) {
            // Models that continue a prefill refuse one that ends in white space.
            let plain = text.to_plain();
            if plain.ends_with(char::is_whitespace) {
                *text = Text::plain(plain.trim_end().to_owned());
                self.changes.rewrote("prefill");
            }
        }
    }

    fn fit_settings(&mut self, request: &mut Request<'_>) {
        let Self { target, rules, changes, .. } = self;
        request.max_tokens = target.adjusted_limit("max_tokens", request.max_tokens, changes).or(request.max_tokens);
        if matches!(request.format, Some(Format::Object)) && !rules.json_mode {
            request.format = None;
            request.system.push(Part::Text(Text::plain("Answer with one JSON object and nothing else.")).into());
            changes.rewrote("response_format");
        }

        let settings = &mut request.settings;
        for field in target.dropped_fields(request.thinking.map(|thinking| !thinking.is_off())) {
            if !settings.remove(field).is_absent() {
                changes.dropped(field);
            }
        }
        let asked = settings.number("temperature");
        let fixed = target.quirks.temperature(target.model).and_then(|fixed| fixed.as_f64());
        let ceiling = rules.max_temperature.filter(|max| asked.is_some_and(|asked| asked > *max));
        if let Some(temperature) = fixed.or(ceiling).filter(|temperature| Some(*temperature) != asked) {
            settings.set("temperature", temperature);
            changes.set("temperature", temperature);
        }
        if let Out::Array(mut stops) = settings.remove("stop") {
            if let Some(max) = rules.max_stop_sequences.filter(|max| stops.len() > *max) {
                stops.truncate(max);
                changes.rewrote("stop");
            }
            settings.set("stop", Out::Array(stops).unless_empty());
        }
        match settings.remove("user") {
            Out::Text(user) if user.as_escaped().len() > MAX_USER_BYTES => changes.dropped("user"),
            user => settings.set("user", user),
        }
    }
}
