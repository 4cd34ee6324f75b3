//! Loosens a tool's schema where providers refuse valid JSON Schema. One such tool fails the whole request.

use serde_json::{Value, json};

const REFUSED_AT_THE_TOP: [&str; 6] = ["allOf", "anyOf", "const", "enum", "not", "oneOf"];
const HOLD_NAMED_SCHEMAS: [&str; 3] = ["$defs", "definitions", "properties"];
const HOLD_SCHEMAS: [&str; 6] = ["additionalProperties", "allOf", "anyOf", "items", "oneOf", "prefixItems"];

pub(crate) fn acceptable(schema: &Value) -> Value {
    let mut schema = schema.clone();
    if let Some(top) = schema.as_object_mut() {
        top.retain(|key, _| !REFUSED_AT_THE_TOP.contains(&key.as_str()));
        top.entry("properties").or_insert(json!({}));
    }
    give_arrays_items(&mut schema);
    schema
}

fn give_arrays_items(schema: &mut Value) {
    match schema {
        Value::Array(several) => several.iter_mut().for_each(give_arrays_items),
        Value::Object(keywords) => {
            let is_array = |kind: &Value| {
                kind == "array" || kind.as_array().is_some_and(|all| all.iter().any(|it| it == "array"))
            };
            if keywords.get("type").is_some_and(is_array) {
                keywords.entry("items").or_insert(json!({}));
            }
            for (keyword, inner) in keywords {
                match inner {
                    Value::Object(named) if HOLD_NAMED_SCHEMAS.contains(&keyword.as_str()) => {
                        named.values_mut().for_each(give_arrays_items);
                    }
                    _ if HOLD_SCHEMAS.contains(&keyword.as_str()) => give_arrays_items(inner),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}
