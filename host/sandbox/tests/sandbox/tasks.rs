//! What one task's commands share, and what they do not.

use crate::bench::{Bench, benches, failure, success};
use reeve_sandbox::{Mode, Spec};
use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::symlink,
};

const SERVER: &str = r#"perl -MIO::Socket::INET -e '$| = 1;
    $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 5) or die; print "ready\n";
    while ($client = $server->accept) { print $client "served\n"; close $client }'"#;

#[test]
fn the_clone_and_the_home_are_at_fixed_paths_where_they_can_be() {
    for bench in benches() {
        let mut spec = bench.in_task("echo $(pwd -P) $HOME $TOOLS; echo > in-clone; echo > ~/in-home");
        spec.env.insert("TOOLS".into(), "/task/repo/bin:/task/home:/task/repository".into());
        let [repo, home] = match bench.sandbox.has_fixed_paths() {
            true => ["/task/repo".into(), "/task/home".into()],
            false => [&bench.clone, &bench.home].map(|path| path.display().to_string()),
        };
        assert_eq!(
            success(bench.finish(spec)),
            format!("{repo} {home} {repo}/bin:{home}:/task/repository\n")
        );
        assert!(bench.clone.join("in-clone").exists() && bench.home.join("in-home").exists());
    }
}

#[test]
fn temporary_files_last_from_command_to_command_and_are_the_tasks_alone() {
    for (bench, other) in benches().into_iter().zip(benches()) {
        let made = success(bench.finish(bench.in_task("file=$(mktemp); echo kept > $file; echo $file")));
        assert_eq!(success(bench.finish(bench.in_task(&format!("cat {made}")))), "kept\n");
        failure(other.finish(other.in_task(&format!("cat {made}"))));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_link_planted_in_tmp_leads_no_mount_astray() {
    let bench = Bench::new(Mode::Namespaces);
    let listed = tempfile::tempdir_in("/tmp").unwrap();
    let inner = listed.path().join("inner");
    fs::create_dir(&inner).unwrap();
    let spec =
        || Spec { read_only: vec![inner.clone()], ..bench.in_task(&format!("ls {}", inner.display())) };
    success(bench.finish(spec()));

    let planted = spec().tmp.unwrap().join(listed.path().file_name().unwrap());
    fs::remove_dir_all(&planted).unwrap();
    symlink(&bench.outside, planted).unwrap();
    assert!(bench.sandbox.spawn(spec()).unwrap_err().to_string().contains("cannot mount /tmp/"));
    assert!(!bench.outside.join("inner").exists());
}

#[test]
#[ignore = "needs user namespaces and perl"]
fn a_server_is_reached_by_its_own_task_alone() {
    let (bench, other) = (Bench::new(Mode::Namespaces), Bench::new(Mode::Namespaces));
    let server = bench.start(bench.in_task(SERVER));
    for host in ["127.0.0.1", "localhost", "$HOSTNAME"] {
        let client = format!("cat < /dev/tcp/{host}/8000");
        assert_eq!(success(bench.finish(bench.in_task(&client))), "served\n");
        failure(other.finish(other.in_task(&client)));
    }
    let own_id = || success(bench.finish(bench.in_task("echo $$")));
    assert_ne!(own_id(), own_id());
    server.killer().kill();
    server.wait_blocking();
    failure(bench.finish(bench.in_task("cat < /dev/tcp/127.0.0.1/8000")));
}

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn each_connection_goes_to_the_command_that_made_it() {
    let bench = Bench::new(Mode::Namespaces);
    let ask = |name: &str, address: &str| {
        format!("exec 3<>/dev/tcp/{address}/3128; echo {name} >&3; read -r answer <&3 && echo $answer")
    };
    let commands = [("first", "127.0.0.1"), ("second", "::ffff:127.0.0.1")].map(|(name, address)| {
        let line = format!("echo ready; until [ -e go ]; do sleep 0.02; done; {}", ask(name, address));
        let mut running = bench.start(Spec { listen: vec![3128], ..bench.in_task(&line) });
        (name, running.take_listeners().remove(0), running)
    });
    // It was not given the port. If its connection were passed on, it would wait for an answer.
    assert_ne!(bench.finish(bench.in_task(&ask("intruder", "127.0.0.1"))).code, Some(0));

    fs::write(bench.clone.join("go"), "").unwrap();
    for (name, mut listener, running) in commands {
        let (mut stream, mut asked) = (listener.accept().await.unwrap(), String::new());
        BufReader::new(&stream).read_line(&mut asked).unwrap();
        assert_eq!(asked.trim(), name);
        stream.write_all(b"answered\n").unwrap();
        assert_eq!(success(running.wait().await), "ready\nanswered\n");
        assert!(listener.accept().await.is_none());
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_port_opens_and_closes_while_another_command_keeps_the_loopback() {
    let bench = Bench::new(Mode::Namespaces);
    let _keeper = bench.start(bench.in_task("echo ready; sleep 600"));
    let knock = "echo > /dev/tcp/127.0.0.1/3128";
    for _ in 0..5 {
        success(bench.finish(Spec { listen: vec![3128], ..bench.in_task(knock) }));
        assert!(failure(bench.finish(bench.in_task(knock))).contains("refused"));
    }
}

#[test]
#[ignore = "needs user namespaces and script"]
fn a_command_has_an_account_and_terminals() {
    let bench = Bench::new(Mode::Namespaces);
    let line =
        "id -un; id -gn; getent passwd $USER | cut -d: -f6; script -qec 'echo typed > /dev/tty' /dev/null";
    assert_eq!(success(bench.finish(bench.in_task(line))), "task\ntask\n/task/home\ntyped\r\n");
}
