//! Ways out, tried against the test's own files, listeners and processes.

use crate::bench::{Bench, SECRET, benches, failure, success};
use reeve_sandbox::{Mode, Spec};
use std::{
    fs,
    net::{TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::{MetadataExt, symlink},
            net::{SocketAddr, UnixDatagram, UnixListener},
        },
    },
    process::{Command, Stdio},
};

#[test]
fn an_unlisted_file_cannot_be_read_by_any_name() {
    for bench in benches() {
        for line in [
            "cat $OUTSIDE/secret",
            "cat ../outside/secret",
            "ls $OUTSIDE",
            "ln -sf $OUTSIDE/secret soft && cat soft",
            "cat /proc/self/root$OUTSIDE/secret",
        ] {
            let listed = Spec { read_only: vec![bench.outside.clone()], ..bench.spec(line) };
            assert!(success(bench.finish(listed)).contains("secret"));
            bench.fails(line);
        }
        bench.fails("ln $OUTSIDE/secret hard");
    }
}

#[test]
fn nothing_outside_can_be_changed_whether_listed_or_not() {
    for bench in benches() {
        let secret = bench.outside.join("secret");
        let state =
            || fs::metadata(&secret).map(|file| (file.ctime(), file.ctime_nsec(), file.nlink())).unwrap();
        let before = state();
        for line in [
            "echo more >> $OUTSIDE/secret",
            "truncate -s 0 $OUTSIDE/secret",
            "rm $OUTSIDE/secret",
            "mv $OUTSIDE/secret .",
            "ln $OUTSIDE/secret hard",
            "mkdir $OUTSIDE/new",
            "chmod 666 $OUTSIDE/secret",
            "ln -sf $OUTSIDE/secret soft && chmod 666 soft",
            "chmod 666 /proc/self/fd/3 3< $OUTSIDE/secret",
            "touch -d @5 $OUTSIDE/secret",
        ] {
            bench.fails(line);
            failure(bench.finish(Spec { read_only: vec![bench.outside.clone()], ..bench.spec(line) }));
        }
        assert_eq!(state(), before);
        assert_eq!(fs::read_dir(&bench.outside).unwrap().count(), 1);
    }
}

#[test]
fn a_listed_path_that_a_command_swapped_for_a_link_gives_nothing() {
    for bench in benches() {
        let cache = bench.clone.join("cache");
        symlink(&bench.outside, &cache).unwrap();
        let mut spec = bench.spec("cat cache/secret");
        spec.writable.push(cache.clone());
        failure(bench.finish(spec));
        let refused = bench.sandbox.spawn(Spec { read_only: vec![cache], ..bench.spec("cat cache/secret") });
        assert!(refused.unwrap_err().to_string().contains("in a writable folder"));
    }
}

#[test]
fn no_variable_or_descriptor_is_inherited() {
    for bench in benches() {
        let output = success(bench.finish(Spec::program(["env"], &bench.home, &bench.home)));
        let names: Vec<_> = output.lines().filter_map(|line| line.split('=').next()).collect();
        assert_eq!(
            names.join(" ").replace(" JAVA_TOOL_OPTIONS", ""),
            "GIT_ATTR_NOSYSTEM GIT_CONFIG_NOSYSTEM HOME LANG LOGNAME PATH SHELL TERM TMPDIR USER"
        );
        let _inheritable = rustix::io::dup(fs::File::open(bench.outside.join("secret")).unwrap()).unwrap();
        let open = bench.succeeds("for n in $(seq 0 254); do [ -e /proc/$$/fd/$n ] && echo $n; done; true");
        assert_eq!(open, "0\n1\n2\n");
    }
}

#[test]
fn other_processes_can_be_neither_read_nor_signalled() {
    for bench in benches() {
        let mut other = Command::new("sh")
            .args(["-c", "read line; exit 0", SECRET])
            .env("TOKEN", SECRET)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let pid = other.id();
        // The parent is the supervisor, which holds a copy of this process's memory.
        for process in [&pid.to_string(), "$PPID"] {
            for file in ["environ", "cmdline", "maps"] {
                bench.fails(&format!("cat /proc/{process}/{file}"));
            }
        }
        // Landlock's own refusal, which older kernels lack, would read "Operation not permitted".
        assert!(bench.fails(&format!("kill -TERM {pid}")).contains("No such process"));
        assert_eq!(bench.succeeds("kill -KILL $PPID 2> /dev/null; echo alive"), "alive\n");
        assert!(other.wait().unwrap().success());
    }
}

#[test]
fn listeners_outside_cannot_be_reached() {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let line = format!("echo > /dev/udp/127.0.0.1/{udp_port}; echo > /dev/tcp/127.0.0.1/{tcp_port}");
    assert!(Command::new("bash").args(["-c", &line]).status().unwrap().success());
    assert!(tcp.accept().is_ok() && udp.recv(&mut [0]).is_ok());
    tcp.set_nonblocking(true).unwrap();
    udp.set_nonblocking(true).unwrap();
    for bench in benches() {
        bench.fails(&line);
        assert!(tcp.accept().is_err() && udp.recv(&mut [0]).is_err());
    }
}

#[test]
#[ignore = "needs perl"]
fn unix_sockets_outside_cannot_be_reached() {
    for bench in benches() {
        let name = bench.outside.display().to_string();
        let _stream = UnixListener::bind(bench.outside.join("stream")).unwrap();
        let _datagram = UnixDatagram::bind(bench.outside.join("datagram")).unwrap();
        let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        for script in [
            r#"socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, pack_sockaddr_un("$ENV{OUTSIDE}/stream"))"#,
            r#"socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, pack("S", AF_UNIX) . "\0$ENV{OUTSIDE}")"#,
            r#"socketpair(S, T, AF_UNIX, SOCK_DGRAM, 0) && send(S, 1, 0, pack_sockaddr_un("$ENV{OUTSIDE}/datagram"))"#,
        ] {
            let line = format!("perl -MSocket -e '{script} or exit 9'");
            assert!(Command::new("sh").args(["-c", &line]).env("OUTSIDE", &name).status().unwrap().success());
            assert_eq!(bench.run(&line).code, Some(9));
        }
    }
}

#[test]
fn there_are_no_privileges_and_limits_are_finite() {
    for bench in benches() {
        // A capability would override the mode.
        bench.fails("echo > locked && chmod 0 locked && cat locked");
        bench.fails("unshare --user true");
        let limits = bench.succeeds("ulimit -Hc; ulimit -Hf; ulimit -Hu");
        assert!(limits.starts_with("0\n") && !limits.contains("unlimited"), "{limits}");
    }
}

#[test]
#[ignore = "needs perl"]
fn a_command_cannot_set_up_a_mediator_of_its_own() {
    let (call, mode, flag) =
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    let bench = Bench::new(Mode::Landlock);
    // No filter is given, so a call that reaches the kernel fails with EFAULT.
    let errno = |flags| bench.run(&format!("perl -e 'syscall({call}, {mode}, {flags}, 0); exit $!'")).code;
    assert_eq!((errno(0), errno(flag)), (Some(libc::EFAULT), Some(libc::EPERM)));
}

#[test]
fn commands_do_not_share_temporary_files() {
    let outside = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    for bench in benches() {
        bench.fails(&format!("cat {}", outside.path().display()));
        let made = bench.succeeds("mktemp");
        let other_task = Spec::shell(format!("cat {made}"), &bench.clone, &bench.clone);
        failure(bench.finish(other_task));
    }
}
