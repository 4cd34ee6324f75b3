use reeve_sdk::channel::{Channel, Delay, Failure, Input, Message, Output, Request, send};
use reeve_sdk::{Audience, Author, Event};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Rooms {
    own_user: Option<String>,
}

#[derive(Deserialize)]
struct Post {
    id: String,
    room: String,
    user: String,
    text: String,
}

impl Channel for Rooms {
    fn receive(&self, input: &Input, _state: &str) -> Result<Output, Failure> {
        if !matches!(input.kind.as_str(), "webhook" | "inspect") {
            return Ok(Output::default());
        }
        let Post { id, room, user, text } = serde_json::from_slice(&input.body)
            .map_err(|error| Failure::Malformed(format!("not a post: {error}")))?;
        let own_user = self.own_user.as_deref().unwrap_or("reeve");
        let own = user == own_user;
        let event = Event {
            key: id,
            kind: "message".into(),
            reply_to: json!(room).to_string(),
            thread: room.clone(),
            group: room,
            audience: Audience::Team,
            author: Author { id: user.clone(), name: user, human: !own, own },
            addressed: text.contains(&format!("@{own_user}")),
            text,
            time: String::new(),
            data: "{}".into(),
        };
        Ok(Output { events: vec![event], ..Output::default() })
    }

    fn deliver(&self, message: &Message, _state: &str) -> Result<String, Failure> {
        let room: Value = serde_json::from_str(&message.reply_to).unwrap_or_default();
        let response = send(&Request {
            method: "POST".into(),
            path: "/messages".into(),
            // With the key, the service posts a repeated attempt only once.
            headers: vec![
                ("content-type".into(), "application/json".into()),
                ("idempotency-key".into(), message.id.clone()),
            ],
            body: json!({ "room": room, "text": message.text }).to_string().into(),
            credential: Some("token".into()),
        })?;
        let reason = format!("the service answered {}", response.status);
        match response.status {
            429 | 500.. => Err(Failure::Retry(Delay { reason, after_ms: None })),
            300.. => Err(Failure::Refused(reason)),
            _ => Ok(String::from_utf8_lossy(&response.body).into()),
        }
    }
}

reeve_sdk::export_channel!(Rooms);
