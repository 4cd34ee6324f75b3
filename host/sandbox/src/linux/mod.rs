//! The Linux sandbox. The daemon forks a supervisor, which forks the command. With namespaces, a
//! short-lived process first enters those of the task, and forks the supervisor for the daemon.
//!
//! The daemon has threads, so between the fork and the exec nothing may allocate, lock or panic.
//! Everything is prepared beforehand, in a [`Plan`]; the forked side makes only system calls.
#![allow(unsafe_code)]

mod command;
mod etc;
mod landlock;
mod mediator;
mod mounts;
mod namespaces;
mod report;
mod seccomp;
mod supervisor;
mod view;

pub(crate) use view::system_paths;

use crate::{
    Spec,
    processes::Processes,
    proof::Doors,
    running::{Started, Streams},
    task::{Joining, Network},
};
use report::Step;
use rustix::{
    io::Errno,
    process::{Pid, WaitOptions, WaitStatus, waitpid},
};
use std::{
    ffi::CString,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

struct Plan<'a> {
    namespaces: Option<namespaces::Namespaces<'a>>,
    command: command::Command,
}

pub(crate) fn start(
    spec: &Spec,
    streams: Streams,
    joining: Joining,
    isolated: bool,
    doors: Option<&Doors>,
) -> io::Result<Started> {
    let view = view::View::of(spec, isolated)?;
    let plan = Plan {
        command: command::Command::prepare(spec, &view, joining.task_number, isolated, doors)?,
        namespaces: isolated.then(|| namespaces::Namespaces::prepare(&view, &joining)).transpose()?,
    };
    let (reports, reporter) = report::channel()?;
    let is_first = isolated && joining.network.is_none();
    // SAFETY: the child runs only `launch`, which keeps to system calls and never returns.
    let forked = unsafe { fork(if is_first { namespaces::OF_TASK } else { 0 }) };
    let step = if is_first { "create namespaces" } else { "start a process" };
    let Some(child) = forked.map_err(|errno| report::error(step, errno))? else {
        launch(&plan, &streams, &reporter)
    };
    drop(reporter);
    let (forked, descriptors) = report::receive(&reports);
    if isolated {
        wait_for(child);
    }
    let supervisor = if isolated { forked } else { Some(child) };
    let started = descriptors.and_then(|descriptors| {
        let died = || io::Error::other("the command died as it started");
        let (supervisor, mut descriptors) = (supervisor.ok_or_else(died)?, descriptors.into_iter());
        let mut next = || descriptors.next().ok_or_else(died);
        let network = if is_first { Some(Network { user: next()?, net: next()? }) } else { None };
        let sockets = joining.ports.iter().map(|_| next().map(Into::into)).collect::<io::Result<_>>()?;
        let processes = if isolated {
            Processes::InRoot(next()?)
        } else {
            let writable = view.writable.into_values().collect();
            mediator::start(next()?, streams.lifeline.try_clone()?, supervisor, writable)?;
            Processes::Below(supervisor.as_raw_pid())
        };
        Ok(Started { network, sockets, processes, reap: Box::new(move || wait_for(supervisor)) })
    });
    if started.is_err() {
        let _ = rustix::net::shutdown(&streams.lifeline, rustix::net::Shutdown::Both);
        supervisor.map(wait_for);
    }
    started
}

/// Runs on the forked side.
fn launch(plan: &Plan, streams: &Streams, reporter: &OwnedFd) -> ! {
    let Some(namespaces) = &plan.namespaces else { supervisor::run(plan, streams, reporter) };
    let forked = namespaces.enter_task(reporter.as_fd()).and_then(|()| {
        // SAFETY: the child runs only `supervisor::run`, which keeps to system calls and never returns.
        unsafe { fork(namespaces::OF_COMMAND | libc::CLONE_PARENT) }.step("create namespaces")
    });
    match forked {
        Err(failure) => report::fail(reporter.as_fd(), failure),
        Ok(None) => supervisor::run(plan, streams, reporter),
        Ok(Some(supervisor)) => {
            report::send_process(reporter.as_fd(), supervisor);
            exit(0)
        }
    }
}

fn wait_for(child: Pid) -> Option<i32> {
    exit_code(rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())).ok()??.1)
}

/// Gives `None` in the child.
///
/// # Safety
/// The child may only make system calls, and must end by exec or `_exit`.
unsafe fn fork(flags: libc::c_int) -> Result<Option<Pid>, Errno> {
    let flags = libc::c_long::from(flags | libc::SIGCHLD);
    // SAFETY: with no new stack and no sharing flags, this is a plain fork.
    let pid = checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    Ok(Pid::from_raw(pid as i32))
}

fn exit(code: i32) -> ! {
    // SAFETY: ends the process at once, running none of the daemon's destructors.
    unsafe { libc::_exit(code) }
}

fn exit_code(status: WaitStatus) -> Option<i32> {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
}

fn checked(result: impl Into<i64>) -> Result<i64, Errno> {
    match result.into() {
        -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

fn c_path(path: &Path) -> io::Result<CString> {
    c_text(path.as_os_str().as_bytes())
}

fn c_text(text: impl Into<Vec<u8>>) -> io::Result<CString> {
    CString::new(text).map_err(|_| io::Error::other("a command, path or variable holds a NUL character"))
}
