//! A file read by a real daemon, over its link, beside the signatures and syncs that it needs.

use crate::{device_host::*, measure::*, rig};
use reeve_protocol::{Answer, Outcome, Output, Reply};
use std::{fs::File, io::Write, process::Stdio};
use tokio::io::AsyncWriteExt;

const READS: usize = 2000;
/// The request, two records, and the checkpoint that answers it.
const SIGNED: usize = 4;
/// The grant, the tool's link and the request on the device, and the checkpoint on the host.
const VERIFIED: usize = 4;
/// Before the read, and before the answer.
const SYNCS: usize = 2;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn slowly_a_file_read() {
    let text = "A line of a source file, of about the usual length.\n".repeat(78);
    let setup = rig::Setup { files: vec![("source".into(), text.clone())], ..Default::default() };
    let (world, host) = (rig::World::prepare(setup, async |_| Default::default()).await, Host::start().await);
    let mut daemon = world.command();
    daemon.args(["daemon", "run", "--supervised", "--policy", "policy.toml", "--dir", "device"]);
    let mut daemon = daemon.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    daemon.stdin.as_mut().unwrap().write_all(format!("{}\n", host.invitation).as_bytes()).await.unwrap();
    let (link, device) = (host.peer().await, host.describe(None).await.key);
    let task = host.open("tsk_reader").await.narrowed("read_file", |_| ());

    let (signer, record) = (key(2), "x".repeat(700));
    let (public, signature) = (signer.public(), signer.sign("record", &record));
    let mut log = File::options().create(true).append(true).open(world.path("floor")).unwrap();
    let (mut reads, mut floors) = (Vec::new(), Vec::new());
    // In turns of a hundred, since the disk's speed drifts.
    for _ in 0..READS / 100 {
        for _ in 0..100 {
            let reading = async {
                let call = task.call(&fresh_id(), read("source")).encode(None);
                let reply = Reply::decode(&link.call(call.into()).await.unwrap()).unwrap();
                assert!(reply.checkpoint.is_from(&device));
                let Answer::Acted(Outcome::Done(Output::Read { bytes, .. })) = reply.answer else {
                    panic!("{:?}", reply.answer)
                };
                assert_eq!(bytes.0, text.as_bytes());
            };
            reads.push(timed(reading).await);
        }
        for _ in 0..100 {
            let floor = async {
                assert!((0..SIGNED).all(|_| signer.sign("record", &record) == signature));
                assert!((0..VERIFIED).all(|_| public.signed("record", &record, &signature)));
                (0..SYNCS)
                    .for_each(|_| log.write_all(record.as_bytes()).and_then(|()| log.sync_data()).unwrap());
            };
            floors.push(timed(floor).await);
        }
    }
    assert!(world.read("device/audit.jsonl").lines().count() >= 2 * READS);
    let (read, floor) = (median(&reads), median(&floors));
    let beside = format!("its signatures and syncs {}", shown(floor));
    row(
        "A granted, audited file read",
        shown(read),
        beside,
        read.div_duration_f64(floor),
        Target::AtMost(3.0),
    );
}
