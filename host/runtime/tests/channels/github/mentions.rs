use super::rig::Rig;
use crate::host::reply;
use reeve_runtime::builtins;

#[tokio::test]
async fn a_mention_is_the_whole_login_said_in_prose() {
    let rig = Rig::started().await;
    for text in [
        "@reeve-bot",
        "Thanks, @Reeve-BOT.",
        "(@reeve-bot) and _@reeve-bot_",
        "请@reeve-bot修复",
        "> earlier\r\n@reeve-bot do that",
        "```\ncode\n```\n@reeve-bot",
        "a stray ` then @reeve-bot",
        "`@reeve-bot` means @reeve-bot",
        "- list\n\n    @reeve-bot in the item",
    ] {
        assert!(rig.said(1, text).await.addressed, "{text:?}");
    }
    for text in [
        "reeve-bot",
        "@reeve-bot2 @reeve-bot-dev @reeve-bot_corp @reeve @reeve-bot/team",
        "ops@reeve-bot and ops+@reeve-bot.example",
        "https://social.example/@reeve-bot",
        "`@reeve-bot` and ``a ` @reeve-bot``",
        "```sh\n@reeve-bot\n```",
        "~~~\n@reeve-bot",
        "````\n```\n@reeve-bot\n```\n````",
        "text\n\n    @reeve-bot",
        "> @reeve-bot deploy\n\nWho asked for this?",
        "<!--\nMention @reeve-bot for help\n-->\nHello <!-- @reeve-bot -->",
    ] {
        assert!(!rig.said(1, text).await.addressed, "{text:?}");
    }
}

#[tokio::test]
async fn relayed_mentions_page_nobody_and_code_stays_as_it_is() {
    let rig = Rig::started().await;
    let event = rig.said(1, "Hello").await;
    let unchanged = |text| (text, text);
    for (text, posted) in [
        ("@team/everyone and _@lead_, 请@lead", "@·team/everyone and _@·lead_, 请@·lead"),
        ("> @lead \\@lead @&#108;ead", "> @·lead \\@·lead @·&amp;#108;ead"),
        ("&#64;lead &#x40;lead &commat;lead", "&amp;#64;lead &amp;#x40;lead &amp;commat;lead"),
        ("a stray ` @lead\n\n` and \\`@lead\\`", "a stray ` @·lead\n\n` and \\`@·lead\\`"),
        ("<div>\n`@lead` &amp@lead\n</div>", "<div>\n`@·lead` &amp@·lead\n</div>"),
        ("a|b\n-|-\n`x|@lead`", "a|b\n-|-\n`x|@·lead`"),
        ("<a`b-@x.example> `@lead`", "<a`b-@·x.example> `@·lead`"),
        ("https://social.example/@lead", "https://social.example/%40lead"),
        ("<!-- reeve:out_2 -->", "<!-- quoted reeve:out_2 -->"),
        unchanged("ops@team.example, 3 @ 5 & more"),
        unchanged("`npm i @scope/name`\n```java\n@Override // &#64;\n```"),
    ] {
        rig.deliver(reply("out_1", &event, text)).await.unwrap();
        let body = rig.github.posted().pop().unwrap().body;
        assert_eq!(body, format!("<!-- reeve:out_1 -->\n\n{}", posted.replace('·', "\u{200b}")));
    }
}

#[tokio::test]
async fn the_longest_message_still_fits_once_defused() {
    let rig = Rig::started().await;
    let event = rig.said(1, "Hello").await;
    let longest = builtins()["github"].manifest.channel.longest_message.unwrap().get();
    for unit in ["&#", "@", "汉"] {
        let text: String = unit.chars().cycle().take(longest).collect();
        rig.deliver(reply("out_1", &event, &text)).await.unwrap();
    }
    assert_eq!(rig.github.posted().len(), 3);
}
