//! Tools as MCP and the model vendors describe them. Whatever a format leaves out, validation still checks.

mod gemini;

use std::str::FromStr;

use reach_catalog::Offer;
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
    pub fn list(self, offers: &[Offer<'_>]) -> Value {
        let tools: Vec<Value> = offers.iter().map(|offer| self.describe(offer)).collect();
        let most = match self {
            Self::OpenAi => 128,
            Self::Gemini => 512,
            Self::Mcp | Self::Anthropic => usize::MAX,
        };
        let count = tools.len();
        let mut list = Value::from_iter([("tools", tools)]);
        if count > most {
            let warning = format!(
                "This vendor takes {most} tools in a request, and here are {count}. Narrow them with roles, or search."
            );
            list["warning"] = warning.into();
        }
        list
    }

    /// Describes one tool or group.
    pub fn describe(self, offer: &Offer<'_>) -> Value {
        let name = offer.name();
        let description = &offer.description();
        let schema = offer.input_schema();
        let tools = offer.tools();
        match self {
            Self::Mcp => {
                let writes = tools.iter().any(|tool| tool.write);
                let is_idempotent = tools.iter().all(|tool| tool.idempotent);
                let annotations = json!({
                    "readOnlyHint": !writes,
                    "destructiveHint": writes,
                    "idempotentHint": is_idempotent,
                    "openWorldHint": true,
                });
                let mut described = json!({
                    "name": name,
                    "description": description,
                    "inputSchema": schema,
                    "annotations": annotations,
                });
                if let Some(schema) = output_schema(offer) {
                    described["outputSchema"] = schema;
                }
                described
            }
            Self::OpenAi => {
                let description = clip(description, OPENAI_DESCRIPTION);
                let function = json!({ "name": name, "description": description, "parameters": schema });
                json!({ "type": "function", "function": function })
            }
            Self::Anthropic => json!({ "name": name, "description": description, "input_schema": schema }),
            Self::Gemini => {
                let mut described = json!({ "name": name, "description": description });
                if let Some(parameters) = gemini::parameters(&schema, &tools) {
                    described["parameters"] = parameters;
                }
                described
            }
        }
    }
}

/// A tool's `outputSchema`. Clients throw away a result that strays from it, so such a one has a member of its own.
fn output_schema(offer: &Offer<'_>) -> Option<Value> {
    let Offer::Tool(tool) = offer else { return None };
    let mut result = tool.returns.as_ref().filter(|returns| returns.published)?.schema.published();
    let definitions = result.as_object_mut()?.shift_remove("$defs");
    let unchecked =
        json!({ "description": "Holds the result instead, if it was trimmed or does not meet its schema." });
    let mut schema = json!({ "type": "object", "properties": { "result": result, "unchecked": unchecked } });
    if let Some(definitions) = definitions {
        schema["$defs"] = definitions;
    }
    Some(schema)
}
