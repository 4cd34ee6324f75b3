use reeve_sdk::filter::{Filter, Verdict};
use reeve_sdk::{Role, Trigger};

#[derive(serde::Deserialize)]
struct Quiet {
    #[serde(default = "small_talk")]
    words: Vec<String>,
}

fn small_talk() -> Vec<String> {
    vec!["lunch".into(), "coffee".into()]
}

impl Filter for Quiet {
    fn check(&self, Trigger { role, event, .. }: &Trigger) -> Verdict {
        if !event.author.human {
            return Verdict::Drop(format!("{} is a bot", event.author.name));
        }
        if *role == Role::Owner {
            return Verdict::Accept("an owner wrote it".into());
        }
        match self.words.iter().find(|word| event.text.contains(*word)) {
            Some(word) => Verdict::Drop(format!("it is about {word}")),
            None => Verdict::Pass("it may be work".into()),
        }
    }
}

reeve_sdk::export_filter!(Quiet);
