//! The Linux sandbox. The daemon forks a supervisor, which forks the command.
//!
//! The daemon has threads, so between the fork and the exec nothing may allocate, lock or panic.
//! Everything is prepared beforehand, in a [`Plan`]; the forked side makes only system calls.
#![allow(unsafe_code)]

mod command;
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
    proof::Doors,
    running::{Started, Streams},
};
use rustix::{
    io::Errno,
    process::{Pid, WaitOptions, WaitStatus, waitpid},
};
use std::{ffi::CString, io, os::unix::ffi::OsStrExt, path::Path};

struct Plan {
    namespaces: Option<namespaces::Namespaces>,
    command: command::Command,
}

pub(crate) fn start(
    spec: &Spec,
    streams: Streams,
    isolated: bool,
    doors: Option<&Doors>,
) -> io::Result<Started> {
    let view = view::View::of(spec)?;
    let plan = Plan {
        command: command::Command::prepare(spec, &view, isolated, doors)?,
        namespaces: isolated.then(|| namespaces::Namespaces::prepare(spec, &view)).transpose()?,
    };
    let (reports, reporter) = report::channel()?;
    // SAFETY: the child runs only `supervisor::run`, which keeps to system calls and never returns.
    let forked = unsafe { fork(if isolated { namespaces::FLAGS } else { 0 }) };
    let step = if isolated { "create namespaces" } else { "start a process" };
    let Some(pid) = forked.map_err(|errno| report::error(step, errno))? else {
        supervisor::run(&plan, &streams, &reporter)
    };
    drop(reporter);
    let reap =
        move || exit_code(rustix::io::retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty())).ok()??.1);
    let listeners = report::receive(&reports).and_then(|mut descriptors| {
        if !isolated {
            let calls =
                descriptors.pop().ok_or_else(|| io::Error::other("the command died as it started"))?;
            mediator::start(calls, streams.lifeline.try_clone()?, pid, view.writable)?;
        }
        Ok(descriptors.into_iter().map(Into::into).collect())
    });
    if listeners.is_err() {
        let _ = rustix::net::shutdown(&streams.lifeline, rustix::net::Shutdown::Both);
        reap();
    }
    Ok(Started { listeners: listeners?, reap: Box::new(reap) })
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
