//! Which worker, workspace and device a task goes to. The device still has the last word.

use crate::{task::STANDARD_WORKER, thread::Received};
use reeve_protocol::{Description, Mandate};
use std::collections::BTreeSet;

#[derive(Clone, Debug)]
pub struct Offer {
    pub description: Description,
    pub online: bool,
}

/// A kind of worker.
#[derive(Clone, Debug)]
pub struct WorkerOffer {
    pub name: String,
    pub description: String,
}

/// None is the standard one.
pub fn choose_worker(offers: &[WorkerOffer], named: Option<String>) -> Result<Option<String>, String> {
    let names: Vec<_> = offers.iter().map(|offer| offer.name.as_str()).collect();
    match named.filter(|name| !name.is_empty() && name != STANDARD_WORKER) {
        Some(name) if !names.contains(&name.as_str()) => {
            Err(format!("Name one of these as `worker`: {}.", names.join(", ")))
        }
        chosen => Ok(chosen),
    }
}

/// The workspace whose `remote` is the thread's repository. Failing that the one that was named, else the only
/// one, or the one named like the trigger's group.
pub fn choose_workspace(
    offers: &[Offer],
    named: Option<String>,
    received: &Received,
) -> Result<Option<String>, String> {
    let workspaces = offers.iter().flat_map(|offer| &offer.description.workspaces);
    let (own, others): (Vec<_>, Vec<_>) = workspaces
        .partition(|workspace| workspace.remote.as_ref().is_some_and(|remote| received.is_in(remote)));
    let is_settled = !own.is_empty();
    let candidates = if is_settled { own } else { others };
    let names: BTreeSet<&str> = candidates.iter().map(|workspace| workspace.name.as_str()).collect();
    let named = named.filter(|name| !is_settled || names.contains(name.as_str()));
    let repository = received.trigger.event.group.rsplit('/').next().unwrap_or_default();
    let chosen = match named.as_deref().filter(|name| !name.is_empty()) {
        Some(name) if names.contains(name) => Some(name),
        Some("none") => return Ok(None),
        Some(_) => None,
        None if names.len() <= 1 => return Ok(names.first().map(|&name| name.into())),
        None => names.iter().copied().find(|name| name.eq_ignore_ascii_case(repository)),
    };
    let listed = names.iter().copied().chain((!is_settled).then_some("none")).collect::<Vec<_>>().join(", ");
    chosen.map(|name| Some(name.into())).ok_or(format!("Name one of these as `workspace`: {listed}."))
}

/// Prefers a device that accepts the requester, then one that is awake. One that has the workspace and
/// refuses the requester is still asked, so that the refusal is its own, and is in its audit log.
pub fn choose_device(offers: &[Offer], workspace: Option<&str>, mandate: &Mandate) -> Option<String> {
    let ranked = offers.iter().filter_map(|Offer { description, online }| {
        let accepts = description.accepts(workspace, mandate);
        let has_it = description.workspaces.iter().any(|offer| Some(offer.name.as_str()) == workspace);
        let rank = (accepts, *online && !description.stopped);
        (has_it || accepts && *online).then_some((rank, &description.device))
    });
    ranked.max().map(|(_, device)| device.clone())
}
