//! Keeps the start and the end of a command's output.

use std::collections::VecDeque;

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

    pub fn into_text(mut self) -> String {
        if self.left_out == 0 {
            self.head.extend(self.tail);
            return String::from_utf8_lossy(&self.head).into_owned();
        }
        let tail = self.tail.make_contiguous();
        let broken_end = self.head.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let broken_start = tail.iter().take(3).take_while(|byte| *byte & 0xc0 == 0x80).count();
        format!(
            "{}\n[{} bytes left out]\n{}",
            String::from_utf8_lossy(&self.head[..self.head.len() - broken_end]),
            self.left_out + (broken_end + broken_start) as u64,
            String::from_utf8_lossy(&tail[broken_start..]),
        )
    }
}
