//! The routes that change nothing.

use super::{Answer, Failure, Query, Shared, views::*};
use crate::{approvals, host::Host, ingest::Skipped, keys, records, schedules::Schedule};
use axum::{
    Json,
    extract::{Path, State},
};
use reeve_core::{outgoing::Outgoing, story::Story, task::Task, thread::Received};
use reeve_store::Range;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const LARGEST_PAGE: usize = 1000;
const PARKED_SHOWN: usize = 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    after: Option<u64>,
    limit: Option<usize>,
    /// The latest first.
    #[serde(default)]
    newest: bool,
}

impl Paging {
    pub async fn of<T: DeserializeOwned>(&self, host: &Host, log: &str) -> Result<Page<T>, Failure> {
        let limit = self.limit.unwrap_or(100);
        if !(1..=LARGEST_PAGE).contains(&limit) {
            return Err(Failure::bad_request(format!("`limit` is from 1 to {LARGEST_PAGE}.")));
        }
        let mut range = Range { reverse: self.newest, ..Range::below(log, limit) };
        match self.after {
            Some(after) if self.newest => range.until = keys::nth(log, after),
            Some(after) => range.from = keys::nth(log, after.saturating_add(1)),
            None => {}
        }
        let (keys, items): (Vec<String>, _) = host.db.scan(range).await?.into_iter().unzip();
        let last = keys.last().and_then(|key| key.rsplit('/').next()?.parse().ok());
        Ok(Page { items, next: last.or(self.after).map(|order: u64| order.to_string()) })
    }

    /// For a log of ids.
    pub async fn records<R: DeserializeOwned, T: From<R>>(
        &self,
        host: &Host,
        log: &str,
        key: fn(&str) -> String,
    ) -> Answer<Page<T>> {
        let Page { items: ids, next } = self.of::<String>(host, log).await?;
        let mut items = Vec::new();
        for id in ids {
            items.extend(host.db.get::<R>(&key(&id)).await?.map(T::from));
        }
        Ok(Json(Page { items, next }))
    }
}

pub async fn status(State(host): Shared) -> Answer<Status> {
    let mut tasks = BTreeMap::new();
    for task in records::latest_tasks(&host.db, keys::OPEN_TASKS, usize::MAX).await? {
        *tasks.entry(task.state.to_string()).or_default() += 1;
    }
    let waiting_for_router = crate::router::backlog(&host, &host.db.busy_queues().await?).await?;
    let parked: Vec<Outgoing> =
        records::indexed(&host.db, Range::below(keys::PARKED, PARKED_SHOWN).reversed(), keys::message)
            .await?;
    let models = [
        ("router", &host.models.router),
        ("worker", &host.models.worker),
        ("watchdog", &host.models.watchdog),
    ];
    Ok(Json(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        models: models.map(|(role, model)| (role.into(), model.name().into())).into(),
        problems: host.problems.all(),
        waiting_for_router,
        tasks,
        approvals: approvals::open(&host).await?.len(),
        parked: parked.into_iter().map(Into::into).collect(),
        devices: host.devices.all().into_iter().map(Into::into).collect(),
        channels: host.plugins().channels.values().map(|channel| channel.as_ref().into()).collect(),
    }))
}

pub async fn tasks(State(host): Shared, Query(paging): Query<Paging>) -> Answer<Page<TaskView>> {
    paging.records::<Task, _>(&host, keys::TASK_LOG, keys::task).await
}

pub async fn task(State(host): Shared, Path(id): Path<String>) -> Answer<TaskView> {
    Ok(Json(host.task(&id).await?.ok_or(Failure::not_found("task"))?.into()))
}

pub async fn triggers(State(host): Shared, Query(paging): Query<Paging>) -> Answer<Page<TriggerView>> {
    let Json(Page { items: received, next }) =
        paging.records::<Received, Received>(&host, keys::TRIGGER_LOG, keys::trigger).await?;
    let mut items = Vec::new();
    for received in received {
        let story: Story = host.db.get(&keys::story(received.id())).await?.unwrap_or_default();
        items.push(TriggerView::new(received, &story));
    }
    Ok(Json(Page { items, next }))
}

pub async fn messages(State(host): Shared, Query(paging): Query<Paging>) -> Answer<Page<MessageView>> {
    paging.records::<Outgoing, _>(&host, keys::MESSAGE_LOG, keys::message).await
}

pub async fn skipped(State(host): Shared, Query(paging): Query<Paging>) -> Answer<Page<Value>> {
    let Page { items, next } = paging.of(&host, keys::SKIPPED_LOG).await?;
    let show = |Skipped { channel, at, reason }| json!({ "channel": channel, "at": crate::timing::timestamp(at), "reason": reason });
    Ok(Json(Page { items: items.into_iter().map(show).collect(), next }))
}

pub async fn approvals(State(host): Shared) -> Answer<Page<ApprovalView>> {
    Ok(Json(approvals::open(&host).await?.into_iter().map(Into::into).collect()))
}

pub async fn devices(State(host): Shared) -> Json<Page<DeviceView>> {
    Json(host.devices.all().into_iter().map(Into::into).collect())
}

pub async fn grants(State(host): Shared) -> Json<Page<GrantView>> {
    Json(host.devices.list_grants(None).await.into_iter().map(Into::into).collect())
}

pub async fn grant(State(host): Shared, Path(id): Path<String>) -> Answer<GrantView> {
    let found = host.devices.list_grants(Some(&id)).await.pop();
    Ok(Json(found.ok_or(Failure::not_found("grant on a connected device"))?.into()))
}

pub async fn schedules(State(host): Shared) -> Answer<Page<ScheduleView>> {
    let all: Vec<Schedule> = host.db.values(Range::below(keys::SCHEDULES, usize::MAX)).await?;
    Ok(Json(all.into_iter().map(Into::into).collect()))
}
