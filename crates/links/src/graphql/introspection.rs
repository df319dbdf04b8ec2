//! Asks a server for its schema, and writes the answer in the schema language.

use reach_core::json::plain;
use serde_json::Value;

const BUILT_IN: [&str; 5] = ["Int", "Float", "String", "Boolean", "ID"];

/// It asks for nothing that older servers lack.
pub(super) const QUERY: &str = "query IntrospectionQuery { __schema { queryType { name } mutationType { name } types {
    kind name description interfaces { name } possibleTypes { name } inputFields { ...Input } enumValues(includeDeprecated: true) { name }
    fields(includeDeprecated: true) { name description isDeprecated args { ...Input } type { ...Reference } } } } }
fragment Input on __InputValue { name description defaultValue type { ...Reference } }
fragment Reference on __Type { kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name
    ofType { kind name ofType { kind name ofType { kind name } } } } } } } }";

/// The schema in an answer to [`QUERY`], with or without its `data` around it.
pub(super) fn schema_text(answer: &Value) -> Option<String> {
    let schema = answer["data"].get("__schema").or(answer.get("__schema"))?;
    let root = |kind: &str| {
        schema[format!("{kind}Type")]["name"].as_str().map(|name| format!("  {kind}: {name}\n")).unwrap_or_default()
    };
    let is_own =
        |kind: &&Value| kind["name"].as_str().is_some_and(|name| !name.starts_with("__") && !BUILT_IN.contains(&name));
    let types: String = schema["types"].as_array()?.iter().filter(is_own).map(definition).collect();
    Some(format!("schema {{\n{}{}}}\n{types}", root("query"), root("mutation")))
}

fn definition(kind: &Value) -> String {
    let name = |item: &Value| plain(&item["name"]);
    let block = |key: &str, item: &dyn Fn(&Value) -> String| list(&kind[key], item, [" {\n  ", "\n  ", "\n}"]);
    let with_fields = || list(&kind["interfaces"], &name, [" implements ", " & ", ""]) + &block("fields", &field);
    let (keyword, rest) = match kind["kind"].as_str().unwrap_or_default() {
        "OBJECT" => ("type", with_fields()),
        "INTERFACE" => ("interface", with_fields()),
        "UNION" => ("union", list(&kind["possibleTypes"], &name, [" = ", " | ", ""])),
        "ENUM" => ("enum", block("enumValues", &name)),
        "INPUT_OBJECT" => ("input", block("inputFields", &input)),
        _ => ("scalar", String::new()),
    };
    format!("\n{}{keyword} {}{rest}\n", description(kind), name(kind))
}

fn field(field: &Value) -> String {
    let arguments = list(&field["args"], &input, ["(", ", ", ")"]);
    let deprecated = if field["isDeprecated"] == true { " @deprecated" } else { "" };
    format!("{}{}{arguments}: {}{deprecated}", description(field), plain(&field["name"]), reference(&field["type"]))
}

fn input(input: &Value) -> String {
    let default = input["defaultValue"].as_str().map(|value| format!(" = {value}")).unwrap_or_default();
    format!("{}{}: {}{default}", description(input), plain(&input["name"]), reference(&input["type"]))
}

fn reference(kind: &Value) -> String {
    match kind["kind"].as_str() {
        Some("NON_NULL") => format!("{}!", reference(&kind["ofType"])),
        Some("LIST") => format!("[{}]", reference(&kind["ofType"])),
        _ => plain(&kind["name"]),
    }
}

/// A JSON string is a GraphQL string too.
fn description(item: &Value) -> String {
    item.get("description").filter(|text| text.is_string()).map(|text| format!("{text} ")).unwrap_or_default()
}

/// Nothing, if there are no items.
fn list(items: &Value, item: &dyn Fn(&Value) -> String, [before, between, after]: [&str; 3]) -> String {
    let items: Vec<String> = items.as_array().into_iter().flatten().map(item).collect();
    if items.is_empty() { String::new() } else { format!("{before}{}{after}", items.join(between)) }
}
