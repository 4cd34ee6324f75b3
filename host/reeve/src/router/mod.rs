//! Drives one lane: the cards that have queued form a batch, the model decides, and one commit records it.

mod briefing;
mod decisions;

use crate::{
    benchmark::Part,
    budgets::{self, Bill, payer},
    host::{Host, now},
    keys,
    models::Unanswered,
    places, records,
    scheduler::Next,
    telemetry::{Kind, Work},
    watchdog::{
        incidents::{self, Incident},
        quarantine,
    },
};
use anyhow::Result;
use reeve_core::{
    budget::Scope,
    compaction::size,
    router::{Ask, Batch, Card, Context, Item, take_turns},
    thread::{Received, Thread},
    transcript::Message,
};
use reeve_models::{Error, Request};
use reeve_store::{Entry, Txn};

const LARGEST_BATCH: usize = 24;
/// How far past cards that a budget holds up others are looked for.
const MOST_PASSED: usize = 2000;

pub async fn serve(host: &Host, queue: &str, lane: &str) -> Result<Next> {
    // Those whose budget is used up. Their cards stay in the queue, and others pass them.
    let mut held = Vec::new();
    loop {
        let (entries, items) = gather(host, queue, lane, &held).await?;
        if items.is_empty() {
            return Ok(if held.is_empty() { Next::Idle } else { Next::At(now() + budgets::RECHECK) });
        }
        let began = now();
        let scope = match decide(host, lane, &entries, items.clone()).await? {
            Ok(next) => {
                for Item { card, .. } in &items {
                    let failed = matches!(next, Next::Retry(_));
                    host.telemetry.note(Work { trigger: &card.trigger, kind: Kind::Router, began, failed });
                }
                return Ok(next);
            }
            Err(scope) => scope,
        };
        let person = if let Scope::Person { person, .. } = &scope { Some(person.clone()) } else { None };
        for item in items.iter().filter(|item| !item.is_overheard()) {
            if person.is_none() || payer_of(item) == person {
                budgets::give_notice(host, &scope, &item.received).await?;
            }
        }
        match person {
            Some(person) => held.push(person),
            None => return Ok(Next::At(now() + budgets::RECHECK)),
        }
    }
}

/// How many cards wait in the lanes.
pub async fn backlog(host: &Host) -> Result<usize> {
    let mut waiting = 0;
    for lane in host.db.busy_queues_of(&keys::lane_inbox("")).await? {
        waiting += host.db.peek_bytes(&lane).await?.len();
    }
    Ok(waiting)
}

/// A report is the team's to pay for, so that finished work is not kept from whoever asked.
fn payer_of(item: &Item) -> Option<String> {
    let is_report = matches!(item.card.ask, Ask::Report { .. });
    (!is_report).then(|| payer(&item.received.requester(), item.received.trigger.role))
}

async fn gather(
    host: &Host,
    queue: &str,
    lane: &str,
    held: &[String],
) -> Result<(Vec<Entry<Card>>, Vec<Item>)> {
    let (mut entries, mut items): (Vec<Entry<Card>>, _) = Default::default();
    let largest = if host.config.benchmark.lacks(Part::Batching) { 1 } else { LARGEST_BATCH };
    let mut waiting = host.db.peek::<Card>(queue, LARGEST_BATCH).await?;
    if waiting.len() == LARGEST_BATCH {
        waiting = take_turns(host.db.peek(queue, usize::MAX).await?, |entry| &entry.value);
    }
    for entry in waiting.into_iter().take(if held.is_empty() { LARGEST_BATCH } else { MOST_PASSED }) {
        // A decision names its trigger, so a second card for the same one waits for the next batch.
        if entries.len() == largest
            || entries.iter().any(|earlier| earlier.value.trigger == entry.value.trigger)
        {
            continue;
        }
        let mut item = match load_item(host, entry.value.clone()).await {
            Ok(item) => item,
            Err(reeve_store::Error::Damaged { key, .. }) => {
                quarantine::set_entry_aside(host, queue, &entry.key, &format!("{key} is damaged")).await?;
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        item.received = places::refresh(host, item.received).await?;
        if item.received.lane().id() != lane {
            move_card(host, &entry, &item.received).await?;
            // It may have been one of a whole batch, with more behind it.
            host.wake(queue.into());
        } else if payer_of(&item).is_none_or(|person| !held.contains(&person)) {
            Vec::push(&mut items, item);
            entries.push(entry);
        }
    }
    Ok((entries, items))
}

/// Sends a card on to the lane of a place that has turned out to be shared since its trigger came.
async fn move_card(host: &Host, entry: &Entry<Card>, received: &Received) -> Result<()> {
    let (mut card, lane) = (entry.value.clone(), received.lane());
    if let Ask::Report { task, summary, taint, caveat, .. } = &mut card.ask
        && !lane.may_be_told(taint)
    {
        *summary = format!("Outsiders read here, so the report was not posted. `reeve why {task}` shows it.");
        (taint.sources, *caveat) = Default::default();
    }
    transact!(host, |txn| {
        if txn.consume(entry).await? {
            let thread: Thread = txn.require(&keys::thread(&received.thread)).await?;
            txn.put(&keys::thread(&received.thread), &Thread { audience: lane.audience.clone(), ..thread });
            txn.push(&keys::lane_inbox(&lane.id()), &card);
        }
    });
    Ok(())
}

/// The inner error is the budget that cannot pay for the batch.
async fn decide(
    host: &Host,
    lane: &str,
    entries: &[Entry<Card>],
    items: Vec<Item>,
) -> Result<Result<Next, Scope>> {
    let model = &host.models.router;
    let stored: Context = host.db.get(&keys::context(lane)).await?.unwrap_or_default();
    if stored.is_spent(model.context_bytes, &items) {
        return forget(host, lane, stored).await.map(Ok);
    }
    let (offers, workers) = (host.devices.offers(), &host.plugins().worker_offers());
    let (taint, rules) = (stored.taint.clone(), &host.config.rules);
    let mut batch = Batch { lane: items[0].received.lane(), items, taint, offers: &offers, workers, rules };
    let (instructions, tools) = (briefing::instructions(host, &batch), briefing::tools(workers));
    let history = records::transcript(&host.db, lane, 0..stored.messages).await?;

    loop {
        let mut context = stored.clone();
        let news =
            briefing::news(host, &batch, &history, &mut context).await?.map(|text| Message::User { text });
        let messages: Vec<Message> = history.iter().cloned().chain(news.clone()).collect();
        let bill = Bill { task: None, people: batch.items.iter().filter_map(payer_of).collect() };
        let request = |messages| Request { instructions: &instructions, messages, tools: &tools };
        let error = match model.complete(host, request(&messages), &bill).await? {
            Ok(answered) => {
                batch.taint = context.taint.clone();
                let turn = decisions::Turn { lane, before: &stored, entries, batch, context };
                turn.commit(host, news, Ok(answered.turn)).await?;
                return Ok(Ok(Next::Again));
            }
            Err(Unanswered::Later(least)) => return Ok(Ok(Next::Retry(least))),
            Err(Unanswered::Budget(scope)) => return Ok(Err(scope)),
            Err(Unanswered::Refused(error)) => error,
        };
        // A provider that rejects the plainest request is set up wrongly, which is no card's fault.
        let plainest = [Message::User { text: "No cards.".into() }];
        if matches!(error, Error::Rejected(_))
            && model.complete(host, request(&plainest), &bill).await?.is_err()
        {
            model.note_failure(host, &error.to_string(), None).await?;
            return Ok(Ok(Next::Retry(None)));
        } else if stored.messages > 0 {
            return forget(host, lane, stored).await.map(Ok);
        } else if batch.items.len() > 1 {
            batch.items.truncate(batch.items.len() / 2);
        } else {
            let turn = decisions::Turn { lane, before: &stored, entries, batch, context: stored.clone() };
            turn.commit(host, None, Err(error.to_string())).await?;
            let incident = Incident::new(
                &entries[0].value.trigger,
                "poisonous event",
                "the model refuses it",
                "left undecided",
            );
            return incidents::record(host, incident).await.map(|_| Ok(Next::Again));
        }
    }
}

async fn load_item(host: &Host, card: Card) -> reeve_store::Result<Item> {
    let mut txn = host.begin();
    let received: Received = txn.require(&keys::trigger(&card.trigger)).await?;
    let thread = txn.require(&keys::thread(&received.thread)).await?;
    let style = host.plugins().style_of(&received.trigger.source);
    Ok(Item { decided: card.decided, owes_reply: false, card, received, thread, style })
}

/// Drops the context. The next one starts from the records: open tasks and the latest messages.
async fn forget(host: &Host, lane: &str, old: Context) -> Result<Next> {
    transact!(host, |txn| {
        expect_context(txn, lane, &old).await?;
        (0..old.messages).for_each(|index| txn.delete(&keys::nth(&keys::transcript(lane), index)));
        txn.put(&keys::context(lane), &Context { recent: old.recent.clone(), ..Context::default() });
    });
    Ok(Next::Again)
}

/// Retention or an erasure may have dropped it during the model's call. The turn then starts again.
async fn expect_context(txn: &mut Txn<'_>, lane: &str, expected: &Context) -> reeve_store::Result<()> {
    let stored: Context = txn.get(&keys::context(lane)).await?.unwrap_or_default();
    (stored == *expected).then_some(()).ok_or(reeve_store::Error::Conflict)
}

fn append(txn: &mut Txn<'_>, lane: &str, context: &mut Context, message: &Message) {
    txn.put(&keys::nth(&keys::transcript(lane), context.messages), message);
    context.messages += 1;
    context.bytes += size(message);
}
