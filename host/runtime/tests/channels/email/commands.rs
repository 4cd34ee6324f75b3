use super::rig::{MEMBER, Rig, verified};
use crate::host::is_a_command;

#[tokio::test]
async fn a_reply_is_a_command_if_its_own_words_are_one_for_reeve() {
    let rig = Rig::new().await;
    let reply = |body| verified(MEMBER, "In-Reply-To: <1@team.example>\n", body);
    for (body, is_command) in [
        ("approve apr_1\n\nKind regards\nA. Member\n\nOn 4 Jan 2027, Reeve wrote:\n> May I?", true),
        ("> May I?\n\napprove apr_1\n\n> Answer `approve apr_1`.", true),
        ("@reeve stop", true),
        ("@colleague stop", false),
        ("On 4 Jan 2027, Other wrote:\n> approve apr_1", false),
    ] {
        assert_eq!(is_a_command(rig.event(reply(body)).await), is_command, "{body}");
    }
    let to_a_colleague = reply("stop").replace("To: reeve", "To: other@team.example\nCc: reeve");
    assert!(!is_a_command(rig.event(to_a_colleague).await));
}
