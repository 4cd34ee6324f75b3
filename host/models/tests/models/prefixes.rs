use crate::rig::*;
use reeve_standins::model::Reply;

#[tokio::test]
async fn each_request_begins_with_the_previous_one_and_is_cached_up_to_there() {
    for dialect in DIALECTS {
        // Thirty calls put the previous end far beyond the reach of the newest marker.
        let replies =
            [reads(1), Reply::text("Done"), reads(30), Reply::default(), Reply::text("So"), reads(2)];
        let rig = Rig::new(dialect, replies).await;
        let (mut messages, mut previous, mut previous_tokens) = (Vec::new(), String::new(), 0);
        for news in [&["Hello"][..], &[], &["One", "Two"], &["Three"], &["Four"], &[], &[]] {
            messages.extend(news.iter().map(|text| user(text)));
            let usage = rig.step(&mut messages).await.usage;
            let body = open_ended(&rig.last_request().body);
            assert!(
                body.starts_with(&previous) && body.len() > previous.len(),
                "{dialect:?} at {}",
                messages.len()
            );
            assert_eq!(usage.cache_read, previous_tokens, "{dialect:?} at {}", messages.len());
            (previous, previous_tokens) = (body, usage.fresh + usage.cache_read + usage.cache_write);
        }
    }
}

#[tokio::test]
async fn conversations_share_the_cache_of_their_instructions() {
    for dialect in DIALECTS {
        let rig = Rig::new(dialect, [Reply::text("Hello")]).await;
        assert_eq!(rig.ask(&[user("One task")]).await.usage.cache_read, 0);
        assert!(rig.ask(&[user("Another")]).await.usage.cache_read > 1000);
    }
}
