//! For the runtime's tests: a channel that does with its service what its input says.

use reeve_sdk::{
    Item, Problem,
    channel::{Channel, Delay, Failure, Input, Message, Output, Request, action, send},
};
use serde::Deserialize;

#[derive(Deserialize)]
struct Relay {
    #[serde(default)]
    send_early: bool,
    #[serde(default)]
    refuses_start: bool,
    /// A method, a path and a credential each. `start` makes them, and lists what came of each as skipped.
    #[serde(default)]
    tries: Vec<(String, String, String)>,
    connect: Option<String>,
}

fn request(path: &str, body: Vec<u8>) -> Request {
    let headers = vec![("accept".into(), "text/plain".into())];
    Request { method: "POST".into(), path: path.into(), headers, body, credential: Some("token".into()) }
}

impl Channel for Relay {
    fn configure(&mut self) -> Result<(), Problem> {
        if self.send_early {
            send(&request("/early", Vec::new())).map_err(|error| Problem::at(&["send_early"], error))?;
        }
        Ok(())
    }

    fn receive(&self, input: &Input, state: &str) -> Result<Output, Failure> {
        let number = |name| input.header(name).and_then(|value| value.parse().ok()).unwrap_or(0);
        for _ in 0..number("requests") {
            send(&request("/poll", vec![0; number("bytes")]))?;
        }
        let mut output = Output { state: Some(format!("[{state}]")), ..Output::default() };
        match input.kind.as_str() {
            "start" if self.refuses_start => return Err(Failure::Refused("asked to".into())),
            "start" => {
                for (method, path, credential) in self.tries.clone() {
                    let credential = Some(credential).filter(|name| !name.is_empty());
                    output.skipped.push(
                        match send(&Request { method, credential, ..request(&path, Vec::new()) }) {
                            Ok(response) => {
                                format!("{} {}", response.status, String::from_utf8_lossy(&response.body))
                            }
                            Err(error) => error.to_string(),
                        },
                    );
                }
                output.actions.extend(self.connect.as_deref().map(action::connect));
            }
            "panic" | "mail" => panic!("asked to"),
            "bad-state" => output.state = Some("{".into()),
            "action" => output.actions.push(Item { kind: "reboot".into(), data: "{}".into() }),
            _ => {}
        }
        Ok(output)
    }

    fn deliver(&self, message: &Message, state: &str) -> Result<String, Failure> {
        let Message { id, kind, reply_to, text, maybe_sent, data } = message;
        let response = send(&request(
            "/post",
            format!("{id} {kind} {reply_to} {text} {maybe_sent} {data} {state}").into(),
        ))?;
        if response.status == 429 {
            let after_ms = response.header("Retry-After").and_then(|seconds| seconds.parse::<u64>().ok());
            return Err(Failure::Retry(Delay {
                reason: "busy".into(),
                after_ms: after_ms.map(|s| s * 1000),
            }));
        }
        Ok(String::from_utf8_lossy(&response.body).into())
    }
}

reeve_sdk::export_channel!(Relay);
