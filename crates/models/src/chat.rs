//! A chat model that can call tools, behind OpenAI's Chat Completions or Anthropic's Messages.

use reach_catalog::{ChatApi, Endpoint};
use reach_core::text::clip;
use reach_outbound::Network;
use serde_json::{Value, json};

use crate::ModelError;
use crate::endpoint::{Api, BEARER};

/// The longest description of a tool that OpenAI takes, less the ellipsis.
const DESCRIPTION_LENGTH: usize = 1023;

/// The longest answer from Anthropic, which demands a limit. OpenAI's models disagree on the setting's name, so
/// there the time-out is the only one.
const MAX_TOKENS: u32 = 4096;

/// One model at one endpoint.
pub struct Chat {
    form: ChatApi,
    api: Api,
}

/// What a model is asked.
#[derive(Debug)]
pub struct Prompt<'a> {
    /// Its instructions.
    pub system: &'a str,
    /// What the user and the assistant said by turns. The user has the first and the last.
    pub turns: &'a [String],
    /// What it can call.
    pub functions: &'a [Function],
}

/// A tool as a model is shown it.
#[derive(Debug)]
pub struct Function {
    /// Its name.
    pub name: String,
    /// When to call it.
    pub description: String,
    /// The schema of its arguments.
    pub parameters: Value,
}

/// What a model answered.
#[derive(Debug)]
pub struct Said {
    /// Its words.
    pub text: String,
    /// The tools that it wants called.
    pub choices: Vec<Choice>,
}

/// One tool that a model wants called.
#[derive(Debug)]
pub struct Choice {
    /// The name that it gave.
    pub name: String,
    /// Its arguments. They are absent if they are no JSON object, or were cut off.
    pub arguments: Option<Value>,
}

impl Chat {
    /// The model at `endpoint`.
    pub fn new(form: ChatApi, endpoint: &Endpoint, network: &Network) -> Self {
        let (route, key_header) = match form {
            ChatApi::OpenAi => ("/chat/completions", BEARER),
            ChatApi::Anthropic => ("/v1/messages", ("x-api-key", "")),
        };
        Self { form, api: Api::new(endpoint, route, key_header, network) }
    }

    /// Asks once.
    pub async fn ask(&self, prompt: &Prompt<'_>) -> Result<Said, ModelError> {
        let mut request = self.api.request(&self.body(prompt))?;
        if self.form == ChatApi::Anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        let reply = self.api.send(request, self.api.endpoint.timeout).await?;
        let said = match self.form {
            ChatApi::OpenAi => from_openai(&reply),
            ChatApi::Anthropic => from_anthropic(&reply),
        };
        Ok(said.ok_or_else(|| "its answer holds no message; check `routing.api`".to_owned())?)
    }

    fn body(&self, prompt: &Prompt<'_>) -> Value {
        let mut messages = Vec::new();
        if self.form == ChatApi::OpenAi {
            messages.push(json!({ "role": "system", "content": prompt.system }));
        }
        for (index, turn) in prompt.turns.iter().enumerate() {
            let role = if index.is_multiple_of(2) { "user" } else { "assistant" };
            messages.push(json!({ "role": role, "content": turn }));
        }
        let mut body = match self.form {
            ChatApi::OpenAi => json!({ "messages": messages }),
            ChatApi::Anthropic => json!({ "system": prompt.system, "messages": messages, "max_tokens": MAX_TOKENS }),
        };
        body["model"] = json!(self.api.endpoint.model);
        if !prompt.functions.is_empty() {
            body["tools"] = prompt.functions.iter().map(|function| self.describe(function)).collect();
        }
        body
    }

    fn describe(&self, Function { name, description, parameters }: &Function) -> Value {
        match self.form {
            ChatApi::OpenAi => {
                let description = clip(description, DESCRIPTION_LENGTH);
                let function = json!({ "name": name, "description": description, "parameters": parameters });
                json!({ "type": "function", "function": function })
            }
            ChatApi::Anthropic => json!({ "name": name, "description": description, "input_schema": parameters }),
        }
    }
}

fn from_openai(reply: &Value) -> Option<Said> {
    let message = reply.pointer("/choices/0/message")?;
    let is_whole = reply["choices"][0]["finish_reason"] != "length";
    let choice = |call: &Value| {
        let arguments = match &call["function"]["arguments"] {
            Value::Null => Some(json!({})),
            Value::String(text) if text.trim().is_empty() => Some(json!({})),
            Value::String(text) => reach_core::json::parse(text).ok(),
            parsed => Some(parsed.clone()),
        };
        Choice {
            name: text_of(&call["function"]["name"]),
            arguments: arguments.filter(|given| is_whole && given.is_object()),
        }
    };
    let choices = message["tool_calls"].as_array().into_iter().flatten().map(choice).collect();
    Some(Said { text: text_of(&message["content"]), choices })
}

fn from_anthropic(reply: &Value) -> Option<Said> {
    let blocks = reply["content"].as_array()?;
    let is_whole = reply["stop_reason"] != "max_tokens";
    let of_type = |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
    let choice = |block: &Value| Choice {
        name: text_of(&block["name"]),
        arguments: block.get("input").filter(|given| is_whole && given.is_object()).cloned(),
    };
    Some(Said {
        text: of_type("text").map(|block| text_of(&block["text"])).collect(),
        choices: of_type("tool_use").map(choice).collect(),
    })
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
