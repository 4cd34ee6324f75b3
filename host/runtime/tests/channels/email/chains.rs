use super::rig::{MEMBER, Rig, STRANGER, mail, verified};
use crate::host::reply;
use reeve_protocol::Audience;

#[tokio::test]
async fn a_chain_holds_with_references_or_with_only_the_id_of_reeves_answer() {
    let rig = Rig::new().await;
    for first_id in
        ["Message-ID: <1@x>\n".into(), format!("Message-ID: <{}@x>\n", "1".repeat(400)), String::new()]
    {
        let first = rig.event(verified(MEMBER, &first_id, "One")).await;
        let answer = rig.deliver(reply("out_1", &first, "Two")).await.unwrap();
        let answer = answer["id"].as_str().unwrap();
        let root = first_id.trim_start_matches("Message-ID:").trim();
        for headers in [format!("In-Reply-To: <{answer}>\n"), format!("References: {root}\n <{answer}>\n")] {
            let next = rig.event(verified(MEMBER, &format!("Message-ID: <3@x>\n{headers}"), "Three")).await;
            assert_eq!(next.thread, first.thread, "{headers}");
        }
        assert_ne!(rig.event(verified(MEMBER, "Message-ID: <4@x>\n", "One")).await.thread, first.thread);
    }
}

#[tokio::test]
async fn whoever_knows_a_members_message_id_neither_joins_nor_displaces_the_mail() {
    let rig = Rig::new().await;
    let real = rig.event(verified(MEMBER, "Message-ID: <1@x>\n", "Private")).await;
    let guesses = [
        "Message-ID: <1@x>\n".into(),
        "References: <1@x>\n".into(),
        format!("References: <{}>\n", real.thread),
    ];
    for guess in guesses {
        for other in [verified(STRANGER, &guess, "Private"), mail(MEMBER, &guess, "Private")] {
            let event = rig.event(other).await;
            assert!(event.thread != real.thread && event.key != real.key, "{guess}");
            assert_eq!(event.audience, Audience::Public);
        }
        let colleague = rig.event(verified("other@team.example", &guess, "Private")).await;
        assert!(colleague.thread != real.thread && colleague.audience != real.audience);
    }
}

#[tokio::test]
async fn a_second_copy_has_the_same_key() {
    let rig = Rig::new().await;
    for id in ["Message-ID: <1@x>\n", ""] {
        let copy = verified(MEMBER, &format!("Received: by relay.example\n{id}"), "Hi");
        assert_eq!(rig.event(verified(MEMBER, id, "Hi")).await.key, rig.event(copy).await.key);
    }
    assert_ne!(
        rig.event(verified(MEMBER, "", "Hi")).await.key,
        rig.event(verified(MEMBER, "", "Ho")).await.key
    );
}
