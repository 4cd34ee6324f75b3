//! The day's messages, each with its time and its expected decision. `day.txt` has the words, and a seed
//! gives the times and the work.

use super::work::Work;
use fastrand::Rng;
use std::{collections::HashMap, time::Duration};

/// Over which scenes start. A day's quiet hours cost nothing, so they are left out.
const SPAN: Duration = Duration::from_secs(150 * 60);
/// A scene starts up to this many places late, so that scenes bunch.
const DRIFT: f64 = 2.5;
/// Follow-ups come within this share of their job's work, so that each finds its task open.
const FOLLOWED_FOR: f64 = 0.8;
/// What answers a report comes this many times the work's length after its request.
const ANSWERED_AFTER: f64 = 1.25;

pub struct Day {
    /// In order of time.
    pub messages: Vec<Message>,
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub at: Duration,
    pub author: &'static str,
    /// Its scene, and its name there.
    pub thread: (usize, &'static str),
    pub expected: Expected,
    pub text: &'static str,
}

/// What a good colleague would do about a message. Each name is a job's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    Nothing,
    Reply,
    Start(&'static str),
    Join(&'static str),
    Stop(&'static str),
}

/// One real request.
pub struct Job {
    pub name: &'static str,
    pub asked_at: Duration,
    pub request: &'static str,
    pub work: Work,
    pub report: &'static str,
}

impl Day {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut day = Self { messages: Vec::new(), jobs: Vec::new() };
        let lines: Vec<_> = include_str!("day.txt").lines().filter(|line| !line.starts_with('#')).collect();
        let scenes: Vec<_> = lines.split(|line| line.is_empty()).filter(|scene| !scene.is_empty()).collect();
        for (place, scene) in scenes.iter().enumerate() {
            let start = SPAN.mul_f64((place as f64 + DRIFT * rng.f64()) / scenes.len() as f64);
            day.add_scene(place, scene, start, &mut rng);
        }
        day.messages.sort_by_key(|message| message.at);
        day
    }

    fn add_scene(&mut self, place: usize, lines: &[&'static str], mut at: Duration, rng: &mut Rng) {
        // For each job at work, the longest pause that leaves room for all of its follow-ups.
        let mut longest_pauses = HashMap::new();
        for (index, line) in lines.iter().enumerate() {
            let (heading, text) = line.split_once(" | ").expect("each line of day.txt has a text");
            let (author, thread, expected) = match heading.split(' ').collect::<Vec<_>>()[..] {
                ["=", name] => {
                    let job = self.job(name);
                    at = at.max(job.asked_at + job.work.alone().mul_f64(ANSWERED_AFTER));
                    longest_pauses.remove(name);
                    continue;
                }
                [author, thread, expected] => (author, thread, Expected::parse(expected)),
                _ => panic!("day.txt has a malformed line: {line}"),
            };
            self.messages.push(Message { at, author, thread: (place, thread), expected, text });
            if let Expected::Start(name) = expected {
                let ending = format!("= {name} | ");
                let mut later = lines[index..].iter().enumerate();
                let end = later.find_map(|(distance, line)| Some((distance, line.strip_prefix(&ending)?)));
                let (distance, report) = end.expect("each job in day.txt ends in its scene");
                let work = Work::new(rng);
                longest_pauses.insert(name, work.alone().mul_f64(FOLLOWED_FOR / distance as f64));
                self.jobs.push(Job { name, asked_at: at, request: text, work, report });
            }
            at += match longest_pauses.values().min() {
                Some(longest) => longest.mul_f64(0.5 + rng.f64() / 2.0),
                // People often write at once.
                None if rng.u8(..4) == 0 => Duration::from_millis(rng.u64(500..3000)),
                None => Duration::from_secs(rng.u64(5..60)),
            };
        }
    }

    /// Keeps the first messages, and the jobs that they start.
    pub fn truncate(&mut self, messages: usize) {
        self.messages.truncate(messages);
        self.jobs.retain(|job| self.messages.iter().any(|kept| kept.expected == Expected::Start(job.name)));
    }

    /// Panics unless a label of this day's names it.
    pub fn job(&self, name: &str) -> &Job {
        self.jobs.iter().find(|job| job.name == name).expect("day.txt starts a job before it names it")
    }

    /// The label of a message as a model is shown it. Channels rewrite mentions.
    pub fn expected_of(&self, shown: &str) -> Option<Expected> {
        fn words(text: &str) -> impl Iterator<Item = &str> {
            text.split_whitespace().filter(|word| !word.starts_with('@'))
        }
        let found = self.messages.iter().find(|message| words(message.text).eq(words(shown)));
        found.map(|message| message.expected)
    }
}

impl Message {
    pub fn is_from_ci(&self) -> bool {
        self.author == "ci"
    }

    pub fn is_direct(&self) -> bool {
        self.thread.1 == "dm"
    }
}

impl Expected {
    fn parse(label: &'static str) -> Self {
        match label.split_once(':') {
            None if label == "nothing" => Self::Nothing,
            None if label == "reply" => Self::Reply,
            Some(("start", job)) => Self::Start(job),
            Some(("join", job)) => Self::Join(job),
            Some(("stop", job)) => Self::Stop(job),
            _ => panic!("day.txt has an unknown label: {label}"),
        }
    }
}
