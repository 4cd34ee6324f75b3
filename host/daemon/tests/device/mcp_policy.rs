//! What `policy check` and `policy explain` make of MCP servers.

use crate::rig::*;
use serde_json::json;

const SERVER: &str = "[mcp.hub]\nurl = 'https://hub.example/mcp'\n";

fn policy(text: &str, arguments: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("policy.toml"), text).unwrap();
    cli(folder.path(), &format!("policy {arguments} policy.toml"))
}

#[test]
fn explain_and_the_worst_case_cover_mcp_servers_and_tools() {
    let text = [
        SERVER,
        "[mcp.vault]\ncommand = ['vault-server', '--token=dummy']\n[mcp.unused]\ncommand = ['true']",
        &rule("allow", "mcp", "server = 'hub'\ntools = ['get_*', 'search']"),
        &rule("confirm", "mcp", "server = 'hub'\ntools = ['comment']"),
        &rule("deny", "mcp", "server = 'hub'\ntools = ['get_secret']"),
        &rule("countersign", "mcp", "server = 'vault'"),
    ]
    .concat();
    for (server, tool, effect) in [
        ("hub", "get_issue", "allow"),
        ("hub", "GET_issue", "deny (default)"),
        ("hub", "comment", "confirm"),
        ("hub", "get_Secret", "deny (deny mcp)"),
        ("vault", "search", "countersign"),
        ("unused", "search", "deny (default)"),
    ] {
        let verdict =
            policy(&text, &format!("explain --action mcp --server {server} --tool {tool}")).unwrap();
        assert!(verdict.starts_with(effect), "{server}/{tool}: {verdict}");
    }
    let entries = json_lines(&policy(&text, "explain --worst-case --json").unwrap());
    let entries: Vec<_> = entries.iter().map(|entry| json!([entry["server"], entry["tools"]])).collect();
    assert_eq!(entries, [json!(["hub", ["get_*", "search"]]), json!(["hub", ["comment"]])]);
    let report = policy(&text, "explain --worst-case").unwrap();
    has(&report, "Call tools get_*, search on the server hub (https://hub.example/mcp)");
    has(&report, "except tools get_secret on the server hub");
    has(&report, "list their tools: hub, vault.");
}

#[test]
fn an_mcp_server_or_rule_that_would_not_do_what_it_seems_to_is_refused() {
    let elsewhere = credential("key", "https://other.example", "");
    for (text, cause) in [
        ("[mcp.hub]".into(), "either a `command` or a `url`"),
        (format!("{SERVER}command = ['true']"), "either a `command` or a `url`"),
        (format!("{SERVER}env.A = 'b'"), "applies to a `command`"),
        (SERVER.replace("https", "http"), "in the clear"),
        (SERVER.replace("/mcp", "/mcp?key=dummy"), "no user, token or query"),
        (format!("{SERVER}credential = 'key'{elsewhere}"), "another origin"),
        (
            format!("[mcp.hub]\ncommand = ['true']\nread_only = ['.']{elsewhere}"),
            "tasks could read this file",
        ),
        (SERVER.to_owned() + &rule("allow", "mcp", ""), "with a `server`"),
        (SERVER.to_owned() + &rule("deny", "mcp", "server = 'hubb'"), "did you mean `hub`"),
        (SERVER.to_owned() + &rule("deny", "mcp", "tools = ['a, b']"), "one tool's name"),
        (SERVER.to_owned() + &rule("deny", "mcp", "paths = ['a']"), "name `tools`"),
        (SERVER.to_owned() + &rule("deny", "run", "tools = ['a']"), "`mcp` alone"),
    ] {
        has(policy(&text, "check").unwrap_err(), cause);
    }
}
