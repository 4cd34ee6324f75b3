//! The SDK's loop, through the built-in worker. The model's turns are scripted.

use crate::support::{builtin, runtime, setting_problem};
use reeve_core::{
    transcript::Call,
    worker::{Reported, WorkerCommand as Command, WorkerEvent as Event},
};
use reeve_runtime::Worker;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

async fn standard() -> &'static Worker {
    static WORKER: OnceCell<Worker> = OnceCell::const_new();
    let load = async || runtime().load_worker("worker", builtin("worker").await, json!({})).await.unwrap();
    WORKER.get_or_init(load).await
}

/// A host that is as strict about the transcript as a provider is.
struct Task {
    worker: Worker,
    state: Vec<u8>,
    thinking: bool,
    unanswered: Vec<String>,
    commands: Vec<Command>,
}

impl Task {
    async fn start() -> Self {
        Self::start_on(standard().await).await
    }

    async fn start_on(worker: &Worker) -> Self {
        let (state, thinking, unanswered, commands) = Default::default();
        let mut task = Self { worker: worker.clone(), state, thinking, unanswered, commands };
        let start = Event::Start { request: "Fix it.".into(), tools: vec!["run".into(), "publish".into()] };
        assert_eq!(task.step([start]).await, "tell, think");
        task
    }

    /// The commands, in short.
    async fn step(&mut self, events: impl Into<Vec<Event>>) -> String {
        let events = events.into();
        for event in &events {
            if let Event::Turn { calls, .. } = event {
                assert!(std::mem::take(&mut self.thinking), "nobody asked for this turn");
                self.unanswered = calls.iter().rev().map(|call| call.id.clone()).collect();
            }
        }
        (self.state, self.commands) = self.worker.step(&self.state, &events).await.unwrap();
        self.commands.clone().iter().map(|command| self.obey(command)).collect::<Vec<_>>().join(", ")
    }

    fn obey(&mut self, command: &Command) -> String {
        assert!(!self.thinking, "{command:?} while the model thinks");
        let between_turns = self.unanswered.is_empty();
        match command {
            Command::Tell { .. } if between_turns => "tell".into(),
            Command::Think { .. } if between_turns => {
                self.thinking = true;
                "think".into()
            }
            Command::Answer { call, failed, .. } if self.unanswered.pop().as_ref() == Some(call) => {
                format!("{} {call}", if *failed { "refuse" } else { "answer" })
            }
            Command::Call { call, .. } if self.unanswered.last() == Some(call) => format!("call {call}"),
            Command::Report { state, .. }
                if between_turns || matches!(state, Reported::Progress | Reported::Question) =>
            {
                format!("{state:?}")
            }
            _ => panic!("{command:?} while {:?} lack answers", self.unanswered),
        }
    }

    #[track_caller]
    fn said(&self, index: usize, words: &str) {
        match &self.commands[index] {
            Command::Tell { text } | Command::Answer { text, .. } | Command::Report { summary: text, .. }
                if text.contains(words) => {}
            other => panic!("no `{words}` in {other:?}"),
        }
    }
}

fn call(id: &str, name: &str, arguments: &str) -> Call {
    Call { id: id.into(), name: name.into(), arguments: arguments.into() }
}

fn run(id: &str) -> Call {
    call(id, "run", r#"{"command": "make"}"#)
}

fn report(id: &str, state: &str) -> Call {
    call(id, "report", &json!({ "state": state, "summary": "A summary." }).to_string())
}

fn turn(calls: impl Into<Vec<Call>>) -> Event {
    Event::Turn { text: String::new(), calls: calls.into(), cut: false }
}

fn prose(text: &str) -> Event {
    Event::Turn { text: text.into(), calls: Vec::new(), cut: false }
}

fn result(call: &str, failed: bool) -> Event {
    Event::Result { call: call.into(), text: format!("output of {call}"), failed }
}

fn started(call: &str) -> Event {
    Event::Started { call: call.into() }
}

fn message(text: &str) -> Event {
    Event::Message { text: text.into() }
}

#[tokio::test]
async fn the_prompt_is_the_file_unless_a_setting_replaces_it() {
    let task = Task::start().await;
    task.said(0, "Fix it.");
    let Command::Think { instructions, tools } = &task.commands[1] else { panic!() };
    assert_eq!(instructions, include_str!("../../../../plugins/worker/prompt.md"));
    assert_eq!(tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>(), ["report"]);

    let load = async |text| {
        runtime().load_worker("w", builtin("worker").await, json!({ "instructions": text })).await
    };
    let task = Task::start_on(&load("Be brief.").await.unwrap()).await;
    assert!(matches!(&task.commands[1], Command::Think { instructions, .. } if instructions == "Be brief."));
    assert_eq!(setting_problem(load(" ").await.unwrap_err()).0, "instructions");
}

#[tokio::test]
async fn a_turns_calls_run_in_order() {
    let mut task = Task::start().await;
    assert_eq!(task.step([turn([run("a"), report("b", "progress"), run("c")])]).await, "call a");
    assert_eq!(task.step([result("a", true)]).await, "refuse a, answer b, Progress, call c");
    assert_eq!(task.step([result("c", false)]).await, "answer c, think");
    task.said(0, "output of c");
    assert_eq!(task.step([turn([report("d", "done")])]).await, "answer d, Done");
    task.said(1, "A summary.");
}

#[tokio::test]
async fn a_started_call_is_answered_at_once_and_its_result_is_told_later() {
    let mut task = Task::start().await;
    task.step([turn([run("a"), run("b")])]).await;
    assert_eq!(task.step([started("a")]).await, "answer a, call b");
    task.said(0, "job a");
    assert_eq!(task.step([result("a", true)]).await, "");
    assert_eq!(task.step([started("b")]).await, "answer b, tell, think");
    task.said(1, "Job a (`run`) has failed");
    assert_eq!(task.step([prose("I will wait.")]).await, "");
    assert_eq!(task.step([result("b", false)]).await, "tell, think");
    task.said(0, "output of b");
}

#[tokio::test]
async fn repeated_and_unknown_results_change_nothing() {
    let mut task = Task::start().await;
    task.step([turn([run("a"), run("b")])]).await;
    assert_eq!(task.step([result("x", false), started("x")]).await, "");
    assert_eq!(task.step([result("a", false), started("a"), result("a", false)]).await, "answer a, call b");
    assert_eq!(task.step([started("b"), started("b"), result("b", false)]).await, "answer b, tell, think");
}

#[tokio::test]
async fn messages_are_held_until_the_next_think() {
    let mut task = Task::start().await;
    assert_eq!(task.step([message("first")]).await, "");
    assert_eq!(task.step([turn([run("a")])]).await, "call a");
    assert_eq!(task.step([message("second")]).await, "");
    assert_eq!(task.step([result("a", false), message("third")]).await, "answer a, tell, tell, tell, think");
    for (index, text) in (1..).zip(["first", "second", "third"]) {
        task.said(index, text);
    }
    assert_eq!(task.step([message("fourth"), prose("Hm.")]).await, "tell, think");
    task.said(0, "fourth");
}

#[tokio::test]
async fn a_report_made_without_seeing_a_message_does_not_count() {
    let mut task = Task::start().await;
    for state in ["done", "failed", "dropped", "question"] {
        assert_eq!(
            task.step([turn([report("a", state)]), message("Also this.")]).await,
            "refuse a, tell, think"
        );
    }
    assert_eq!(task.step([turn([report("b", "dropped")])]).await, "answer b, Dropped");
}

#[tokio::test]
async fn done_cannot_be_claimed_ahead_of_a_result_that_belies_it() {
    for (event, expected) in [
        (result("a", false), "answer a, answer b, Done"),
        (result("a", true), "refuse a, refuse b, think"),
        (started("a"), "answer a, refuse b, think"),
    ] {
        let mut task = Task::start().await;
        task.step([turn([run("a"), report("b", "done")])]).await;
        assert_eq!(task.step([event]).await, expected);
    }
}

#[tokio::test]
async fn a_question_waits_for_a_message() {
    let mut task = Task::start().await;
    assert_eq!(task.step([turn([report("a", "question")])]).await, "answer a, Question");
    assert_eq!(task.step([message("Yes.")]).await, "tell, think");
    assert_eq!(task.step([prose("Good.")]).await, "tell, think");
    task.said(0, "only the `report` tool speaks");
}

#[tokio::test]
async fn a_jobs_end_leaves_a_question_open() {
    let mut task = Task::start().await;
    task.step([turn([report("a", "question"), run("b")])]).await;
    assert_eq!(task.step([started("b")]).await, "answer b");
    assert_eq!(task.step([result("b", false)]).await, "tell, think");
    assert_eq!(task.step([prose("Still waiting.")]).await, "");
    assert_eq!(task.step([message("Yes.")]).await, "tell, think");
}

#[tokio::test]
async fn prose_gets_two_reminders_and_then_fails_with_its_last_words() {
    for ascii in ["", "a", "aa"] {
        let mut task = Task::start().await;
        task.step([prose("One.")]).await;
        assert_eq!(task.step([turn([report("a", "progress")])]).await, "answer a, Progress, think");
        assert_eq!(task.step([prose("Two.")]).await, "tell, think");
        assert_eq!(task.step([prose(&format!("{ascii}{}", "汉".repeat(5000)))]).await, "tell, think");
        assert_eq!(task.step([prose("")]).await, "Failed");
        task.said(0, &format!("\n{ascii}汉汉汉"));
    }
}

#[tokio::test]
async fn faulty_calls_are_explained_to_the_model() {
    let mut task = Task::start().await;
    for (faulty, words) in [
        (call("a", "run", r#"{"command": "#), "not a JSON object"),
        (call("a", "run", "[]"), "not a JSON object"),
        (call("a", "bash", "{}"), "no tool `bash`. There are: run, publish, report."),
        (report("a", "finished"), "expected one of `progress`"),
        (call("a", "report", r#"{"state": "done"}"#), "missing field `summary`"),
        (call("a", "report", r#"{"state": "done", "summary": " "}"#), "empty"),
    ] {
        assert_eq!(task.step([turn([faulty])]).await, "refuse a, think");
        task.said(0, words);
    }
    task.step([turn([call("b", "publish", "")])]).await;
    assert_eq!(
        task.commands,
        [Command::Call { call: "b".into(), name: "publish".into(), arguments: "{}".into() }]
    );
}

#[tokio::test]
async fn a_cut_turn_loses_its_last_call_and_is_no_wait() {
    let cut = |calls| Event::Turn { text: String::new(), calls, cut: true };
    let mut task = Task::start().await;
    assert_eq!(task.step([cut(vec![run("a"), run("b")])]).await, "call a");
    assert_eq!(task.step([started("a")]).await, "answer a, refuse b, think");
    task.said(1, "output tokens");
    for _ in 0..2 {
        assert_eq!(task.step([cut(vec![])]).await, "tell, think");
        task.said(0, "output tokens");
    }
    assert_eq!(task.step([cut(vec![])]).await, "Failed");
}

#[tokio::test]
async fn an_ended_task_forgets_its_jobs_and_a_message_reopens_it() {
    let mut task = Task::start().await;
    task.step([turn([run("a")])]).await;
    task.step([started("a")]).await;
    assert_eq!(task.step([turn([report("b", "done"), run("c")])]).await, "answer b, refuse c, Done");
    assert_eq!(task.step([message("CI is red.")]).await, "tell, think");
    assert_eq!(task.step([prose("No job is left to wait for.")]).await, "tell, think");
    assert_eq!(task.step([turn([run("d")])]).await, "call d");
}

#[tokio::test]
async fn any_order_of_events_keeps_the_transcript_whole_and_loses_no_message() {
    let mut seed = 1_u64;
    let mut pick = |choices: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % choices
    };
    let (mut task, mut running, mut untold) = (Task::start().await, Vec::<String>::new(), 0);
    for number in 0..600 {
        let mut events = Vec::new();
        if task.thinking && pick(4) > 0 {
            let calls = (0..pick(4)).map(|index| match (format!("{number}.{index}"), pick(8)) {
                (id, kind @ 0..4) => report(&id, ["progress", "question", "done", "nonsense"][kind]),
                (id, _) => run(&id),
            });
            events.push(Event::Turn { text: String::new(), calls: calls.collect(), cut: pick(9) == 0 });
        }
        if !running.is_empty() {
            let index = pick(running.len());
            events.push(if pick(2) == 0 {
                started(&running[index])
            } else {
                result(&running.remove(index), pick(3) == 0)
            });
        }
        if pick(4) == 0 {
            events.insert(pick(events.len() + 1), message("news"));
            untold += 1;
        }
        task.step(events).await;
        for command in &task.commands {
            match command {
                Command::Call { call, .. } => running.push(call.clone()),
                Command::Tell { text } if text == "news" => untold -= 1,
                Command::Report { state: Reported::Done | Reported::Failed, .. } => running.clear(),
                _ => {}
            }
        }
        let call_open = task.unanswered.last().is_some_and(|call| running.contains(call));
        assert!(call_open || task.unanswered.is_empty(), "stuck at step {number}");
        assert!(untold == 0 || call_open || task.thinking, "a message is left over at step {number}");
    }
}

#[tokio::test]
async fn state_migrates_and_a_newer_one_is_refused() {
    let mut task = Task::start().await;
    task.step([turn([run("a")])]).await;
    task.state = task.worker.migrate("0.0.9", &task.state).await.unwrap();
    assert_eq!(task.step([result("a", false)]).await, "answer a, think");

    let mut newer: Value = serde_json::from_slice(&task.state).unwrap();
    newer["version"] = json!(2);
    for (state, words) in [(newer.to_string(), "version 2"), ("{".into(), "unreadable")] {
        assert!(task.worker.step(state.as_bytes(), &[]).await.unwrap_err().to_string().contains(words));
        assert!(
            task.worker.migrate("9.0.0", state.as_bytes()).await.unwrap_err().to_string().contains(words)
        );
    }
}

#[tokio::test]
async fn hooks_add_tools_hold_back_calls_and_keep_notes() {
    let worker =
        runtime().load_worker("hooks", include_bytes!("../fixtures/test-hooks.wasm"), json!({})).await;
    let mut task = Task::start_on(&worker.unwrap()).await;
    assert!(matches!(&task.commands[1], Command::Think { tools, .. } if tools[1].name == "ping"));
    assert_eq!(
        task.step([turn([call("a", "ping", "{}"), report("b", "done")])]).await,
        "answer a, refuse b, think"
    );
    task.said(0, "pong");
    task.said(1, "Run first.");
    task.step([turn([run("c"), run("d")])]).await;
    task.step([started("c")]).await;
    assert_eq!(task.step([result("c", false), result("d", false)]).await, "answer d, tell, think");
    task.said(0, "output of d (noted)");
    task.said(1, "output of c (noted)");
    assert_eq!(task.step([turn([report("e", "done")])]).await, "answer e, Done");
}
