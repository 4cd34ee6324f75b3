//! Whose each device is, and what becomes of devices and invitations when a person leaves.

use super::{Record, enrolment, record_key};
use crate::{access::journal, config::People, host::Host, keys, records};
use anyhow::Result;
use reeve_protocol::Role;
use reeve_store::Range;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

const RECENT_TASKS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ownership {
    /// None for a shared device.
    pub owner: Option<String>,
    /// Others whose machine it may really be. It is held for review once one of them has left.
    /// Format 1 lacks it, until [`enforce`] has run.
    possible_owners: Option<BTreeSet<String>>,
}

/// What an owner says of a device.
pub enum Assignment {
    Person(String),
    Shared,
}

impl Ownership {
    /// Of the daemon that a host starts.
    pub fn local() -> Self {
        Self { owner: None, possible_owners: Some(BTreeSet::new()) }
    }

    /// With no assignment the device is taken for `by`'s, though they may have invited it for anybody.
    pub fn new(people: &People, by: &str, assignment: Option<Assignment>) -> Self {
        let (owner, possible) = match assignment {
            Some(Assignment::Person(person)) => (Some(person), BTreeSet::new()),
            Some(Assignment::Shared) => (None, [by.into()].into()),
            None => (Some(by.into()), present(people)),
        };
        Self { owner, possible_owners: Some(possible) }
    }

    /// For format 1, which records no owner.
    pub(super) fn or_among(self, people: &BTreeSet<String>) -> Self {
        Self { possible_owners: Some(self.possible_owners.unwrap_or_else(|| people.clone())), ..self }
    }

    fn owner_has_left(&self, people: &People) -> bool {
        self.owner.as_ref().is_some_and(|owner| people.role(owner).is_none())
    }

    /// The person whose leaving keeps tasks from the device.
    pub fn held_for(&self, people: &People) -> Option<String> {
        let has_left = |person: &&String| people.standing(person).is_none();
        let owner = self.owner.as_ref().filter(|_| self.owner_has_left(people));
        owner.or(self.possible_owners.iter().flatten().find(has_left)).cloned()
    }
}

pub(super) fn present(people: &People) -> BTreeSet<String> {
    people.names().into_iter().filter(|name| people.standing(name).is_some()).collect()
}

/// `wanted` is a device's id or name. The inner error is for whoever asked.
pub async fn assign(host: &Host, wanted: &str, by: &str, to: Assignment) -> Result<Result<String, String>> {
    let known = told!(host.devices.named(wanted));
    let ownership = Ownership::new(&host.config.people, by, Some(to));
    set(host, &known.record, |_| ownership.clone()).await?;
    Ok(Ok(match &ownership.owner {
        Some(owner) => format!("{} belongs to {owner}.", known.record.name),
        None => format!("{} is shared.", known.record.name),
    }))
}

async fn set(host: &Host, device: &Record, change: impl Fn(Ownership) -> Ownership) -> Result<()> {
    let key = record_key(&device.link);
    let ownership = transact!(host, |txn| {
        let mut record: Record = txn.require(&key).await?;
        record.ownership = change(record.ownership);
        txn.put(&key, &record);
        record.ownership
    });
    host.devices.change(|all| {
        all.entry(device.link.to_string()).and_modify(|known| known.record.ownership = ownership);
    });
    Ok(())
}

/// Revokes the devices of those who have left, and the invitations that they may hold. Returns a sentence
/// for each device that it has revoked, or that is held.
pub async fn enforce(host: &Host, by: &str) -> Result<Vec<String>> {
    let (people, mut sentences) = (&host.config.people, Vec::new());
    enrolment::cancel_lapsed_invitations(host).await?;
    let records: Vec<Record> = host.db.values(Range::below(keys::DEVICES, usize::MAX)).await?;
    for record in records.iter().filter(|record| !record.revoked) {
        if record.ownership.possible_owners.is_none() {
            let mut anybody: BTreeSet<_> = people.names().into_iter().chain(people.removed()).collect();
            // Only their tasks still name those who have left the configuration.
            let recent =
                records::latest_tasks(&host.db, keys::TASK_LOG, RECENT_TASKS).await.unwrap_or_default();
            let mandates = recent.into_iter().map(|task| task.mandate);
            anybody.extend(mandates.filter(|it| it.role >= Role::Member).map(|it| it.requester));
            let first =
                |old: Ownership| if record.local { Ownership::local() } else { old.or_among(&anybody) };
            set(host, record, first).await?;
        } else if record.ownership.owner_has_left(people) && !record.local {
            sentences.push(enrolment::revoke_record(host, record).await?);
            let subject = format!("{}, whose owner has left", record.name);
            transact!(host, |txn| journal::record(txn, by, "Revoke a device", &subject));
        }
    }
    sentences.extend(host.devices.all().iter().filter_map(|known| known.hold()));
    Ok(sentences)
}
