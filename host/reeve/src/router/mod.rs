//! Drives one lane: the cards that have queued form a batch, the model decides, and one commit records it.

mod briefing;
mod decisions;

use crate::{host::Host, keys, models::wait_for, records, scheduler::Next};
use anyhow::Result;
use reeve_core::{
    compaction::size,
    etiquette::Style,
    router::{Batch, Card, Context, Item},
    thread::Received,
    transcript::{Message, ToolSpec},
};
use reeve_models::{Error, Request};
use reeve_store::{Entry, Lease};
use std::sync::LazyLock;

const LARGEST_BATCH: usize = 24;

static TOOLS: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../prompts/router-tools.json"))
        .expect("every Router test reads this file")
});

pub async fn serve(host: &Host, queue: &str, lane: &str) -> Result<Next> {
    let mut txn = host.begin();
    let mut entries: Vec<Entry<Card>> = Vec::new();
    let mut items = Vec::new();
    for entry in host.db.peek::<Card>(queue, LARGEST_BATCH).await? {
        // A decision names its trigger, so a second card for the same one waits for the next batch.
        if entries.iter().all(|earlier| earlier.value.trigger != entry.value.trigger) {
            items.push(load_item(host, entry.value.clone()).await?);
            entries.push(entry);
        }
    }
    let Some(first) = items.first() else { return Ok(Next::Idle) };
    let lease = txn.claim(queue).await?;
    txn.commit_changes().await?;

    let model = &host.models.router;
    let stored: Context = host.db.get(&keys::context(lane)).await?.unwrap_or_default();
    if stored.bytes > model.context_bytes && stored.in_view.is_empty() {
        return forget(host, &lease, lane, stored).await;
    }
    let offers = host.devices.offers();
    let (taint, rules) = (stored.taint.clone(), &host.config.rules);
    let mut batch = Batch { lane: first.received.lane(), items, taint, offers: &offers, rules };
    let instructions = briefing::instructions(host, &batch);
    let history = records::transcript(&host.db, lane, 0..stored.messages).await?;
    let ask = async |messages: &[Message]| {
        model.complete(host, Request { instructions: &instructions, messages, tools: &TOOLS }).await
    };
    loop {
        let mut context = stored.clone();
        let news = briefing::news(host, &batch, &mut context).await?.map(|text| Message::User { text });
        let messages: Vec<Message> = history.iter().cloned().chain(news.clone()).collect();
        let error = match ask(&messages).await {
            Ok(completion) => {
                batch.taint = context.taint.clone();
                let turn = decisions::Turn { lane, lease: &lease, entries: &entries, batch, context };
                turn.commit(host, news, Ok(completion.turn)).await?;
                return Ok(Next::Again);
            }
            Err(error) => error,
        };
        // A provider that rejects the plainest request is set up wrongly, which is no card's fault.
        let is_broken = matches!(error, Error::Rejected(_))
            && ask(&[Message::User { text: "No cards.".into() }]).await.is_err();
        if let Some(wait) = wait_for(&error).or(is_broken.then_some(None)) {
            return Ok(Next::Retry(wait));
        } else if stored.messages > 0 {
            return forget(host, &lease, lane, stored).await;
        } else if batch.items.len() > 1 {
            batch.items.truncate(batch.items.len() / 2);
        } else {
            let turn = decisions::Turn { lane, lease: &lease, entries: &entries, batch, context: stored };
            turn.commit(host, None, Err(error.to_string())).await?;
            return Ok(Next::Again);
        }
    }
}

async fn load_item(host: &Host, card: Card) -> Result<Item> {
    let mut txn = host.begin();
    let received: Received = txn.require(&keys::trigger(&card.trigger)).await?;
    let thread = txn.require(&keys::thread(&received.thread)).await?;
    let style =
        host.plugins.channels.get(&received.trigger.source).map_or(Style::Chat, |channel| channel.style());
    Ok(Item { card, received, thread, style, decided: false })
}

/// Drops the context. The next one starts from the records: open tasks and the latest messages.
async fn forget(host: &Host, lease: &Lease, lane: &str, old: Context) -> Result<Next> {
    transact!(host, |txn| {
        txn.check(lease).await?;
        (0..old.messages).for_each(|index| txn.delete(&keys::nth(&keys::transcript(lane), index)));
        txn.put(&keys::context(lane), &Context { recent: old.recent.clone(), ..Context::default() });
    });
    Ok(Next::Again)
}

fn append(txn: &mut reeve_store::Txn<'_>, lane: &str, context: &mut Context, message: &Message) {
    txn.put(&keys::nth(&keys::transcript(lane), context.messages), message);
    context.messages += 1;
    context.bytes += size(message);
}
