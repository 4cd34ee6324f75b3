//! Where a trigger goes. No model is asked.

use crate::{
    control::{self, Order},
    event::Verdict,
    router::Ask,
    story::Fate,
    task::Task,
    text::gist,
    thread::{Received, Thread},
};
use reeve_protocol::Role;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many messages in a row other bots may put to Reeve in one thread.
pub const BOT_RUN_LIMIT: u32 = 5;

/// What a source does with the messages that nobody addressed to Reeve.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Off,
    #[default]
    Observe,
    Auto,
}

#[derive(Debug, PartialEq)]
pub enum Route {
    Nowhere(Fate),
    Control(Order),
    Tasks(Vec<String>),
    Router(Ask),
}

pub struct Arrival<'a> {
    pub received: &'a Received,
    /// The first verdict that was not `pass`, with its filter's name.
    pub verdict: Option<(&'a str, &'a Verdict)>,
    pub subscribers: &'a [Task],
    /// `Off` also when the team has no rule to judge by.
    pub mode: Mode,
}

pub fn admit(arrival: &Arrival<'_>, thread: &mut Thread) -> Route {
    let dropped =
        |by: &str, reason: &str| Route::Nowhere(Fate::Dropped { by: by.into(), reason: reason.into() });
    let trigger = &arrival.received.trigger;
    if trigger.event.author.own {
        return dropped("the host", "Reeve wrote it");
    }
    if let Some(why) = trigger.event.data["unanswerable"].as_str() {
        return dropped("the channel", &gist(why, 300));
    }
    if let Some((filter, Verdict::Drop(reason))) = arrival.verdict {
        return dropped(&format!("the filter {filter}"), reason);
    }
    let route = route(arrival);
    if matches!(route, Route::Nowhere(_)) && !trigger.event.author.human {
        return route;
    }
    if trigger.event.author.human {
        thread.bot_run = 0;
    } else if trigger.role != Role::Service {
        if thread.bot_run >= BOT_RUN_LIMIT {
            return dropped("the host", "bots have written here too often since a person last did");
        }
        thread.bot_run += 1;
    }
    route
}

fn route(Arrival { received, verdict, subscribers, mode }: &Arrival<'_>) -> Route {
    let event = &received.trigger.event;
    let followed = subscribers.iter().any(|task| task.state.is_open());
    if received.is_from_member()
        && let Some(order) = control::order_in(received)
        && (event.addressed || followed || order.target.is_some())
    {
        return Route::Control(order);
    }
    let open = subscribers.iter().filter(|task| task.state.is_open() && task.cares_about(received));
    let failed = subscribers.iter().filter(|task| task.learns_of_closing(received));
    let mut tasks: Vec<String> = open.chain(failed).map(|task| task.id.clone()).collect();
    if !followed {
        tasks.extend(
            subscribers.last().filter(|task| task.is_reopened_by(received)).map(|task| task.id.clone()),
        );
    }
    if !tasks.is_empty() {
        return Route::Tasks(tasks);
    }
    if matches!(verdict, Some((_, Verdict::Accept(_)))) {
        return Route::Router(Ask::Request);
    }
    without_tasks(received, *mode)
}

/// The route of a trigger that no task follows, or that its tasks gave back.
pub fn without_tasks(received: &Received, mode: Mode) -> Route {
    let event = &received.trigger.event;
    let left = |reason: &str| Route::Nowhere(Fate::Unaddressed { reason: reason.into() });
    let could_ask = match event.kind.as_str() {
        "ci" => received.flag("failed"),
        "merged" | "closed" => false,
        _ => event.author.human || received.trigger.role == Role::Service,
    };
    if event.addressed {
        Route::Router(Ask::Request)
    } else if !could_ask {
        left("it is not addressed to Reeve, and asks nothing of anybody")
    } else if mode == Mode::Off {
        left("it is not addressed to Reeve, and no initiative rule covers its channel")
    } else {
        Route::Router(Ask::Overheard { observe: mode == Mode::Observe })
    }
}
