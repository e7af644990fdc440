//! Fits the schemas of tools and of the output to what a target takes.

use super::Fitter;
use crate::error::{Failure, Result};
use crate::model::{Format, Request, SchemaSubset, Tool, ToolKind};
use crate::translate::schema;
use crate::wire::json::Out;

impl Fitter<'_> {
    pub(super) fn fit_schemas(&mut self, request: &mut Request<'_>) -> Result<()> {
        request.tools.iter_mut().for_each(|tool| self.fit_tool_schema(tool));
        let Some(Format::Schema { schema, strict, .. }) = &mut request.format else { return Ok(()) };
        if self.rules.schemas == SchemaSubset::Closed && schema::is_any_object(schema) {
            request.format = Some(Format::Object);
            self.changes.rewrote("response_format");
            return Ok(());
        }
        let fitted = schema::for_output(schema, self.rules.schemas).map_err(|why| {
            Failure::unsupported(format!("{} can't enforce this output schema: {why}", self.target.model))
        })?;
        if let Some(fitted) = fitted {
            *schema = fitted.to_string().into();
            self.changes.rewrote("output_schema");
        }
        if *strict && matches!(self.rules.schemas, SchemaSubset::StrictOrAny { .. }) && !schema::is_strict(schema) {
            *strict = false;
            self.changes.dropped("strict");
        }
        Ok(())
    }

    /// If a strict tool's schema can't be enforced, the tool is sent as non-strict with its full schema.
    fn fit_tool_schema(&mut self, tool: &mut Tool<'_>) {
        let mut fitted = schema::for_tool(tool.declared).map(|fitted| fitted.to_string());
        if tool.strict && tool.declared.is_object() {
            let text = fitted.as_deref().unwrap_or(tool.declared.raw());
            match self.rules.schemas {
                SchemaSubset::StrictOrAny { .. } => tool.strict = schema::is_strict(text),
                subset => match schema::for_output(text, subset) {
                    Ok(strict) => fitted = strict.map(|strict| strict.to_string()).or(fitted),
                    Err(_) => tool.strict = false,
                },
            }
            if !tool.strict {
                self.changes.dropped("strict");
            }
        } else if tool.strict && tool.kind == ToolKind::Function {
            tool.schema = std::mem::take(&mut tool.schema).with("additionalProperties", false);
        }
        if let Some(fitted) = fitted {
            tool.schema = Out::Raw(fitted.into());
            self.changes.rewrote("tool_schema");
        }
    }
}
