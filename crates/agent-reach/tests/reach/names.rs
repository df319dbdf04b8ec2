use std::cell::Cell;
use std::collections::HashSet;

use reach_core::names;
use serde_json::json;

use crate::support::*;

#[test]
fn a_long_chinese_argument_name_is_taken_at_every_length() {
    let names = ["", "a", "ab"].map(|start| format!("{start}{}-号", "收货人的详细地址".repeat(4)));
    let properties: serde_json::Map<_, _> =
        names.iter().map(|name| (name.clone(), json!({ "type": "string" }))).collect();
    let parameters = json!({ "type": "object", "properties": properties });
    let operation =
        json!({ "id": "ship", "method": "POST", "path": "/ship", "level": "execute", "parameters": parameters });
    let project = Project::with_receptor(&format!("operations: [{operation}]"));
    let arguments = serde_json::Value::from_iter(names.map(|name| (name, "杭州")));
    assert_eq!(gist(&project.serve().call("ship", arguments)), "success");
}

#[test]
fn thousands_of_one_name_are_numbered_in_order_with_few_looks_each() {
    let (mut taken, looks) = (HashSet::new(), Cell::new(0));
    for number in 1..=3000 {
        let name = names::unique("schema", names::MAX_LENGTH, |name| {
            looks.set(looks.get() + 1);
            taken.contains(name)
        });
        assert_eq!(name, if number == 1 { "schema".to_owned() } else { format!("schema_{number}") });
        taken.insert(name);
    }
    assert!(looks.get() < 3000 * 40, "{looks:?}");
}

#[test]
fn a_name_is_shortened_between_its_characters() {
    for start in ["", "a", "ab"] {
        let short = names::shorten(&format!("{start}{}", "址".repeat(40)), names::MAX_LENGTH);
        assert!(short.len() <= names::MAX_LENGTH && short.starts_with(start) && short.ends_with('址'), "{short}");
    }
}
