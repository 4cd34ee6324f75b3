use super::rig::{Rig, STRANGER, mail};
use data_encoding::BASE64;
use reeve_runtime::ChannelError;
use serde_json::json;

const REPLY: &str = "In-Reply-To: <1@x>\n";

fn mixed(parts: &[String]) -> String {
    let parts: String = parts.iter().map(|part| format!("--b\n{part}\n")).collect();
    mail(STRANGER, "Content-Type: multipart/mixed; boundary=b\n", &format!("--b\n\nSee these.\n{parts}--b--"))
}

fn file(name: &str, bytes: &[u8]) -> String {
    let headers = "Content-Type: application/octet-stream\nContent-Transfer-Encoding: base64";
    let body = data_encoding::BASE64_MIME.encode(bytes);
    format!("{headers}\nContent-Disposition: attachment; filename*=utf-8''{name}\n\n{body}")
}

#[tokio::test]
async fn history_is_parted_from_the_new_text() {
    let rig = Rig::new().await;
    for history in [
        "On Mon, 4 Jan 2027 at 10:00, A Rather Long Name <reeve@team.example>\nwrote:\n\n> Old\n\n> Older",
        "Am 04.01.2027 um 10:00 schrieb Reeve:\n> Old",
        "Reeve <reeve@team.example> 于2027年1月4日周一 10:00写道：\n> Old",
        "On Monday, 4 January 2027, Reeve wrote:\n\nOld",
        "-----Original Message-----\nOld",
        "________________________________\nVon: Reeve\nGesendet: 4. Januar\nAn: mich\n\nOld",
        "*From:* Reeve\n*Sent:* 4 January\n*To:* me\n\nOld",
        "发件人：Reeve\n发送时间：2027年1月4日\n主题：Totals\n\nOld",
        "Date: 4 Jan 2027\nSubject: Totals\nFrom: Reeve\nTo: me\n\nOld",
        "-- \nA signature\n\n> Old",
        "> Old",
    ] {
        let event = rig.event(mail(STRANGER, REPLY, &format!("stop\n\n{history}"))).await;
        assert_eq!(
            (event.text.as_str(), &event.data["quoted"]),
            ("stop", &json!(history.replace("-- \n", "--\n")))
        );
    }
}

#[tokio::test]
async fn what_only_looks_like_history_stays() {
    let rig = Rig::new().await;
    for (headers, body) in [
        (REPLY, "> Which branch?\nmain\n> Which test?\nAll"),
        (REPLY, "From: the top\nwe start again."),
        (REPLY, "Totals\n------\nOn Monday I wrote:\nnothing"),
        ("", "It prints:\n> npm test\n> failed"),
    ] {
        let event = rig.event(mail(STRANGER, headers, body)).await;
        assert!(event.text.ends_with(body) && event.data["quoted"].is_null(), "{event:?}");
        assert_eq!(event.text.starts_with("Totals\n\n"), headers.is_empty());
    }
}

#[tokio::test]
async fn html_alone_becomes_text() {
    let html = "<style type=\"text/css\">p { color: red }</style><div>Caf&eacute; <b>one</b></div>\
        <div>See <a href=\"https://far.example/a\">this</a></div><script>hidden()</script>\
        <div class=\"gmail_quote\">On 4 Jan 2027, Reeve wrote:<blockquote><p>Old</p><p>Older</p></blockquote></div>";
    let event =
        Rig::new().await.event(mail(STRANGER, &format!("{REPLY}Content-Type: text/html\n"), html)).await;
    assert_eq!(event.text, "Café one\nSee this <https://far.example/a>");
    assert!(event.data["quoted"].as_str().unwrap().ends_with("> Older"));
}

#[tokio::test]
async fn character_sets_are_decoded() {
    let rig = Rig::new().await;
    let cases: [(&str, &[u8], &str); 5] = [
        ("windows-1252", b"\x80 caf\xe9", "€ café"),
        ("koi8-r", b"\xc4\xc1", "да"),
        ("gb2312", b"\xc4\xe3\xba\xc3", "你好"),
        ("Shift_JIS", b"\x94\x4c", "猫"),
        ("iso-2022-jp", b"\x1b$BG-\x1b(B", "猫"),
    ];
    for (charset, bytes, text) in cases {
        let word = format!("=?{charset}?B?{}?=", BASE64.encode(bytes));
        let headers = format!(
            "From: {word} <{STRANGER}>\nSubject: {word}\nContent-Type: text/plain; charset={charset}\n\n"
        );
        let event = rig.event([headers.as_bytes(), bytes].concat()).await;
        assert_eq!((event.author.name.as_str(), event.text), (text, format!("{text}\n\n{text}")));
    }
}

#[tokio::test]
async fn attachments_are_listed_with_their_content() {
    let inner = format!("Content-Type: message/rfc822\n\n{}", mail("a@far.example", "", "Inner"));
    let parts = [file("caf%C3%A9%0A.patch", b"+ one\n"), file("a.bin", &[0, 255]), inner];
    let event = Rig::new().await.event(mixed(&parts)).await;
    let (found, kind) = (&event.data["attachments"], "application/octet-stream");
    assert_eq!(event.text, "Totals\n\nSee these.");
    assert_eq!(found[0], json!({ "name": "café .patch", "type": kind, "size": 6, "text": "+ one\n" }));
    assert_eq!(found[1], json!({ "name": "a.bin", "type": kind, "size": 2, "base64": "AP8=" }));
    assert!(found[2]["text"].as_str().unwrap().ends_with("Subject: Totals\n\nInner"));
}

#[tokio::test]
async fn a_large_mail_is_cut_to_the_stated_limits() {
    let rig = Rig::new().await;
    let event = rig.event(mixed(&[file("large", &vec![0; 7 << 20]), file("small", b"kept")])).await;
    let found = &event.data["attachments"];
    assert_eq!(
        (&found[0]["size"], found[0].get("base64"), &found[1]["text"]),
        (&json!(7 << 20), None, &json!("kept"))
    );
    let many = rig.event(mixed(&vec![file("a", b"a"); 60])).await;
    assert_eq!(many.data["attachments"][50]["name"], "10 more, left out");
    let long = rig.event(mail(STRANGER, "", &"é é\n".repeat(200_000))).await;
    assert!(long.text.ends_with("over 1 MiB.]") && long.text.len() < 1_050_000);

    let nested = |depth| {
        mail(STRANGER, "Content-Type: message/rfc822\n", &"Content-Type: message/rfc822\n\n".repeat(depth))
    };
    assert_eq!(rig.event(nested(499)).await.author.id, STRANGER);
    let refused = rig.input("mail", nested(100_000)).await;
    assert_eq!(refused, Err(ChannelError::Malformed("the mail has more than 500 parts".into())));
}

#[tokio::test]
async fn missing_headers_are_tolerated_and_what_is_no_mail_is_refused() {
    let rig = Rig::new().await;
    let bare = rig.event("Subject: Only this").await;
    assert_eq!((bare.text.as_str(), bare.time.as_str()), ("Only this", "2027-01-15T08:00:00Z"));
    assert!(!bare.thread.is_empty() && bare.data["unanswerable"].is_string());
    let old_mac = rig.event(mail(STRANGER, REPLY, "One\nTwo").replace('\n', "\r")).await;
    assert_eq!((old_mac.author.id.as_str(), old_mac.text.as_str()), (STRANGER, "One\nTwo"));
    for junk in [&b""[..], b"\n\n", b"Just words.\n", b"{\"a\": 1}", &[0xff; 300]] {
        for kind in ["mail", "inspect"] {
            assert!(matches!(rig.input(kind, junk).await, Err(ChannelError::Malformed(_))), "{junk:?}");
        }
    }
}

#[tokio::test]
async fn an_mbox_gives_an_event_for_each_mail() {
    let entries = [mail(STRANGER, REPLY, ">From here"), "junk\n".into(), mail(STRANGER, REPLY, "Two")];
    let mbox = entries.map(|entry| format!("From {STRANGER} Mon Jan  4 10:00:00 2027\n{entry}\n")).concat();
    let read = Rig::new().await.input("inspect", mbox).await.unwrap();
    assert_eq!(read.events.iter().map(|event| &event.text).collect::<Vec<_>>(), ["From here", "Two"]);
    assert!(read.skipped.concat().starts_with("entry 2: this is no mail"));
}
