//! Admitting and removing people while the host runs.

use super::{oidc, passes};
use crate::{
    config::{Roster, Standing},
    controls::Outcome,
    devices::ownership,
    host::Host,
    keys, records,
    schedules::{self, Schedule},
};
use anyhow::Result;
use reeve_core::{control::Actor, task::Mail};
use reeve_protocol::{Mandate, Role};
use reeve_store::Range;

pub async fn refresh(host: &Host) -> Result<()> {
    host.config.people.adopt(host.db.get(keys::ROSTER).await?.unwrap_or_default());
    Ok(())
}

/// Says whether that changed it.
async fn change(host: &Host, edit: impl Fn(&mut Roster)) -> Result<bool> {
    let has_changed = transact!(host, |txn| {
        let before: Roster = txn.get(keys::ROSTER).await?.unwrap_or_default();
        let mut after = before.clone();
        edit(&mut after);
        let has_changed = after != before;
        after.version += u64::from(has_changed);
        txn.put(keys::ROSTER, &after);
        has_changed
    });
    refresh(host).await?;
    Ok(has_changed)
}

/// Follows what the identity provider has just said of somebody who is not in the configuration.
pub async fn admit(host: &Host, person: &str, standing: Option<Standing>) -> Result<()> {
    let edit = |roster: &mut Roster| match standing {
        Some(standing) => _ = roster.admitted.insert(person.into(), standing),
        None => _ = roster.admitted.remove(person),
    };
    if change(host, edit).await? {
        let role = standing.map_or("none".into(), |standing| format!("{standing:?}").to_lowercase());
        let subject = format!("{person}: {role}");
        transact!(host, |txn| super::journal::record(txn, "the identity provider", "Set a role", &subject));
        enforce(host).await?;
    }
    Ok(())
}

/// With those that the identity provider would give them if they left the configuration.
fn names_of(host: &Host, person: &str) -> Vec<String> {
    let accounts = host.config.people.accounts_of(person).filter(|(channel, _)| *channel == oidc::CHANNEL);
    accounts
        .map(|(channel, id)| if id.contains('@') { id.into() } else { format!("{channel}:{id}") })
        .chain([person.into()])
        .collect()
}

pub async fn remove(host: &Host, person: &str, by: &Actor) -> Result<Outcome> {
    if person == host.config.people.operator().name {
        return Ok(Err("The first owner can only be changed in the configuration.".into()));
    }
    change(host, |roster| roster.removed.extend(names_of(host, person))).await?;
    let mut sentences = vec![format!(
        "Removed {person}. Their sign-ins, tokens and schedules have ended, as has any invitation that they could hold."
    )];
    sentences.extend(enforce_as(host, by).await?);
    Ok(Ok(sentences.join("\n")))
}

pub async fn restore(host: &Host, person: &str) -> Result<Outcome> {
    Ok(
        match change(host, |roster| roster.removed.retain(|name| !names_of(host, person).contains(name)))
            .await?
        {
            true => Ok(format!("Restored {person}. They must sign in again.")),
            false => Err(format!("{person} has not been removed.")),
        },
    )
}

/// Whether its requester still has the role that it acts under.
pub fn backs(host: &Host, mandate: &Mandate) -> bool {
    mandate.role < Role::Member || host.config.people.role(&mandate.requester) >= Some(mandate.role)
}

/// Ends all that rests on a standing which somebody no longer has. It also runs at each start, for those
/// who have left the configuration.
pub async fn enforce(host: &Host) -> Result<()> {
    let sentences = enforce_as(host, &Actor { name: "Reeve".into(), role: Role::Owner }).await?;
    sentences.iter().for_each(|sentence| tracing::warn!("{sentence}"));
    Ok(())
}

/// Says what became of tasks and devices.
async fn enforce_as(host: &Host, by: &Actor) -> Result<Vec<String>> {
    let people = &host.config.people;
    let mut passes = passes::all(host).await?;
    passes.retain(|pass| people.standing(&pass.person).is_none());
    let mut schedules: Vec<Schedule> = host.db.values(Range::below(keys::SCHEDULES, usize::MAX)).await?;
    schedules.retain(|schedule| people.role(&schedule.requester).is_none());
    let mut tasks = records::latest_tasks(&host.db, keys::OPEN_TASKS, usize::MAX).await?;
    tasks.retain(|task| !backs(host, &task.mandate));
    transact!(host, |txn| {
        passes.iter().for_each(|pass| txn.delete(&keys::pass(&pass.id)));
        for schedule in &schedules {
            let _ = schedules::remove(host, txn, &schedule.id, by, None).await?;
        }
        for task in &tasks {
            txn.push(&keys::task_inbox(&task.id), &Mail::Stop { by: by.clone() });
        }
    });
    // Stopping revokes too, but only at the task's next step.
    let stops = tasks.iter().map(async |task| match &task.device {
        Some(device) if !host.devices.revoke_task(device, &task.id).await => format!(
            "Stopped {}, but the device {} could not be told. A command may go on there until it returns.",
            task.id,
            host.devices.name_of(device)
        ),
        _ => format!("Stopped {}.", task.id),
    });
    let mut sentences = futures_util::future::join_all(stops.collect::<Vec<_>>()).await;
    sentences.extend(ownership::enforce(host, &by.name).await?);
    Ok(sentences)
}
