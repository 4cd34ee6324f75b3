//! Accounts in the store: each model call is reserved before it is made, and settled after.

pub mod digest;

use crate::{
    config::Limit,
    controls::Outcome,
    host::Host,
    keys,
    outbox::{self, Post},
};
use anyhow::Result;
use reeve_core::{
    budget::{Account, Amount, Scope},
    control::Actor,
    task::{Mail, Task, Wait},
    thread::Received,
    transcript::Usage,
};
use reeve_protocol::{Millis, Role};
use reeve_store::Txn;

/// The keys of accounts, by when they were opened.
pub const LOG: &str = "log/budget";
/// How often work that is held up looks at its budget again.
pub const RECHECK: Millis = 2000;
const MOST_TOLD: usize = 200;

pub fn key(id: &str) -> String {
    format!("budget/{id}")
}

/// Accounts are free to make, so all who are not among the people share one. No person's name has a space.
pub fn payer(name: &str, role: Role) -> String {
    if role >= Role::Member { name.into() } else { OUTSIDERS.into() }
}

pub const OUTSIDERS: &str = "all outsiders";

/// Who pays for a call, beside the team.
#[derive(Clone, Default)]
pub struct Bill {
    pub task: Option<String>,
    /// One entry for each equal share.
    pub people: Vec<String>,
}

pub struct Reservation {
    /// Each scope, with how many of `parts` it pays.
    shares: Vec<(Scope, u64)>,
    parts: u64,
    estimate: Amount,
}

impl Reservation {
    fn share(&self, amount: Amount, shares: u64) -> Amount {
        let part = amount.part(self.parts);
        if shares == self.parts {
            amount
        } else {
            (0..shares).fold(Amount::default(), |sum, _| sum.plus(part))
        }
    }

    /// A call that failed has no usage, and costs nothing.
    pub async fn settle(self, host: &Host, usage: Usage, cost: Amount) -> Result<()> {
        let _turn = host.ledger.lock().await;
        transact!(host, |txn| {
            // The money is spent, whether or not the disk has filled meanwhile.
            txn.use_reserve();
            for (scope, shares) in &self.shares {
                let mut account = open(txn, scope).await?;
                account.reserved = account.reserved.minus(self.share(self.estimate, *shares));
                account.spent = account.spent.plus(self.share(cost, *shares));
                if !matches!(scope, Scope::Person { .. }) {
                    account.usage.add(usage);
                }
                txn.put(&key(&scope.id()), &account);
            }
        });
        Ok(())
    }
}

async fn open(txn: &mut Txn<'_>, scope: &Scope) -> Result<Account> {
    let key = key(&scope.id());
    Ok(txn.get(&key).await?.unwrap_or_else(|| {
        txn.append(LOG, &key);
        Account::new(scope.clone())
    }))
}

/// Those of a task's jobs that wait for a budget.
pub fn held_jobs(task: &Task) -> Vec<u64> {
    let held = task.jobs.iter().filter(|(_, job)| matches!(job.blocked, Some(Wait::Budget { .. })));
    held.map(|(id, _)| *id).collect()
}

/// A task that waited for a budget stops waiting in the same commit. The inner error names the account
/// that cannot pay.
pub async fn reserve(host: &Host, bill: &Bill, estimate: Amount) -> Result<Result<Reservation, Scope>> {
    let budgets = &host.config.budgets;
    let (day, parts) = (budgets.date(crate::host::now()).to_string(), bill.people.len().max(1) as u64);
    let mut shares = vec![(Scope::Team { day: day.clone() }, parts)];
    for person in std::collections::BTreeSet::from_iter(&bill.people) {
        let count = bill.people.iter().filter(|other| *other == person).count();
        shares.push((Scope::Person { person: person.clone(), day: day.clone() }, count as u64));
    }
    shares.extend(bill.task.clone().map(|task| (Scope::Task { task }, parts)));
    let reservation = Reservation { shares, parts, estimate };
    let task = match &bill.task {
        Some(id) => host.task(id).await?,
        None => None,
    };

    // All calls share the team's account, so their commits would only undo each other.
    let _turn = host.ledger.lock().await;
    transact!(host, |txn| {
        for (scope, shares) in &reservation.shares {
            let (mut account, share) = (open(txn, scope).await?, reservation.share(estimate, *shares));
            if !account.can_pay(share, budgets.limit(scope)) {
                return Ok(Err(scope.clone()));
            }
            account.reserved = account.reserved.plus(share);
            txn.put(&key(&scope.id()), &account);
        }
        if let Some(task) = &task {
            for job in held_jobs(task) {
                txn.push(&keys::task_inbox(&task.id), &Mail::Blocked { job, on: None });
            }
        }
    });
    Ok(Ok(reservation))
}

/// Tells a thread, once, that its work is held up. Outsiders are not told, so they cannot make Reeve post.
pub async fn give_notice(host: &Host, scope: &Scope, to: &Received) -> Result<()> {
    let id = scope.id();
    let mut txn = host.begin();
    let mut account = open(&mut txn, scope).await?;
    if to.trigger.role >= Role::Member && !account.told.contains(&to.thread) && account.told.len() < MOST_TOLD
    {
        account.told.push(to.thread.clone());
        let which = match to.trigger.event.audience.is_internal() {
            false => "a budget".into(),
            true => format!("{scope} ({} so far)", account.spent),
        };
        let tomorrow = if matches!(scope, Scope::Task { .. }) { "" } else { ", or it goes on tomorrow" };
        let text = format!(
            "Paused: the next step does not fit in {which}. An owner can answer `raise {id}`{tomorrow}."
        );
        outbox::post(host, &mut txn, to, Post::notice(&text)).await?;
    }
    txn.put(&key(&id), &account);
    Ok(txn.commit_changes().await?)
}

/// By default, by as much again as is configured.
pub async fn raise(host: &Host, txn: &mut Txn<'_>, id: &str, actor: &Actor, by: Limit) -> Result<Outcome> {
    if actor.role < Role::Owner {
        return Ok(Err("Only an owner may raise a budget.".into()));
    }
    let Some(mut account) = txn.get::<Account>(&key(id)).await? else {
        return Ok(Err("There is no such budget.".into()));
    };
    account.raised = account.raised.plus(by.or(host.config.budgets.limit(&account.scope)));
    account.told.clear();
    txn.put(&key(id), &account);
    crate::access::journal::record(txn, &actor.name, "Raise a budget", id);
    Ok(Ok(format!("Raised {id}.")))
}

/// Those of today and of open tasks.
pub async fn current(host: &Host) -> Result<Vec<Account>> {
    let day = host.config.budgets.date(crate::host::now()).to_string();
    let people = host.config.people.names().into_iter().chain([OUTSIDERS.into()]);
    let people = people.map(|person| Scope::Person { person, day: day.clone() });
    let tasks: Vec<String> = host.db.values(reeve_store::Range::below(keys::OPEN_TASKS, usize::MAX)).await?;
    let team = Scope::Team { day: day.clone() };
    let mut accounts = Vec::new();
    for scope in [team]
        .into_iter()
        .chain(people)
        .chain(tasks.into_iter().map(|task| Scope::Task { task }))
        .collect::<Vec<_>>()
    {
        accounts.extend(host.db.get(&key(&scope.id())).await?);
    }
    Ok(accounts)
}
