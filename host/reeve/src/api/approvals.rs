//! Actions that wait for a person's yes.

use super::{
    Access, Answer, Body, Failure, Path, Shared, Table,
    tasks::obey,
    views::{ApprovalView, Outcome, Page, outcome},
};
use crate::{
    access::Viewer,
    approvals::{self, Approval},
    host::Host,
    keys,
};
use axum::{Json, extract::State};
use reeve_core::control::Verb;
use reeve_protocol::{Call, Decision, PublicKey, Signature};
use schemars::JsonSchema;
use serde::Deserialize;

pub fn routes(table: &mut Table) {
    table.add("GET /approvals", Access::SignedIn, "List the approvals that wait", list);
    table.add("POST /approvals/{id}", Access::Members, "Answer an approval", answer);
}

/// Whoever may answer one must see it, even if its task is private.
pub async fn is_visible(host: &Host, viewer: &Viewer, approval: &Approval) -> anyhow::Result<bool> {
    Ok(approval.confirmers.include(&viewer.name, viewer.actor().role)
        || host.task(&approval.task).await?.is_some_and(|task| viewer.reads_task(&task)))
}

pub async fn visible(host: &Host, viewer: &Viewer) -> anyhow::Result<Vec<ApprovalView>> {
    let mut seen = Vec::new();
    for approval in approvals::open(host).await? {
        if is_visible(host, viewer, &approval).await? {
            seen.push(approval.into());
        }
    }
    Ok(seen)
}

async fn list(State(host): Shared, viewer: Viewer) -> Answer<Page<ApprovalView>> {
    Ok(Json(visible(&host, &viewer).await?.into_iter().collect()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "answer", rename_all = "snake_case", deny_unknown_fields)]
enum Verdict {
    Approve,
    Deny,
    Countersign { key: PublicKey, signature: Signature },
}

async fn answer(
    State(host): Shared,
    viewer: Viewer,
    Path(id): Path,
    Body(verdict): Body<Verdict>,
) -> Answer<Outcome> {
    let approval: Approval =
        host.db.get(&keys::approval(&id)).await?.ok_or(Failure::not_found("approval"))?;
    if !is_visible(&host, &viewer, &approval).await? {
        return Err(Failure::not_found("approval"));
    }
    match (verdict, approval.device) {
        (Verdict::Approve, _) => obey(&host, &viewer, Verb::Approve, id).await,
        (Verdict::Deny, _) => obey(&host, &viewer, Verb::Deny, id).await,
        (Verdict::Countersign { .. }, None) => {
            Err(Failure::refused("No device asks for this one; just approve it."))
        }
        (Verdict::Countersign { key, signature }, Some((device, _))) => {
            let call =
                Call::Decide { approval: id.clone(), decision: Decision::Countersign { key, signature } };
            host.devices.ask(&device, &call).await.map_err(Failure::device)?;
            outcome(Ok(format!("Countersigned {id}.")))
        }
    }
}
