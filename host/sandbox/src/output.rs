//! Keeps the start and the end of a command's output.

use std::collections::VecDeque;

#[derive(Debug)]
pub(crate) struct Output {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: u64,
}

impl Output {
    pub fn new(limit: usize) -> Self {
        Self { half: limit / 2, head: Vec::new(), tail: VecDeque::new(), left_out: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.left_out += excess as u64;
    }

    pub fn text(&self) -> String {
        let mut bytes = self.head.clone();
        bytes.extend(&self.tail);
        if self.left_out == 0 {
            return String::from_utf8_lossy(&bytes).into_owned();
        }
        let (head, tail) = bytes.split_at(self.head.len());
        let broken_end = head.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let (head, tail) = (&head[..head.len() - broken_end], from_whole_character(tail));
        let left_out = self.left_out + (bytes.len() - head.len() - tail.len()) as u64;
        let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
        format!("{head}\n[{left_out} bytes left out]\n{tail}")
    }

    pub fn latest(&self, limit: usize) -> String {
        let head = if self.left_out == 0 { &self.head[..] } else { &[] };
        let mut bytes: Vec<u8> = head.iter().chain(&self.tail).rev().take(limit).copied().collect();
        bytes.reverse();
        String::from_utf8_lossy(from_whole_character(&bytes)).into_owned()
    }
}

fn from_whole_character(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.iter().take(3).take_while(|byte| *byte & 0xc0 == 0x80).count()..]
}
