//! Credentials and taint, where requests leave.

use crate::{host::*, rig::*, server::Server};
use reeve_protocol::*;

/// A team's tracker, behind a credential, and a site that anybody can write to.
async fn online(more: &str) -> (Rig, Server, Server) {
    let mut rig = Rig::new().await;
    let (tracker, site) = (Server::start(&rig).await, Server::start(&rig).await);
    let rules = [
        more.into(),
        credential("tracker", &tracker.origin, ""),
        credential("forum", &site.origin, "visibility = 'public'\nauthors = 'member'"),
        rule("allow", "http", "credential = 'tracker'\nmethods = ['GET']\npaths = ['/issues/**']"),
        rule("allow", "http", "credential = 'forum'"),
        rule("allow", "http", &format!("origins = ['{}']", site.origin)),
        WORK.into(),
    ];
    rig.set_rules(&rules.concat());
    rig.start().await;
    (rig, tracker, site)
}

#[tokio::test]
async fn an_echoed_secret_and_a_token_in_a_url_are_in_no_log_or_reply() {
    const IN_URL: &str = "dummy-url-t0ken-5555";
    let (rig, tracker, _) = online("").await;
    let task = rig.open("tsk_1").await;
    let echo = tracker.url(&format!("/issues/echo?token={IN_URL}"));
    has(printed(task.act(http("get", &echo, Some("tracker"))).await), "bad token: ");
    assert!(tracker.take()[0].authorized);
    denied(task.act(http("POST", &echo, Some("tracker"))).await, "no rule allows it");
    let with_user = tracker.url("/issues/1").replace("://", &format!("://user:{IN_URL}@"));
    denied(task.act(http("GET", &with_user, None)).await, "user or password");

    rig.set_rules(&format!("remote = '{IN_URL}@git.example:app.git'"));
    has(rig.describe(None).await.policy_fault.unwrap(), "https URL");
    rig.assert_unseen(SECRET);
    rig.assert_unseen(IN_URL);
}

#[tokio::test]
#[ignore = "needs curl and user namespaces"]
async fn a_command_uses_a_credential_unseen_until_the_task_reads_an_outsiders_text() {
    let (rig, tracker, site) = online("").await;
    let task = rig.open("tsk_1").await;
    let get = "curl -s -H \"Authorization: Bearer $REEVE_TOKEN_TRACKER\" $REEVE_URL_TRACKER";
    has(task.sh(&format!("env; {get}/issues/echo | tee echoed")).await, "bad token: ");
    assert!(tracker.take()[0].authorized);
    has(task.sh(&format!("{get}/admin")).await, "no rule allows it");
    let offline = task.narrowed("offline", |limits| limits.rights = [Right::Run].into());
    offline.sh(&format!("! curl -s {}", site.origin)).await;
    assert_eq!(site.take(), []);

    has(
        task.sh(&format!("curl -s {}; {get}/issues/1", site.origin)).await,
        "Denied by the device (default for outsiders' text)",
    );
    assert_eq!(tracker.take(), []);
    rig.assert_unseen(SECRET);
}

#[tokio::test]
async fn the_device_remembers_an_outsiders_text_whatever_the_host_claims_later() {
    let (mut rig, tracker, site) = online("").await;
    let (task, issue) = (rig.open("tsk_1").await, http("GET", &tracker.url("/issues/1"), Some("tracker")));
    done(task.act(issue.clone()).await);
    done(task.act(http("GET", &site.origin, None)).await);
    assert_eq!(rig.last().taint.unwrap().least_trusted, Role::Outsider);
    tracker.take();

    rig.crash_and_restart().await;
    task.close().await;
    let task = task.renewed().await;
    let approval = asked(task.act_as("a", issue.clone()).await);
    assert_eq!(tracker.take(), []);
    task.commit("b").await;
    done(task.act(Action::Publish).await);
    rig.confirm(&approval).await;
    assert_eq!(printed(task.act_as("a", issue.clone()).await), "fine");
    done(rig.open("tsk_2").await.act(issue).await);
}

#[tokio::test]
async fn taint_that_the_host_reports_once_stays() {
    let (mut rig, tracker, _) = online("").await;
    for (id, path) in [("tsk_1", "src/a.txt"), ("tsk_2", "../outside")] {
        let task = rig.open(id).await;
        Task { taint: Taint::of(Role::Outsider, &Audience::Public), ..task.clone() }.act(read(path)).await;
        rig.crash_and_restart().await;
        asked(task.act(http("GET", &tracker.url("/issues/1"), Some("tracker"))).await);
    }
}

#[tokio::test]
async fn private_data_is_posted_in_public_only_with_a_confirmation() {
    let (rig, tracker, site) = online("").await;
    let mut open = Open { workspace: None, ..opening("tsk_1") };
    open.mandate.audience = Audience::Public;
    let (task, post) = (rig.try_open(open).await.unwrap(), http("POST", &site.url("/post"), Some("forum")));
    done(task.act(post.clone()).await);
    done(task.act(http("GET", &tracker.url("/issues/1"), Some("tracker"))).await);
    assert_eq!(rig.last().taint.unwrap().sources, [Audience::Team].into());
    has(asked(task.act(post).await).description, "wider audiences");
    assert_eq!(site.take().len(), 1);
}

#[tokio::test]
async fn each_redirect_is_judged_and_an_approval_covers_only_the_first_request() {
    let (rig, tracker, _) =
        online(&rule("confirm", "http", "credential = 'tracker'\npaths = ['/asks/**']")).await;
    let (task, unlisted) = (rig.open("tsk_1").await, Server::start(&rig).await);
    let via =
        |from: &str, to: &str| http("GET", &tracker.url(&format!("{from}/redirect?{to}")), Some("tracker"));
    assert_eq!(printed(task.act(via("/issues", "/issues/2")).await), "fine");
    assert_eq!(tracker.take_paths(), ["/issues/redirect", "/issues/2"]);
    denied(task.act(via("/issues", &unlisted.origin)).await, "no rule allows it");
    denied(task.act(via("/issues", "/admin")).await, "no rule allows it");
    rig.confirm(&asked(task.act_as("a", via("/asks", "/asks/2")).await)).await;
    denied(task.act_as("a", via("/asks", "/asks/2")).await, "can ask for approval");
    assert_eq!(tracker.take_paths(), ["/issues/redirect", "/issues/redirect", "/asks/redirect"]);
    assert_eq!(unlisted.take(), []);
}

#[tokio::test]
async fn the_http_budget_counts_redirects() {
    let (rig, _, site) = online("[budgets]\nhttp = 3\n").await;
    let task = rig.open("tsk_1").await;
    done(task.act(http("GET", &site.url("/redirect?/"), None)).await);
    denied(task.act(http("GET", &site.url("/redirect?/"), None)).await, "all of its 3 HTTP requests");
    assert_eq!(site.take().len(), 3);
}

#[tokio::test]
async fn a_private_task_sends_nothing_until_that_origin_is_released() {
    let mut rig = Rig::new().await;
    let (tracker, site) = (Server::start(&rig).await, Server::start(&rig).await);
    let open_site = format!("origins = ['{}']", site.origin);
    let rules = [
        WORK.into(),
        credential("tracker", &tracker.origin, ""),
        rule("allow", "http", "credential = 'tracker'"),
        rule("allow", "http", &open_site),
        format!("[mcp.wiki]\nurl = '{}'", site.url("/mcp")),
        rule("allow", "mcp", "server = 'wiki'"),
    ];
    rig.set_rules(&rules.concat());
    rig.start().await;
    let mut open = opening("tsk_1");
    open.mandate.audience = Audience::Private("dm".into());
    let mut task = rig.try_open(open).await.unwrap();
    let search = || http("GET", &tracker.url("/search?q=private"), Some("tracker"));
    let by_command = format!("git ls-remote {} || true", site.url("/private"));

    for action in [
        http("POST", &tracker.url("/a"), Some("tracker")),
        http("GET", &site.url("/?q=private"), None),
        mcp("wiki", "search", "{}"),
    ] {
        has(asked(task.act(action).await).description, "wider audiences");
    }
    task.sh(&by_command).await;
    let approval = asked(task.act_as("a", search()).await);
    has(&approval.description, &format!("send more of that to {}", tracker.origin));
    assert_eq!((tracker.take(), site.take()), (vec![], vec![]));

    rig.confirm(&approval).await;
    done(task.act_as("a", search()).await);
    done(task.act(search()).await);
    denied(
        task.act(http("GET", &tracker.url(&format!("/redirect?{}", site.url("/private"))), Some("tracker")))
            .await,
        "wider audiences",
    );
    task.private_reads += 1;
    let approval = asked(task.act_as("b", search()).await);
    // As a command would that began before the new read.
    asked(Task { private_reads: 0, ..task.clone() }.act(search()).await);
    // It reads more while the person decides, so the answer covers that one request alone.
    rig.confirm(&approval).await;
    task.private_reads += 1;
    done(task.act_as("b", search()).await);
    asked(task.act(search()).await);
    assert_eq!(site.take(), []);

    rig.set_rules(&(rules.concat() + &rule("allow", "http", &format!("{open_site}\nsources = ['private']"))));
    task.sh(&by_command).await;
    assert!(!site.take().is_empty());
}
