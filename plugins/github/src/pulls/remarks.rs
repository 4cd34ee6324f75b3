//! The comments of a review: where each can go, and which of them Reeve has made before.
//!
//! A review's hidden marker records each comment by two fingerprints: one of its file and words, and one of
//! the code on its line. Neither changes when lines move.

use super::diff::Lines;
use crate::payload::fingerprint;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Deserialize)]
pub struct Remark {
    pub path: String,
    pub line: u64,
    pub text: String,
}

/// What becomes of one remark. As a word in a marker, it is `WORDS.CODE`, `WORDS` or `repeated`.
#[derive(Clone, PartialEq)]
pub enum Place {
    OnLine { words: String, code: String },
    InSummary { words: String },
    Repeated,
}

impl Place {
    pub fn parse(word: &str) -> Self {
        match word.split_once('.') {
            Some((words, code)) => Self::OnLine { words: words.into(), code: code.into() },
            None if word == "repeated" => Self::Repeated,
            None => Self::InSummary { words: word.into() },
        }
    }

    pub fn word(&self) -> String {
        match self {
            Self::OnLine { words, code } => format!("{words}.{code}"),
            Self::InSummary { words } => words.clone(),
            Self::Repeated => "repeated".into(),
        }
    }

    pub fn moved_to_summary(&self) -> Self {
        self.words().map_or(Self::Repeated, |words| Self::InSummary { words: words.into() })
    }

    fn words(&self) -> Option<&str> {
        match self {
            Self::OnLine { words, .. } | Self::InSummary { words } => Some(words),
            Self::Repeated => None,
        }
    }
}

/// One place for each remark. Each `earlier` comment rules out one remark with its words: that on the same
/// code, or else any, unless the code that it was about is still there for all to see.
pub fn place(remarks: &[Remark], diff: &BTreeMap<String, Lines>, mut earlier: Vec<Place>) -> Vec<Place> {
    let mut seen = BTreeSet::new();
    let first_place = |remark: &Remark| {
        let words = fingerprint(&format!("{}\n{}", remark.path, plain(&remark.text).to_lowercase()));
        match diff.get(&remark.path).and_then(|lines| lines.get(&remark.line)) {
            _ if !seen.insert((words.clone(), remark.line)) => Place::Repeated,
            Some(code) => Place::OnLine { words, code: fingerprint(&plain(code)) },
            None => Place::InSummary { words },
        }
    };
    let mut places: Vec<Place> = remarks.iter().map(first_place).collect();
    for is_exact in [true, false] {
        for (place, remark) in places.iter_mut().zip(remarks) {
            let still_stands = |old: &Place| {
                let Place::OnLine { code, .. } = old else { return false };
                let mut lines = diff.get(&remark.path).into_iter().flat_map(Lines::values);
                lines.any(|line| fingerprint(&plain(line)) == *code)
            };
            let is_same = |old: &Place| match is_exact {
                true => old == place,
                false => old.words() == place.words() && !still_stands(old),
            };
            if let Some(index) = earlier.iter().position(is_same) {
                earlier.swap_remove(index);
                *place = Place::Repeated;
            }
        }
    }
    places
}

fn plain(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
