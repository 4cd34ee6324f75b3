//! The stand-in itself, as Slack's own SDK sees it.

use super::MEMBER;
use crate::vendor::Script;
use reeve_standins::chat::Fault;
use reeve_standins::slack::{APP_TOKEN, GENERAL, SIGNING_SECRET, Slack, TOKEN, scopes_in};

#[tokio::test]
async fn the_vendors_sdk_works_with_the_stand_in() {
    let slack = Slack::start(scopes_in(include_str!("../../../../../docs/channels/slack.md"))).await;
    let first = slack.say(GENERAL, None, MEMBER, "first");
    let thread = first["event"]["ts"].as_str().unwrap();
    for number in 0..20 {
        slack.say(GENERAL, Some(thread), MEMBER, &number.to_string());
    }
    slack.fail_next("reactions.add", Fault::Limited(1));
    let Some(mut script) = Script::start("slack", &[&slack.url(), TOKEN, APP_TOKEN, SIGNING_SECRET, thread])
    else {
        return;
    };
    let request_url = script.told().await;
    assert_eq!((slack.calls("reactions.add"), slack.reactions().len()), (2, 1));

    for is_over_http in [false, true] {
        assert!(!is_over_http || slack.subscribe(&request_url).await);
        assert!(slack.emit(&slack.say(GENERAL, None, MEMBER, "héllo 中")).await);
        assert_eq!(script.told().await, "U0MEMBER said héllo 中");
        assert!(slack.emit(&slack.press(MEMBER, &slack.posted()[0], "Approve")).await);
        assert_eq!(script.told().await, "U0MEMBER pressed apr_1");
    }
}
