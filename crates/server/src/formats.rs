//! Tools as MCP and the model vendors describe them. Whatever a format leaves out, validation still checks.

mod gemini;

use std::str::FromStr;
use std::sync::Arc;

use reach_catalog::Tool;
use reach_core::text::clip;
use serde_json::{Value, json};

/// OpenAI's limit, less the ellipsis.
const OPENAI_DESCRIPTION: usize = 1023;

/// A way to describe a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// An item of MCP's `tools/list`.
    Mcp,
    /// A function tool of OpenAI's Chat Completions.
    OpenAi,
    /// A tool of Anthropic's Messages.
    Anthropic,
    /// A function declaration of Gemini.
    Gemini,
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "mcp" => Ok(Self::Mcp),
            "openai" => Ok(Self::OpenAi),
            "anthropic" => Ok(Self::Anthropic),
            "gemini" => Ok(Self::Gemini),
            _ => Err("`format` must be one of mcp, openai, anthropic, gemini".to_owned()),
        }
    }
}

impl Format {
    /// `{tools: [...]}`, with a `warning` if the vendor takes fewer in one request. None is left out in silence.
    pub fn list<'a>(self, tools: impl Iterator<Item = &'a Arc<Tool>>) -> Value {
        let tools: Vec<Value> = tools.map(|tool| self.describe(tool)).collect();
        let most = match self {
            Self::OpenAi => 128,
            Self::Gemini => 512,
            Self::Mcp | Self::Anthropic => usize::MAX,
        };
        let warning = (tools.len() > most).then(|| {
            format!(
                "This vendor takes {most} tools in a request, and here are {}. Narrow them with roles.",
                tools.len()
            )
        });
        [("tools", Some(Value::Array(tools))), ("warning", warning.map(Value::from))]
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .collect()
    }

    pub(crate) fn describe(self, tool: &Tool) -> Value {
        let (name, description, schema) = (&tool.name, &tool.description, tool.input_schema());
        match self {
            Self::Mcp => {
                let annotations = json!({ "readOnlyHint": !tool.write, "destructiveHint": tool.write, "idempotentHint": tool.idempotent, "openWorldHint": true });
                let mut described = json!({ "name": name, "description": description, "inputSchema": schema, "annotations": annotations });
                output_schema(tool).into_iter().for_each(|schema| described["outputSchema"] = schema);
                described
            }
            Self::OpenAi => {
                json!({ "type": "function", "function": { "name": name, "description": clip(description, OPENAI_DESCRIPTION), "parameters": schema } })
            }
            Self::Anthropic => json!({ "name": name, "description": description, "input_schema": schema }),
            Self::Gemini => {
                let mut described = json!({ "name": name, "description": description });
                gemini::parameters(&schema, &tool.contract)
                    .into_iter()
                    .for_each(|parameters| described["parameters"] = parameters);
                described
            }
        }
    }
}

/// Clients throw away a result that strays from `outputSchema`, so such a one has a member of its own.
fn output_schema(tool: &Tool) -> Option<Value> {
    let mut result = tool.returns.as_ref().filter(|returns| returns.published)?.schema.published();
    let definitions = result.as_object_mut()?.shift_remove("$defs");
    let unchecked =
        json!({ "description": "Holds the result instead, if it was trimmed or does not meet its schema." });
    let mut schema = json!({ "type": "object", "properties": { "result": result, "unchecked": unchecked } });
    definitions.into_iter().for_each(|definitions| schema["$defs"] = definitions);
    Some(schema)
}
