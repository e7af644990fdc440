//! Helpers that the client APIs share for reading a request into the model.

use std::collections::HashSet;

use super::{
    Block, Cache, Call, Changes, Format, Opaque, Part, Request, Role, Settings, Tool, ToolChoice, ToolKind, Turn,
};
use crate::wire::json::{Json, Out, Text, object};

impl<'a> Request<'a> {
    /// Adds a block. Calls and reasoning always go to the assistant and results to the user, whatever `role` is.
    pub(crate) fn push(&mut self, role: Role, block: impl Into<Block<'a>>) {
        let block = block.into();
        let role = match block.part {
            Part::Call(_) | Part::Reasoning(_) => Role::Assistant,
            Part::Result(_) => Role::User,
            _ => role,
        };
        match self.turns.last_mut() {
            None if role == Role::System => self.system.push(block),
            Some(turn) if turn.role == role => turn.blocks.push(block),
            _ => self.turns.push(Turn { role, blocks: vec![block] }),
        }
    }

    pub(crate) fn append(&mut self, role: Role, mut blocks: Vec<Block<'a>>) {
        match self.turns.last_mut() {
            _ if blocks.is_empty() => {}
            Some(turn) if turn.role == role => turn.blocks.append(&mut blocks),
            _ => self.turns.push(Turn { role, blocks }),
        }
    }

    /// Reads a `tool_choice` of either OpenAI dialect, once the tools are known.
    pub(crate) fn choose_tools(&mut self, choice: Json<'a>) {
        let name = |tool: Json<'a>| tool.get("function").or(tool.get("custom")).or(tool).get("name").text();
        let allowed = choice.get("allowed_tools").or(choice);
        if choice.get("type").is("allowed_tools") {
            let names: HashSet<_> = allowed.get("tools").items().map(name).collect();
            self.tools.retain(|tool| names.contains(&tool.name));
        }
        self.tool_choice = match allowed.get("mode").or(choice).tag() {
            "auto" => Some(ToolChoice::Auto),
            "none" => Some(ToolChoice::None),
            "required" | "any" => Some(ToolChoice::Required),
            _ => choice.is_object().then(|| ToolChoice::Named(name(choice))),
        };
    }
}

impl Role {
    pub(crate) fn read(role: Json<'_>) -> Self {
        match role.tag() {
            "system" | "developer" => Self::System,
            "assistant" => Self::Assistant,
            _ => Self::User,
        }
    }
}

impl Cache {
    /// Reads the cache marker of a part, a message or a tool.
    pub(crate) fn read(holder: Json<'_>) -> Option<Self> {
        let marker = holder.get("cache_control").or(holder.get("prompt_cache_breakpoint")).some()?;
        Some(if marker.get("ttl").is("1h") { Self::Hour } else { Self::Brief })
    }

    /// The value of `cache_control`.
    pub(crate) fn control(self) -> Out<'static> {
        object! { "type": "ephemeral", "ttl": (self == Self::Hour).then_some("1h") }
    }
}

impl<'a> Tool<'a> {
    pub(crate) fn function(declared: Json<'a>, schema: Json<'a>) -> Self {
        Self {
            name: declared.get("name").text(),
            description: declared.get("description").text(),
            schema: schema.some().map_or_else(|| object! { "type": "object", "properties": object! {} }, Out::from),
            declared: schema,
            strict: declared.get("strict").bool() == Some(true),
            cache: Cache::read(declared),
            ..Self::default()
        }
    }

    /// Converts a free-text tool to a function with one string argument. Its grammar is described, not enforced.
    pub(crate) fn custom(declared: Json<'a>) -> Self {
        let format = declared.get("format");
        let grammar = format.get("grammar").or(format).get("definition").some_text();
        let lead = Text::plain(match grammar {
            Some(_) => "The tool's raw input, which must follow this grammar:",
            None => "The tool's raw input.",
        });
        let input = object! { "type": "string", "description": Text::paragraphs([lead].into_iter().chain(grammar)) };
        let schema = object! {
            "type": "object",
            "properties": object! { "input": input },
            "required": Out::from_iter(["input"]),
        };
        Self { schema, kind: ToolKind::Custom, ..Self::function(declared, Json::default()) }
    }
}

impl<'a> Call<'a> {
    /// Builds the arguments `{"input": text}` for a free-text tool that was converted to a function.
    pub(crate) fn wrap_input(input: &Text<'_>) -> String {
        ["{\"input\":\"", input.as_escaped(), "\"}"].concat()
    }

    /// `body` has the name, and either `arguments` or, for a custom tool, `input`.
    pub(crate) fn read(id: Json<'a>, body: Json<'a>, is_custom: bool) -> Self {
        let stated = body.get("arguments");
        let arguments = match is_custom {
            true => Self::wrap_input(&body.get("input").text()).into(),
            false => stated.str().unwrap_or(stated.raw().into()),
        };
        Self { id: id.text(), name: body.get("name").text(), namespace: body.get("namespace").text(), arguments }
    }
}

impl<'a> Format<'a> {
    /// Reads the format of either OpenAI dialect.
    pub(crate) fn read(format: Json<'a>) -> Option<Self> {
        let spec = format.get("json_schema").or(format);
        match format.get("type").tag() {
            "json_schema" if spec.get("schema").is_object() => Some(Self::Schema {
                schema: spec.get("schema").raw().into(),
                name: spec.get("name").text(),
                description: spec.get("description").text(),
                strict: spec.get("strict").bool() == Some(true),
            }),
            "json_schema" | "json_object" => Some(Self::Object),
            _ => None,
        }
    }

    /// The `json_schema` fields that both OpenAI dialects use. `None` for plain JSON mode.
    pub(crate) fn spec(&self) -> Option<Out<'_>> {
        let Self::Schema { schema, name, description, strict } = self else { return None };
        let name = name.some().unwrap_or(Text::plain("response"));
        let schema = Out::Raw(schema.as_ref().into());
        Some(object! { "name": name, "description": description.some(), "schema": schema, "strict": *strict })
    }
}

impl<'a> Opaque<'a> {
    pub(crate) fn kind(&self) -> &'a str {
        Some(self.json.get("type").tag()).filter(|kind| !kind.is_empty()).unwrap_or("content")
    }
}

impl<'a> Settings<'a> {
    /// Collects the top-level fields that are not in `handled`, so that each is either sent or reported as dropped.
    pub(crate) fn read(root: Json<'a>, handled: &[&str]) -> Self {
        let mut settings = Self::default();
        for (name, value) in root.fields().map(|(key, value)| (key.tag(), value)) {
            match (name, value.raw()) {
                _ if value.is_empty() || handled.contains(&name) => {}
                ("model" | "models" | "stream" | "stream_options" | "tools" | "tool_choice", _) => {}
                // These values are the defaults, so omitting them changes nothing.
                ("parallel_tool_calls", "true") | ("store" | "logprobs" | "background", "false") | ("n", "1") => {}
                ("frequency_penalty" | "presence_penalty", _) if value.f64() == Some(0.0) => {}
                ("stop" | "stop_sequences", _) => settings.set("stop", Out::from_iter(value.one_or_many())),
                ("user", _) => settings.set(name, value.some_text()),
                _ => settings.set(name, value),
            }
        }
        settings
    }
}

/// Reports each non-empty field of `object` that is not in `handled` as dropped.
pub(crate) fn report_unhandled(object: Json<'_>, name: &str, handled: &[&str], changes: &mut Changes) {
    for (key, _) in object.fields().filter(|(key, value)| !value.is_empty() && !handled.contains(&key.tag())) {
        changes.dropped(format_args!("{name}.{}", key.tag()));
    }
}
