//! A device whose only way out is a company's proxy.

use super::*;
use crate::scripts::run;
use std::sync::{Arc, Mutex};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

/// Answers every request itself, inside a tunnel too, and keeps their heads.
async fn proxy() -> (String, Arc<Mutex<String>>) {
    let (listener, heads) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(String::new())));
    let (url, kept) = (format!("http://user:pass%21@{}", listener.local_addr().unwrap()), heads.clone());
    tokio::spawn(async move {
        loop {
            let mut client = BufReader::new(listener.accept().await.unwrap().0);
            for answer in ["HTTP/1.1 200 OK\r\n\r\n", ""] {
                let mut head = String::new();
                while client.read_line(&mut head).await.unwrap() > 2 {}
                *kept.lock().unwrap() += &head.to_lowercase();
                if !head.starts_with("CONNECT") {
                    break;
                }
                client.write_all(answer.as_bytes()).await.unwrap();
            }
            client
                .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 8\r\n\r\nby proxy")
                .await
                .unwrap();
        }
    });
    (url, heads)
}

#[tokio::test]
#[ignore = "needs curl"]
async fn the_broker_sends_allowed_requests_and_tunnels_through_the_proxy_and_no_others() {
    let (url, heads) = proxy().await;
    let policy = format!(
        "{POLICY}\n[[rules]]\neffect = 'allow'\nroles = ['member']\nactions = ['http']\norigins = ['http://registry.invalid']"
    );
    let env = vec![("REEVE_BROKER_PROXY".into(), url)];
    let world = World::obedient(Setup { env, ..with_policy(policy) }).await;
    let fetch = |url: &str| ("http", json!({ "method": "GET", "url": url }));
    let steps = [
        fetch("http://registry.invalid/plain"),
        run("curl --silent --proxytunnel http://registry.invalid/tunnelled"),
        fetch("http://other.invalid/"),
    ];
    let results = world.results_of(&world.assign(1, &steps).await).await;
    assert_eq!((results.matches("by proxy").count(), results.matches("Denied").count()), (2, 1), "{results}");
    let heads = heads.lock().unwrap().clone();
    for line in ["get http://registry.invalid/plain ", "connect registry.invalid:80 ", "get /tunnelled "] {
        has(&heads, line);
    }
    assert_eq!(heads.matches(&"proxy-authorization: Basic dXNlcjpwYXNzIQ==".to_lowercase()).count(), 2);
    assert!(!heads.contains("other.invalid"));
}
