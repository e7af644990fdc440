//! Puts one choice's tool calls together from their deltas.
//!
//! Indexes may be missing, repeated or not start at zero. A call's id and name may come late, in pieces, or again.

use super::{arguments::Arguments, fields};
use crate::error::{Failure, Result};
use crate::stream::framing::check_size;
use crate::wire::json::{Json, Text};

const MAX_CALLS: usize = 1024;

#[derive(Default)]
pub(crate) struct Calls {
    pub list: Vec<Call>,
    /// The total size of the ids, names and arguments that are kept.
    pub bytes: usize,
}

#[derive(Default)]
pub(crate) struct Call {
    index: Option<u64>,
    pub id: Text<'static>,
    pub name: Text<'static>,
    pub arguments: Arguments,
    /// A call of a custom tool, whose free-text input is not kept.
    pub is_custom: bool,
    /// Whether the start of the call has been sent on.
    pub is_announced: bool,
}

impl Calls {
    /// Adds a delta to its call. Returns the call's position, and the part of its name that is new.
    pub(crate) fn add<'a>(&mut self, delta: Json<'a>, is_whole: bool, is_last: bool) -> Result<(usize, Text<'a>)> {
        let (index, id) = (delta.get("index").u64(), delta.get("id").text());
        let body = delta.get("function").or(delta.get("custom")).or(delta);
        let (name, stated) = (body.get("name").tag(), body.get("arguments"));
        self.bytes += id.as_escaped().len() + name.len() + stated.raw().len();
        check_size(self.bytes)?;

        let continues = |call: &Call| match index {
            Some(_) => call.index == index && (name.is_empty() || call.is_continued_by(&id, name, stated)),
            None if !id.is_empty() => call.id == id,
            None => name.is_empty() || call.name.is_empty(),
        };
        let position = self.list.iter().rposition(continues).filter(|_| !is_whole).unwrap_or(self.list.len());
        if position == MAX_CALLS {
            return Err(Failure::transient(format!("the provider sent over {MAX_CALLS} tool calls")));
        } else if position == self.list.len() {
            self.list.push(Call { index, is_custom: !delta.get("custom").is_null(), ..Call::default() });
        }

        let call = &mut self.list[position];
        if call.id.is_empty() {
            call.id = id.into_owned();
        }
        let more_name = Text::escaped(match name.strip_prefix(call.name.as_escaped()) {
            Some(rest) => rest,
            None if call.arguments.is_blank() => name,
            None => "",
        });
        call.name.push(&more_name);
        call.arguments.push(&fields::arguments(stated, call.arguments.is_blank()), is_whole || is_last);
        Ok((position, more_name))
    }
}

impl Call {
    /// Whether a delta that has a name and this call's index continues it. Some servers give all calls one index.
    fn is_continued_by(&self, id: &Text<'_>, name: &str, arguments: Json<'_>) -> bool {
        let is_same_name = self.name.as_escaped() == name;
        if !id.is_empty() && !self.id.is_empty() {
            // Some servers make up a new id for each piece.
            return self.id == *id || (is_same_name && !self.arguments.is_blank() && !self.arguments.is_closed());
        }
        let arguments = fields::arguments(arguments, false);
        !self.arguments.is_closed()
            || self.name.is_empty()
            || (is_same_name && (arguments.is_blank() || self.arguments.equals(&arguments)))
    }

    /// Some servers send a delta with nothing in it.
    pub(crate) fn is_empty(&self) -> bool {
        self.id.is_empty() && self.name.is_empty() && self.arguments.is_blank()
    }
}
