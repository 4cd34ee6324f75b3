//! The standard tools. Each result is worded for a model.

mod edit;
mod read;
mod specs;

use reeve_sdk::tool::{self, Device, Request, Spec, Tool};
use serde::Deserialize;
use std::collections::BTreeMap;

/// What a model is given at once, where it can ask for the rest.
const PAGE: usize = 30_000;
/// What cannot be asked for again is returned whole, up to this. The host splits it into pages.
const WHOLE: usize = 15 << 20;
const LONGEST_HIT: usize = 400;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Workspace {}

impl Tool for Workspace {
    fn describe(&self) -> Vec<Spec> {
        specs::all()
    }

    fn call(&self, name: &str, arguments: &str, device: &Device) -> Result<String, String> {
        match name {
            "read_file" => read::read_file(tool::arguments(arguments)?, device),
            "write_file" => edit::write_file(tool::arguments(arguments)?, device),
            "edit_file" => edit::edit_file(tool::arguments(arguments)?, device),
            "list_files" => list_files(tool::arguments(arguments)?, device),
            "search" => search(tool::arguments(arguments)?, device),
            "run" => run(tool::arguments(arguments)?, device),
            "http" => http(tool::arguments(arguments)?, device),
            "publish" => tool::arguments(arguments).and_then(|Publish {}| device.publish()),
            _ => Err(format!("There is no tool `{name}`.")),
        }
    }
}

// An argument that is ignored, such as `branch`, would leave the model with a false belief.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Publish {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    path: Option<String>,
    depth: Option<u32>,
}

fn list_files(List { path, depth }: List, device: &Device) -> Result<String, String> {
    let listing = device.entries(path.as_deref().unwrap_or("."), depth.unwrap_or(2).max(1))?;
    let lines = listing.entries.iter().map(|entry| {
        let path = one_line(&entry.path);
        match entry.kind.as_str() {
            "folder" => format!("{path}/"),
            "file" => format!("{path} ({} bytes)", entry.size),
            other => format!("{path} ({other})"),
        }
    });
    Ok(page(lines, listing.more, "No files.", "List a narrower `path`, or a smaller `depth`."))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    pattern: String,
    path: Option<String>,
}

fn search(Search { pattern, path }: Search, device: &Device) -> Result<String, String> {
    let hits = device.search(&pattern, path.as_deref().unwrap_or("."))?;
    let lines = hits.found.iter().map(|hit| {
        format!("{}:{}: {}", one_line(&hit.path), hit.line, clip(hit.text.trim_end().into(), LONGEST_HIT))
    });
    Ok(page(lines, hits.more, "No matches.", "Narrow the `pattern` or the `path`."))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Run {
    command: String,
    timeout_seconds: Option<u32>,
}

fn run(Run { command, timeout_seconds }: Run, device: &Device) -> Result<String, String> {
    let exit = device.run(&command, timeout_seconds)?;
    let status = match exit.code {
        _ if exit.timed_out => {
            "Stopped at its time limit. If it needs longer, raise `timeout_seconds`.".into()
        }
        Some(code) => format!("Exit status {code}."),
        None => "Ended by a signal.".into(),
    };
    let output = if exit.output.is_empty() { "[No output.]".into() } else { clip(exit.output, WHOLE) };
    let text = format!("{status}\n{output}");
    if exit.code == Some(0) && !exit.timed_out { Ok(text) } else { Err(text) }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Http {
    method: String,
    url: String,
    credential: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    body: Option<String>,
}

fn http(Http { method, url, credential, headers, body }: Http, device: &Device) -> Result<String, String> {
    let response = device.http(&Request {
        method: method.to_ascii_uppercase(),
        url,
        headers: headers.into_iter().flatten().collect(),
        body: body.unwrap_or_default().into(),
        // Models that must fill in every field write "" for none.
        credential: credential.filter(|name| !name.is_empty()),
    })?;
    let mut text = format!("HTTP {}\n", response.status);
    for (name, value) in &response.headers {
        text += &format!("{name}: {value}\n");
    }
    text.push('\n');
    if is_binary(&response.body) {
        text += &format!("[A binary body of {} bytes.]", response.body.len());
    } else {
        text += &String::from_utf8_lossy(&response.body);
    }
    text = clip(text, WHOLE);
    if response.cut {
        text += "\n[The body was longer, and is cut here.]";
    }
    if response.status < 400 { Ok(text) } else { Err(text) }
}

/// As many whole lines as fit.
fn page(lines: impl Iterator<Item = String>, mut more: bool, if_empty: &str, advice: &str) -> String {
    let mut text = String::new();
    for line in lines {
        if text.len() + line.len() > PAGE {
            more = true;
            break;
        }
        text += &line;
        text.push('\n');
    }
    if more {
        text += &format!("[There are more. {advice}]");
    }
    if text.is_empty() { if_empty.into() } else { text }
}

fn clip(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text += "[…]";
    }
    text
}

/// A file's name may hold a line break, and must not pass for two entries.
fn one_line(path: &str) -> String {
    path.replace('\n', "\\n").replace('\r', "\\r")
}

/// Git's test.
fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(8000).any(|&byte| byte == 0)
}

reeve_sdk::export_tool!(Workspace);
