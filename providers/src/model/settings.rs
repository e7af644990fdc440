//! Optional request settings, such as `temperature`, that only some dialects support.

use std::cell::Cell;

use crate::wire::json::Out;

/// An encoder takes those that it can send. The rest are reported as dropped, so none can vanish unnoticed.
///
/// The names are those of chat completions: `temperature`, `top_p`, `top_k`, `seed`, `frequency_penalty`,
/// `presence_penalty`, `stop` (always a list), `parallel_tool_calls` (only if false), `user`, `verbosity`,
/// `prompt_cache_key`, `cache_control`, and any field that the client's reader did not know.
#[derive(Debug, Default)]
pub struct Settings<'a>(Vec<Setting<'a>>);

#[derive(Debug)]
struct Setting<'a> {
    name: &'a str,
    value: Out<'a>,
    taken: Cell<bool>,
}

impl<'a> Settings<'a> {
    /// The value to send, or [`Out::Absent`].
    pub fn take(&self, name: &str) -> Out<'a> {
        self.find(name).map_or(Out::Absent, |setting| {
            setting.taken.set(true);
            setting.value.clone()
        })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// Looks at a number without taking it.
    pub fn number(&self, name: &str) -> Option<f64> {
        if let Out::Raw(number) = &self.find(name)?.value { number.parse().ok() } else { None }
    }

    pub fn set(&mut self, name: &'a str, value: impl Into<Out<'a>>) {
        self.0.retain(|setting| setting.name != name);
        let value = value.into();
        if !value.is_absent() {
            self.0.push(Setting { name, value, taken: Cell::new(false) });
        }
    }

    pub(crate) fn remove(&mut self, name: &str) -> Out<'a> {
        let position = self.0.iter().position(|setting| setting.name == name);
        position.map_or(Out::Absent, |position| self.0.remove(position).value)
    }

    /// The names of the settings that the encoder did not take.
    pub fn left(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|setting| !setting.taken.get()).map(|setting| setting.name)
    }

    fn find(&self, name: &str) -> Option<&Setting<'a>> {
        self.0.iter().find(|setting| setting.name == name)
    }
}
