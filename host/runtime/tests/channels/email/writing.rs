use super::rig::{MEMBER, Rig, STRANGER, by_python, mail, verified};
use crate::host::reply;
use reeve_runtime::{ChannelError, Outgoing};
use serde_json::{Value, json};

fn post(data: Value, text: &str) -> Outgoing {
    let (id, kind) = ("out_2".into(), "post".into());
    Outgoing { id, kind, reply_to: Value::Null, text: text.into(), maybe_sent: false, data }
}

/// Python's reading of it, with its headers as an object. They are all that a mail of Reeve's may have.
fn read(composed: &Value) -> (Value, String) {
    let message = composed["message"].as_str().unwrap();
    assert!(
        message
            .split("\r\n")
            .all(|line| line.len() <= 998 && line.is_ascii() && !line.contains(['\r', '\n', '\0']))
    );
    let read = by_python(message.as_bytes());
    assert_eq!(read["defects"], json!([]));
    let known = "Content-Type MIME-Version From To Subject Auto-Submitted X-Auto-Response-Suppress In-Reply-To \
        References Message-ID Content-Transfer-Encoding";
    let mut headers = serde_json::Map::new();
    for (name, value) in serde_json::from_value::<Vec<(String, Value)>>(read["headers"].clone()).unwrap() {
        assert!(known.split(' ').any(|known| known == name), "{message}");
        assert!(
            !value.as_str().unwrap().contains(['\r', '\n']) && headers.insert(name, value).is_none(),
            "{message}"
        );
    }
    (headers.into(), read["body"].as_str().unwrap().into())
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_reply_is_threaded_marked_automatic_and_goes_to_the_sender_alone() {
    let rig = Rig::new().await;
    let headers =
        format!("Message-ID: <3@x>\nReferences: <1@x> <2@x>\nReply-To: {STRANGER}\nCc: {STRANGER}\n");
    let asked = rig.event(verified(MEMBER, &headers, "Hi")).await;
    let text = format!("Voilà.\n.\nFrom here\n{}", "long ".repeat(400).trim());
    let composed = rig.deliver(reply("out_1", &asked, &text)).await.unwrap();
    let (headers, body) = read(&composed);
    assert_eq!(
        (&composed["to"], &headers["To"], body),
        (&json!([MEMBER]), &json!(MEMBER), text.clone() + "\n")
    );
    assert_eq!(
        (&headers["In-Reply-To"], &headers["References"]),
        (&json!("<3@x>"), &json!("<1@x> <2@x> <3@x>"))
    );
    assert_eq!(
        (&headers["Subject"], &headers["Auto-Submitted"]),
        (&json!("Re: Totals"), &json!("auto-replied"))
    );
    assert_eq!(
        rig.deliver(Outgoing { maybe_sent: true, ..reply("out_1", &asked, &text) }).await.unwrap(),
        composed
    );
    assert_ne!(rig.deliver(reply("out_2", &asked, &text)).await.unwrap()["id"], composed["id"]);
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_post_opens_a_chain() {
    let rig = Rig::new().await;
    for (title, subject) in [(json!("Nächtlicher Lauf"), "Nächtlicher Lauf"), (Value::Null, "First line")] {
        let data = json!({ "to": " Member@Team.example", "title": title });
        let (headers, _) = read(&rig.deliver(post(data, "First line\nSecond")).await.unwrap());
        assert_eq!((&headers["To"], &headers["Subject"]), (&json!(MEMBER), &json!(subject)));
        assert_eq!((&headers["Auto-Submitted"], headers.get("References")), (&json!("auto-generated"), None));
    }
}

#[tokio::test]
#[ignore = "needs python3"]
async fn relayed_text_adds_no_header_and_no_recipient() {
    let rig = Rig::new().await;
    let added = format!("x\r\nBcc: {STRANGER}");
    let encoded = format!("=?utf-8?B?{}?=", data_encoding::BASE64.encode(added.as_bytes()));
    let many: String = (0..3000).map(|number| format!("\n <{number}@x>")).collect();
    let ids = format!("Message-ID: <a\rBcc:{STRANGER}>\nReferences: <a\n Bcc: b@x>{many}\n");
    let asked = rig.event(mail(MEMBER, &ids, "Hi").replace("Totals", &encoded)).await;
    let (headers, body) =
        read(&rig.deliver(reply("out_1", &asked, &format!("Bcc: {STRANGER}\r.\r\0"))).await.unwrap());
    assert_eq!(headers["References"].as_str().unwrap().split_whitespace().count(), 20);
    assert!(body.starts_with("Bcc: "));
    for title in [added, encoded, "a".repeat(5000)] {
        read(&rig.deliver(post(json!({ "to": MEMBER, "title": title }), "Hi")).await.unwrap());
    }
    for to in
        [format!("{MEMBER}\r\nBcc: a"), format!("{MEMBER},{STRANGER}"), format!("{MEMBER}> X"), "team".into()]
    {
        assert!(
            matches!(rig.deliver(post(json!({ "to": to }), "Hi")).await, Err(ChannelError::Refused(_))),
            "{to}"
        );
    }
}
