//! The mail channel. The host fetches and sends; this reads a mail, and writes one.

mod allowance;
mod authentication;
mod automatic;
mod chain;
mod compose;
mod content;
mod headers;
mod html;
mod quotes;
mod translate;
mod versioned;

use allowance::Allowance;
use mail_parser::mailbox::mbox::MessageIterator;
use reeve_sdk::{
    Problem,
    channel::{Channel, Failure, Input, Message, Output},
};
use serde::{Deserialize, Serialize};
use translate::Arrival;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Email {
    /// Reeve's own. Only `inspect` does without.
    address: Option<String>,
    /// The name that the mailbox's server gives itself in `Authentication-Results`.
    trusted_server: Option<String>,
}

/// An event's `reply-to`. The host stores it, so a field may be added only if it is optional.
#[derive(Serialize, Deserialize)]
struct ReplyTo {
    to: String,
    subject: String,
    /// The id that its chain goes by.
    root: String,
    parent: Option<String>,
    /// Those of the parent.
    references: Vec<String>,
}

impl Channel for Email {
    fn configure(&mut self) -> Result<(), Problem> {
        if let Some(address) = &mut self.address {
            *address = address.trim().to_ascii_lowercase();
            if !address.is_ascii() || !headers::is_address(address) {
                return Err(Problem::at(&["address"], "expected a bare address, such as reeve@example.com"));
            }
        }
        if let Some(server) = &mut self.trusted_server {
            *server = server.trim().trim_end_matches(';').to_ascii_lowercase();
            if server.is_empty() || server.contains(|c: char| c.is_whitespace() || ";=".contains(c)) {
                let wanted = "expected the first word of your server's Authentication-Results header";
                return Err(Problem::at(&["trusted_server"], wanted));
            }
        }
        Ok(())
    }

    fn receive(&self, input: &Input, state: &str) -> Result<Output, Failure> {
        match input.kind.as_str() {
            "start" => self.own_address().and(Allowance::read(state)).map(|_| Output::default()),
            "mail" => self.mail(input, state),
            "inspect" => self.inspect(&input.body),
            other => {
                Ok(Output { skipped: vec![format!("email takes no `{other}` input")], ..Output::default() })
            }
        }
    }

    fn deliver(&self, message: &Message, _: &str) -> Result<String, Failure> {
        match message.kind.as_str() {
            "reply" => compose::reply(self.own_address()?, message),
            "post" => compose::post(self.own_address()?, message),
            other => Err(Failure::Refused(format!("email delivers no `{other}`"))),
        }
    }
}

impl Email {
    fn own_address(&self) -> Result<&str, Failure> {
        self.address.as_deref().ok_or_else(|| Failure::Refused("the setting `address` is missing".into()))
    }

    fn mail(&self, input: &Input, state: &str) -> Result<Output, Failure> {
        let seconds = |name| input.header(name).and_then(|ms| ms.parse::<i64>().ok()).map(|ms| ms / 1000);
        let now = seconds(":now").ok_or_else(|| Failure::Refused("the host gave no time".into()))?;
        let at = seconds("received").map_or(now, |received| received.min(now));
        let arrival = Arrival { at: Some(at), people: input.header("people").unwrap_or_default() };
        let mut allowance = Allowance::read(state)?;
        let mut mail = translate::read(self, &input.body, &arrival)?;
        // The host knows a mail that is read again, but here it would use up today's allowance.
        if mail.unanswerable.is_none() && input.header("again").is_none() {
            mail.unanswerable = allowance.spend(&mail, now).err();
        }
        Ok(Output { events: vec![mail.into_event()], state: Some(allowance.write()), ..Output::default() })
    }

    /// One mail, or a mailbox in the mbox format.
    fn inspect(&self, file: &[u8]) -> Result<Output, Failure> {
        let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file).trim_ascii_start();
        let read = |raw: &[u8]| translate::read(self, raw, &Arrival { at: None, people: "" });
        let mut output = Output::default();
        if !file.starts_with(b"From ") || file.starts_with(b"From :") {
            output.events.push(read(file)?.into_event());
            return Ok(output);
        }
        for (index, entry) in MessageIterator::new(file).flatten().enumerate() {
            match read(entry.contents()) {
                Ok(mail) => output.events.push(mail.into_event()),
                Err(Failure::Malformed(why)) => output.skipped.push(format!("entry {}: {why}", index + 1)),
                Err(other) => return Err(other),
            }
        }
        Ok(output)
    }
}

/// The start of a text, at most this many bytes of it.
fn head(text: &str, most_bytes: usize) -> &str {
    text.split_at(text.floor_char_boundary(most_bytes)).0
}

/// A short name for these parts, which nobody can make other parts have.
fn digest(parts: &[&[u8]]) -> String {
    use sha2::Digest;
    let mut hash = sha2::Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    data_encoding::HEXLOWER.encode(&hash.finalize()[..16])
}

reeve_sdk::export_channel!(Email);
