use crate::{host::*, rig::*, server::Server};
use reeve_protocol::*;
use std::{collections::BTreeSet, fs};

/// A stopped daemon's log, and the checkpoint of the host's last reply where a host would keep it.
async fn history() -> (Rig, Vec<String>, Checkpoint) {
    let mut rig = Rig::with(WORK).await;
    let task = rig.open("tsk_1").await;
    for file in ["one", "two", "three"] {
        done(task.act(write(file, "x")).await);
    }
    let checkpoint = rig.last().checkpoint;
    rig.end("KILL").await;
    keep(&rig, &checkpoint);
    let lines = rig.sh("cat device/audit.jsonl").lines().map(|line| format!("{line}\n")).collect();
    (rig, lines, checkpoint)
}

fn keep(rig: &Rig, checkpoint: &Checkpoint) {
    rig.sh("mkdir -p checkpoints");
    let file = rig.top.join(format!("checkpoints/{}.json", checkpoint.key.device()));
    fs::write(file, serde_json::to_vec(checkpoint).unwrap()).unwrap();
}

fn verify(rig: &Rig, log: &str) -> Result<String, String> {
    fs::write(rig.top.join("device/audit.jsonl"), log).unwrap();
    rig.cli("audit verify")
}

#[tokio::test]
async fn an_edited_reordered_or_cut_log_fails_verification() {
    let (rig, lines, _) = history().await;
    has(verify(&rig, &lines.concat()).unwrap(), "A checkpoint covers all of them");
    for at in 0..lines.len() {
        let changed = |change: &dyn Fn(&mut Vec<String>)| {
            let mut lines = lines.clone();
            change(&mut lines);
            let error = verify(&rig, &lines.concat()).unwrap_err();
            has(&error, "fails verification");
            error
        };
        has(
            changed(&|lines| lines[at] = lines[at].replacen("\"time\":\"2", "\"time\":\"1", 1)),
            "was edited",
        );
        changed(&|lines| lines.swap(at, (at + 1) % 9));
        changed(&|lines| drop(lines.remove(at)));
        changed(&|lines| lines.insert(at, lines[at].clone()));
        changed(&|lines| lines[at] = "not a record\n".into());
        has(changed(&|lines| lines.truncate(at)), "was cut");
        changed(&|lines| {
            lines.truncate(at + 1);
            lines[at].truncate(40);
        });
    }
}

#[tokio::test]
async fn a_tail_that_no_checkpoint_covers_is_reported_and_is_no_failure() {
    let (mut rig, lines, checkpoint) = history().await;
    rig.start().await;
    has(
        rig.cli("audit verify").unwrap(),
        &format!("A checkpoint covers {}. The tail of 2 is newer", lines.len()),
    );
    rig.sh("mkdir -p far/copy; cp device/audit.jsonl far/copy; mv checkpoints/* given.json");
    has(cli(&rig.top, "audit verify --dir far/copy").unwrap(), "No checkpoint was found");
    has(cli(&rig.top, "audit verify --dir far/copy --checkpoint given.json").unwrap(), "The tail of 2");

    let foreign = Checkpoint::new(&key(2), checkpoint.seq, checkpoint.offset, checkpoint.hash);
    for (wrong, cause) in
        [(Checkpoint { seq: 1, ..checkpoint }, "a checkpoint was edited"), (foreign, "the checkpoint by")]
    {
        fs::write(rig.top.join("given.json"), serde_json::to_vec(&wrong).unwrap()).unwrap();
        has(rig.cli("audit verify --checkpoint given.json").unwrap_err(), cause);
    }
}

#[tokio::test]
async fn a_history_rewritten_with_the_devices_own_key_contradicts_the_hosts_checkpoint() {
    let (mut rig, lines, checkpoint) = history().await;
    verify(&rig, &lines[..3].concat()).unwrap_err();
    rig.start().await;
    let task = rig.open("tsk_1").await;
    for _ in 0..3 {
        done(task.act(read("src/a.txt")).await);
    }
    has(rig.cli("audit verify").unwrap_err(), "the log was rewritten");
    has(rig.describe(Some(checkpoint)).await.audit_fault.unwrap(), "cut or rewritten");
    keep(&rig, &rig.last().checkpoint);
    has(rig.cli("audit verify").unwrap_err(), "had been cut or rewritten");
}

#[tokio::test]
async fn a_daemon_repairs_a_torn_record_and_refuses_an_edited_log() {
    let (mut rig, lines, checkpoint) = history().await;
    verify(&rig, &lines.concat().replace("two", "owt")).unwrap_err();
    has(rig.fail_to_start().await, "cannot be trusted");
    has(verify(&rig, &(lines.concat() + "{\"version\":1,")).unwrap(), "13 bytes are an unfinished record");
    rig.start().await;
    assert_eq!(rig.describe(Some(checkpoint)).await.audit_fault, None);
    assert_eq!(rig.records("--event repaired")[0]["bytes"], 13);
    assert!(!rig.cli("audit verify").unwrap().contains("unfinished"));
}

#[tokio::test]
async fn every_step_is_recorded_with_its_origin_and_can_be_filtered() {
    let mut rig = Rig::new().await;
    let server = Server::start(&rig).await;
    rig.set_rules(
        &(credential("tracker", &server.origin, "") + &rule("confirm", "http", "credential = 'tracker'")),
    );
    rig.start().await;
    let tool = rig.open("tsk_1").await.narrowed("http", |_| {});
    let request = http("GET", &server.url("/issues/1"), Some("tracker"));
    rig.confirm(&asked(tool.act_as("a", request.clone()).await)).await;
    done(tool.act_as("a", request).await);
    denied(tool.act(run("true")).await, "does not hold");
    rig.cli("grants revoke tsk_1").unwrap();
    until_past(jiff::Timestamp::now().as_millisecond() as Millis).await;
    let mut open = opening("tsk_2");
    open.mandate.requester = "teammate".into();
    rig.try_open(open).await.unwrap().close().await;

    let events = |filter: &str| {
        let records = rig.records(filter);
        records.iter().map(|record| record["event"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let first = "granted narrowed asked decided used sent finished denied revoked";
    for filter in ["--task tsk_1", "--requester lead", "--trigger trg_tsk_1"] {
        assert_eq!(events(filter), first);
    }
    for component in ["http".into(), Digest::of("http").to_string()] {
        assert_eq!(
            events(&format!("--component {component}")),
            "narrowed asked decided used sent finished denied"
        );
    }
    assert_eq!(events("--credential tracker"), "asked decided used sent finished");
    assert_eq!(events("--requester teammate --event closed"), "closed");
    let time = rig.records("--task tsk_2")[0]["time"].as_str().unwrap().to_owned();
    assert_eq!(events(&format!("--since {time}")), "granted closed");
    assert_eq!(events(&format!("--since 2h --until {time}")), format!("started policy_loaded {first}"));
    assert_eq!(events("--until 2020-01-01") + &events("--until 7d"), "");
    has(rig.cli("audit list --since yesterday").unwrap_err(), "write 2026-03-01");
    has(rig.cli("audit list --event deny").unwrap_err(), "denied");
    has(
        rig.cli("audit list --event sent").unwrap(),
        &format!("GET {}  credential: tracker", server.url("/issues/1")),
    );
    assert_eq!(rig.cli("audit export").unwrap(), rig.sh("cat device/audit.jsonl"));
}

#[tokio::test]
async fn exports_and_listings_keep_text_as_text() {
    let rig = Rig::with(&rule("allow", "read", "")).await;
    let task = rig.open("tsk_1").await;
    let cases = [
        ("=1+1", "'=1+1"),
        (" +1", "' +1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\t=1", "\\t=1"),
        ("a,\"b\";周五", "a,\"b\";周五"),
        ("a\r\n=1\u{1b}[2J\u{202e}", "a\\r\\n=1\\u{1b}[2J\\u{202e}"),
    ];
    for (command, _) in cases {
        denied(task.act(run(command)).await, "does not hold");
    }
    let export = rig.cli("audit export --format csv --event denied").unwrap();
    let mut table = csv::Reader::from_reader(export.as_bytes());
    let column = table.headers().unwrap().iter().position(|name| name == "target").unwrap();
    let cells: Vec<_> = table.records().map(|row| row.unwrap()[column].to_owned()).collect();
    assert_eq!(cells, cases.map(|(_, cell)| cell));
    let exact: Vec<_> = rig.records("--event denied").iter().map(|record| record["target"].clone()).collect();
    assert_eq!(exact, cases.map(|(command, _)| command));

    let listing = rig.cli("audit list --event denied").unwrap();
    assert_eq!(listing.lines().count(), cases.len());
    assert!(listing.chars().collect::<BTreeSet<_>>().is_disjoint(&['\u{1b}', '\r', '\u{202e}'].into()));
}

#[tokio::test]
async fn what_the_broker_refuses_is_logged_with_its_cause_and_not_as_sent() {
    let rig = Rig::with(&(WORK.to_owned() + &rule("allow", "http", "origins = ['*']"))).await;
    let (task, server) = (rig.open("tsk_1").await, crate::server::Server::start(&rig).await);
    let by_name = server.url("/a").replace("127.0.0.1", "localhost");
    for url in [server.url("/a"), by_name.clone()] {
        denied(task.act(http("GET", &url, None)).await, "not a public address");
    }
    failed(task.act(http("GET", &server.url("/a?_method=DELETE"), None)).await, "method");
    for url in [by_name.clone(), by_name.replace("http:", "https:")] {
        task.sh(&format!("! no_proxy= NO_PROXY= git ls-remote {url}")).await;
    }
    assert_eq!((server.take(), rig.records("--event sent")), (vec![], vec![]));
    let refusals = rig.records("--event denied");
    let private =
        refusals.iter().filter(|record| record["reason"].as_str().unwrap().contains("not a public address"));
    assert_eq!((refusals.len(), private.count()), (5, 4));
    assert!(refusals.iter().all(|record| record["rule"] == "broker" && record["target"].is_string()));
}
