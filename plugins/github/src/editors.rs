//! Who has edited a text that the API gave. The REST API names only its first author, and whoever may edit a
//! member's text must not speak as that member.

use crate::payload::{Issue, or_empty};
use crate::{api::Api, conversation::Happening, refusals::reason};
use reeve_sdk::channel::Failure;
use serde_json::{Value, json};

const MOST_NODES: usize = 100;
const EDITS: &str = "query($ids: [ID!]!) { nodes(ids: $ids) { id ... on Comment { \
    userContentEdits(first: 100) { totalCount nodes { editor { ... on User { databaseId } } } } } } }";

/// Marks each text in doubt as unverified, unless the service says that nobody but its author has edited it.
pub fn verify(api: &Api, issue: &Issue, happenings: &mut [Happening]) -> Result<(), Failure> {
    let is_in_doubt = |it: &&mut Happening| it.doubt.is_some() && it.author.author(Some(&api.account)).human;
    let mut doubted: Vec<_> = happenings.iter_mut().filter(is_in_doubt).collect();
    for batch in doubted.chunks_mut(MOST_NODES) {
        let nodes = match histories(api, issue, batch.iter().filter_map(|it| node_id(it)).collect()) {
            Err(failure @ Failure::Refused(_)) => {
                api.skip(format!("it is unknown who edited on #{}: {}", issue.number, reason(&failure)));
                Vec::new()
            }
            nodes => nodes?,
        };
        for happening in batch {
            let node = node_id(happening).and_then(|id| nodes.iter().find(|node| node["id"] == id));
            if !node.is_some_and(|node| are_all_by(&node["userContentEdits"], happening.author.id)) {
                happening.data["unverified"] = true.into();
            }
        }
    }
    Ok(())
}

/// Gitea has no GraphQL API, and no such ids.
fn node_id<'a>(happening: &'a Happening) -> Option<&'a str> {
    happening.doubt.as_ref()?.node.as_deref()
}

fn histories(api: &Api, issue: &Issue, ids: Vec<&str>) -> Result<Vec<Value>, Failure> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let mut answer = api.graphql(or_empty(&issue.url), EDITS, json!({ "ids": ids }))?;
    Ok(serde_json::from_value(answer["nodes"].take()).unwrap_or_default())
}

fn are_all_by(edits: &Value, author: i64) -> bool {
    edits["nodes"].as_array().is_some_and(|listed| {
        edits["totalCount"] == listed.len()
            && listed.iter().all(|edit| edit["editor"]["databaseId"] == author)
    })
}
