use reeve_sdk::tool::{self, Device, Spec, Tool};
use serde::Deserialize;
use serde_json::json;

const MOST_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
struct Words {}

#[derive(Deserialize)]
struct Arguments {
    path: String,
}

impl Tool for Words {
    fn describe(&self) -> Vec<Spec> {
        let parameters =
            json!({ "type": "object", "properties": { "path": { "type": "string" } }, "required": ["path"] });
        vec![Spec {
            name: "count_words".into(),
            description: "Counts the words in a file.".into(),
            parameters: parameters.to_string(),
            needs: vec!["read".into()],
        }]
    }

    fn call(&self, _name: &str, arguments: &str, device: &Device) -> Result<String, String> {
        let Arguments { path } = tool::arguments(arguments)?;
        let file = device.read(&path, 0, MOST_BYTES)?;
        if file.size > file.bytes.len() as u64 {
            return Err(format!("{path} is too large."));
        }
        Ok(format!("Words in {path}: {}", String::from_utf8_lossy(&file.bytes).split_whitespace().count()))
    }
}

reeve_sdk::export_tool!(Words);
