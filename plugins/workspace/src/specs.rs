//! What the model is told of each tool.

use reeve_sdk::tool::Spec;
use serde_json::{Map, Value, json};

/// Name, type and description. A name that ends in `?` is optional.
type Parameter = (&'static str, &'static str, &'static str);

const PATH: Parameter = ("path", "string", "Relative to the repository's root.");
const FOLDER: Parameter = ("path?", "string", "Relative to the repository's root, which is the default.");

pub fn all() -> Vec<Spec> {
    vec![
        spec(
            "read_file",
            "Read a text file. A long one comes a page at a time, and says how to go on.",
            &[
                PATH,
                ("offset?", "integer", "The first line to read, counted from 1."),
                ("limit?", "integer", "At most this many lines."),
                ("column?", "integer", "Only to go on within a very long line, as a result tells you."),
            ],
            &["read"],
        ),
        spec(
            "write_file",
            "Make a file and its folders, or replace all of a file. To change part of one, use `edit_file`.",
            &[PATH, ("content", "string", "The whole text.")],
            &["write"],
        ),
        spec(
            "edit_file",
            "Replace a piece of a text file. The file keeps its line endings.",
            &[
                PATH,
                (
                    "old",
                    "string",
                    "The exact text, with its indentation. It must occur once, unless `all` is set.",
                ),
                ("new", "string", "What takes its place."),
                ("all?", "boolean", "Replace every occurrence."),
            ],
            &["write", "read"],
        ),
        spec(
            "list_files",
            "List a folder, without what git ignores.",
            &[FOLDER, ("depth?", "integer", "How many levels to show. The default is 2.")],
            &["read"],
        ),
        spec(
            "search",
            "Find the lines that match in a file or folder, without what git ignores.",
            &[("pattern", "string", "A regular expression. Begin with (?i) to ignore case."), FOLDER],
            &["read"],
        ),
        spec(
            "run",
            "Run a shell line in the sandbox, and get its exit status and output. Each call is a new shell at \
             the repository's root, with no input, and what it starts ends with it.",
            &[
                ("command", "string", "For `sh -c`."),
                ("timeout_seconds?", "integer", "Stop it after this long."),
            ],
            // A command reaches the origins that the policy allows only if its grant holds `http`.
            &["run", "http"],
        ),
        spec(
            "http",
            "Send an HTTP request to an origin that the machine's owner allows.",
            &[
                ("method", "string", "Such as GET."),
                ("url", "string", "The whole URL."),
                (
                    "credential?",
                    "string",
                    "The name of a credential, which is added for you. Never a secret.",
                ),
                ("headers?", "object", "Names and values, as strings."),
                ("body?", "string", "Sent as it is: set Content-Type."),
            ],
            &["http"],
        ),
        spec(
            "publish",
            "Hand over this task's commits, and learn where they went. Commit first: uncommitted changes are \
             left out. Call it again after further commits.",
            &[],
            &["publish"],
        ),
    ]
}

fn spec(name: &str, description: &str, parameters: &[Parameter], needs: &[&str]) -> Spec {
    let properties: Map<String, Value> = parameters
        .iter()
        .map(|(name, kind, about)| {
            (name.trim_end_matches('?').into(), json!({ "type": kind, "description": about }))
        })
        .collect();
    let required: Vec<_> =
        parameters.iter().map(|(name, ..)| name).filter(|name| !name.ends_with('?')).collect();
    let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
    Spec {
        name: name.into(),
        description: description.into(),
        parameters: schema.to_string(),
        needs: needs.iter().map(|&right| right.into()).collect(),
    }
}
