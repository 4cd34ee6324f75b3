//! Each template does the same in every language.

use super::kit::{Plugin, kept};
use reeve_core::{
    event::{Author, Event, Trigger, Verdict},
    transcript::Call,
    worker::{Reported, WorkerCommand, WorkerEvent},
};
use reeve_protocol::{Audience, Role};
use reeve_runtime::{LoadError, Runtime, Worker};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const CHECKS: usize = 5000;
const STEPS: usize = 600;

struct Dice(u64);

impl Dice {
    fn below(&mut self, choices: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % choices
    }

    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn text(&mut self, most_pieces: usize) -> String {
        let pieces =
            ["lunch", "lun", "ch", "Lunch", "coffee", " ", "\n", "\0", "é", "汉", "😀", "\"\\", "\u{feff}"];
        (0..self.below(most_pieces + 1)).map(|_| self.one_of(&pieces)).collect()
    }

    fn trigger(&mut self) -> Trigger {
        let name = self.one_of(&["", "updater", "Zoë", "机器人", "😀"]).into();
        let filler = self.one_of(&[0, 0, 0, 0, 0, 0, 10, 10, 500, 10_000]);
        let private = Audience::Private(self.text(3));
        let event = Event {
            key: self.text(3),
            kind: self.one_of(&["message", "edit", "ci"]).into(),
            thread: self.text(3),
            group: self.text(3),
            audience: self.one_of(&[Audience::Public, Audience::Team, private]),
            author: Author { id: self.text(3), name, human: self.below(5) > 0, own: self.below(2) > 0 },
            text: "x汉".repeat(filler) + &self.text(6),
            time: "2030-01-02T03:04:05Z".into(),
            addressed: self.below(2) > 0,
            reply_to: self.one_of(&[Value::Null, json!("lunch"), json!({ "number": 7 })]),
            data: json!({ "title": self.text(6) }),
        };
        let role = self.one_of(&[Role::Outsider, Role::Service, Role::Member, Role::Owner]);
        let person = (self.below(2) > 0).then(|| self.text(2));
        Trigger { id: "trg_1".into(), source: self.text(2), role, person, event }
    }
}

fn runtime() -> Runtime {
    Runtime::new(&kept("cache/reeve")).unwrap()
}

fn wanted(Trigger { role, event, .. }: &Trigger, words: &[&str]) -> Verdict {
    match words.iter().find(|word| event.text.contains(*word)) {
        _ if !event.author.human => Verdict::Drop(format!("{} is a bot", event.author.name)),
        _ if *role == Role::Owner => Verdict::Accept("an owner wrote it".into()),
        Some(word) => Verdict::Drop(format!("it is about {word}")),
        None => Verdict::Pass("it may be work".into()),
    }
}

async fn filter_conforms(language: &str) {
    let (component, runtime) = (Plugin::from_template("filter", language).component(), runtime());
    let mut rounds = vec![(json!({}), ["lunch", "coffee"], CHECKS)];
    // C has no JSON parser, so its template takes no settings.
    if language != "c" {
        rounds.push((json!({ "words": ["😀", "é"] }), ["😀", "é"], CHECKS / 10));
    }
    for (settings, words, checks) in rounds {
        let filter = runtime.load_filter(language, &component, settings).await.unwrap();
        let (mut dice, mut seen) = (Dice(1), BTreeSet::new());
        for number in 0..checks {
            let trigger = dice.trigger();
            let verdict = filter.check(&trigger).await;
            assert_eq!(verdict, Ok(wanted(&trigger, &words)), "call {number}");
            seen.insert(format!("{verdict:?}"));
        }
        assert_eq!(seen.len(), 9, "{seen:?}");
    }
}

#[tokio::test]
#[ignore = "needs a rustc for WebAssembly"]
async fn the_filter_in_rust() {
    filter_conforms("rust").await;
}

#[tokio::test]
#[ignore = "needs componentize-py"]
async fn the_filter_in_python() {
    filter_conforms("python").await;
}

#[tokio::test]
#[ignore = "needs jco"]
async fn the_filter_in_typescript() {
    filter_conforms("typescript").await;
}

#[tokio::test]
#[ignore = "needs clang"]
async fn the_filter_in_c() {
    filter_conforms("c").await;
}

#[tokio::test]
#[ignore = "needs componentize-py"]
async fn python_settings_must_fit_their_fields_types() {
    let (component, runtime) = (Plugin::from_template("filter", "python").component(), runtime());
    for (settings, place, words) in [
        (json!({ "words": ["a", 1] }), "words.1", "expected a string"),
        (json!({ "words": "a" }), "words", "expected a list"),
        (json!({ "word": [] }), "word", "unknown field `word`, expected one of `words`"),
    ] {
        let refusal = runtime.load_filter("quiet", &component, settings).await.unwrap_err();
        let path = place.split('.').map(Into::into).collect();
        assert_eq!(refusal, LoadError::Settings { path, message: words.into() });
    }
}

#[test]
#[ignore = "needs the SDKs' toolchains"]
fn slowly_every_channel_template_passes_the_same_cases() {
    for language in ["rust", "python", "typescript"] {
        Plugin::from_template("channel", language);
    }
}

#[test]
#[ignore = "needs the SDKs' toolchains"]
fn slowly_every_tool_template_passes_the_same_cases() {
    for language in ["rust", "python", "typescript"] {
        Plugin::from_template("tool", language);
    }
}

fn some_call(dice: &mut Dice, id: String) -> Call {
    let report = |state, summary| ("report", json!({ "state": state, "summary": summary }).to_string());
    let mut choices = ["progress", "question", "done", "failed", "dropped", "over"]
        .map(|state| report(state, "汉"))
        .to_vec();
    choices.push(report("done", " "));
    let others =
        [("run", "{}"), ("run", "{}"), ("run", r#"{"a": 1}"#), ("run", " "), ("run", "[]"), ("run", "{")];
    choices.extend(
        others.into_iter().chain([("plan", "{}"), ("bash", "{}")]).map(|(name, text)| (name, text.into())),
    );
    let (name, arguments) = dice.one_of(&choices);
    Call { id, name: name.into(), arguments }
}

/// Without the words of each language's JSON parser.
async fn step(worker: &Worker, state: &[u8], events: &[WorkerEvent]) -> (Vec<u8>, Vec<WorkerCommand>) {
    let (state, mut commands) = worker.step(state, events).await.unwrap();
    for command in &mut commands {
        if let WorkerCommand::Answer { text, .. } = command {
            if text.starts_with("Not run: the arguments are not a JSON object") {
                *text = "not an object".into();
            } else if text.starts_with("Not reported") && text.contains("dropped") {
                *text = "no such state".into();
            }
        }
    }
    (state, commands)
}

#[tokio::test]
#[ignore = "needs the SDKs' toolchains"]
async fn slowly_the_standard_loops_agree_at_every_step_and_read_each_others_state() {
    let (runtime, mut workers) = (runtime(), Vec::new());
    for language in ["rust", "python", "typescript"] {
        let component = Plugin::from_template("worker", language).component();
        workers.push(runtime.load_worker(language, &component, json!({})).await.unwrap());
    }
    let (mut dice, mut state, mut running, mut thinking) = (Dice(2), Vec::new(), Vec::<String>::new(), false);
    let mut events = vec![WorkerEvent::Start { request: "Fix it.".into(), tools: vec!["run".into()] }];
    let mut said = String::new();
    for number in 0..STEPS {
        let mut results = Vec::new();
        for worker in &workers {
            results.push(step(worker, &state, &events).await);
        }
        let shown = |(state, commands): &(Vec<u8>, _)| {
            json!([serde_json::from_slice::<Value>(state).unwrap(), commands])
        };
        for (worker, result) in workers.iter().zip(&results) {
            assert_eq!(shown(result), shown(&results[0]), "{worker:?} at step {number}, after {events:?}");
        }
        let (next, commands) = dice.one_of(&results);
        said += &format!("{commands:?}");
        for command in commands {
            match command {
                WorkerCommand::Think { .. } => thinking = true,
                WorkerCommand::Call { call, .. } => running.push(call),
                WorkerCommand::Report { state: Reported::Progress | Reported::Question, .. } => {}
                WorkerCommand::Report { .. } => running.clear(),
                _ => {}
            }
        }
        (state, events) = (next, Vec::new());
        if thinking && dice.below(6) > 0 {
            let calls =
                (0..dice.one_of(&[0, 0, 1, 2, 3])).map(|at| some_call(&mut dice, format!("{number}.{at}")));
            let (calls, text) = (calls.collect(), dice.one_of(&["", " Hm. ", &"😀".repeat(4001)]).into());
            events.push(WorkerEvent::Turn { text, calls, cut: dice.below(9) == 0 });
            thinking = false;
        }
        if !running.is_empty() {
            let (at, failed) = (dice.below(running.len()), dice.below(3) == 0);
            events.push(match dice.below(3) {
                0 => WorkerEvent::Result { call: running.remove(at), text: dice.text(3), failed },
                _ => WorkerEvent::Started { call: running[at].clone() },
            });
        }
        if dice.below(8) == 0 || events.is_empty() && !thinking {
            events.insert(dice.below(events.len() + 1), WorkerEvent::Message { text: dice.text(3) });
        }
    }
    for words in [
        "Started as job",
        "has ended.",
        "has failed.",
        "Nobody has seen",
        "was cut off",
        "smaller pieces",
        "have not seen",
        "before seeing",
        "is empty",
        "no tool `bash`",
        "last words",
        "state: Question",
        "state: Done",
        "the task has ended",
        "not an object",
        "no such state",
    ] {
        assert!(said.contains(words), "no step said `{words}`");
    }
    for worker in &workers {
        for (state, words) in [(r#"{"version": 2}"#, "has version 2"), ("{", "is unreadable")] {
            let refusal = worker.migrate("9.0.0", state.as_bytes()).await.unwrap_err().to_string();
            assert!(refusal.contains(words), "{worker:?}: {refusal}");
        }
    }
}
