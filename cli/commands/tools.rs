//! `waypost tools`. It runs the tools itself, as the operator, and needs no server.

use std::io;

use serde_json::Value;
use waypost_config::bad_usage;
use waypost_registry::{Caller, CliHost, CommandError, Origin};

use crate::{args::Format, context::Context, output};

#[derive(clap::Subcommand)]
pub(crate) enum ToolsCommand {
    /// List the tools
    List(Format),
    /// Call a tool, between its hooks
    Call {
        name: String,
        /// A JSON object, or - to read it from standard input
        #[arg(default_value = "{}")]
        arguments: String,
        #[command(flatten)]
        format: Format,
    },
}

pub(crate) async fn run(context: &Context, command: ToolsCommand) -> Result<(), CommandError> {
    let origin = Origin { surface: Some("cli".into()), ..Origin::new(Caller::Operator) };
    match command {
        ToolsCommand::List(format) => {
            let tools = &waypost_proxy::describe(&context.host().await?.registries(), &origin.caller)["tools"];
            let row = |tool: &Value| {
                let summary = tool["description"].as_str().and_then(|text| text.lines().next()).unwrap_or_default();
                [output::plain(&tool["name"]), output::plain(&tool["plugin"]), format!("{summary:.80}")]
            };
            match tools.as_array().map(Vec::as_slice).unwrap_or_default() {
                _ if format.json => output::json(tools)?,
                [] => output::note("There are no tools. Enable a plugin, or add a server under `mcp_servers`."),
                tools => output::table(["TOOL", "PLUGIN", "DESCRIPTION"], tools.iter().map(row))?,
            }
            Ok(())
        }
        ToolsCommand::Call { name, arguments, format } => {
            let arguments = if arguments == "-" { io::read_to_string(io::stdin())? } else { arguments };
            let arguments = serde_json::from_str(&arguments)
                .map_err(|error| bad_usage(format!("the arguments must be a JSON object: {error}")))?;
            let result = context.host().await?.call_tool(&name, arguments, &origin).await?;
            match format.json {
                true => output::json(&result.to_json())?,
                false => output::line(result.to_text())?,
            }
            if result.is_error { Err("the tool reported an error".into()) } else { Ok(()) }
        }
    }
}
