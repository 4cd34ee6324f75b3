//! Sends signed webhooks as fast as a server answers. It shares the cores with the server, so the requests
//! are made beforehand, and the client does no more than write them.

use crate::rig::WEBHOOK_SECRET;
use reeve_standins::github::signature;
use serde_json::Value;
use std::time::{Duration, Instant};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

const CONNECTIONS: usize = 64;

pub fn request(event: &str, payload: &Value) -> Vec<u8> {
    let body = payload.to_string();
    let (signature, length) = (signature(WEBHOOK_SECRET, body.as_bytes()), body.len());
    let head = format!(
        "POST /hooks/github HTTP/1.1\r\nhost: localhost\r\nuser-agent: GitHub-Hookshot/0\r\n\
         content-type: application/json\r\nx-github-event: {event}\r\nx-hub-signature-256: {signature}\r\n\
         content-length: {length}\r\n\r\n"
    );
    (head + &body).into()
}

/// How long it took, and the answers. Each must have the status 200.
pub async fn send_all(url: &str, requests: &[Vec<u8>]) -> (Duration, Vec<String>) {
    let (address, began) = (url.trim_start_matches("http://"), Instant::now());
    let connections = (0..CONNECTIONS).map(async |first| {
        let mut server = BufReader::new(TcpStream::connect(address).await.unwrap());
        server.get_ref().set_nodelay(true).unwrap();
        let mut answers = Vec::new();
        for request in requests.iter().skip(first).step_by(CONNECTIONS) {
            server.write_all(request).await.unwrap();
            let mut head = String::new();
            while server.read_line(&mut head).await.unwrap() > "\r\n".len() {}
            let length = head.split_once("content-length: ").unwrap().1.lines().next().unwrap();
            let mut answer = vec![0; length.parse().unwrap()];
            server.read_exact(&mut answer).await.unwrap();
            let answer = String::from_utf8(answer).unwrap();
            assert!(head.starts_with("HTTP/1.1 200"), "{head}{answer}");
            answers.push(answer);
        }
        answers
    });
    let answers = futures_util::future::join_all(connections).await;
    (began.elapsed(), answers.concat())
}
