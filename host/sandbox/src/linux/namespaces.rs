//! Gives fresh namespaces an identity, a root and a loopback.

use super::{
    checked,
    command::MAX_PROCESSES,
    mounts::Root,
    report::{self, Outcome, Step},
    view::View,
};
use crate::Spec;
use rustix::{
    fs::{Mode, OFlags, open},
    io::Errno,
    net::{self, AddressFamily, SocketType},
    process::{self, DumpableBehavior},
};
use std::{
    ffi::CStr,
    io,
    net::{Ipv4Addr, SocketAddrV4},
    os::fd::{AsRawFd, BorrowedFd, OwnedFd},
};

pub(super) const FLAGS: libc::c_int =
    libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWNET | libc::CLONE_NEWIPC;

const NOBODY: u32 = 65_534;

pub(super) struct Namespaces {
    settings: Vec<(&'static CStr, String)>,
    pid_max: Option<String>,
    root: Root,
    ports: Vec<u16>,
}

impl Namespaces {
    pub fn prepare(spec: &Spec, view: &View) -> io::Result<Self> {
        // Programs that take themselves for root try things that fail without its capabilities.
        let map = |id: u32| format!("{} {id} 1", if id == 0 { NOBODY } else { id });
        let settings = vec![
            (c"/proc/self/setgroups", "deny".into()),
            (c"/proc/self/uid_map", map(process::geteuid().as_raw())),
            (c"/proc/self/gid_map", map(process::getegid().as_raw())),
        ];
        // Root is exempt from the limit on processes. Before Linux 6.14 this setting was the machine's.
        let pid_max = (process::geteuid().is_root() && kernel_version() >= vec![6, 14])
            .then(|| MAX_PROCESSES.to_string());
        Ok(Self { settings, pid_max, root: Root::prepare(view)?, ports: spec.listen.clone() })
    }

    /// Runs on the forked side, as the first process of the namespaces.
    pub fn furnish(&self, reporter: BorrowedFd) -> Outcome<'_> {
        // Otherwise the files under /proc/self would belong to root.
        process::set_dumpable_behavior(DumpableBehavior::Dumpable).step("take over /proc/self")?;
        for (path, text) in &self.settings {
            write(path, text).step_on("write ", path)?;
        }
        if let Some(pid_max) = &self.pid_max {
            write(c"/proc/sys/kernel/pid_max", pid_max).step("limit processes")?;
        }
        self.root.enter()?;
        raise_loopback().step("bring up the loopback")?;
        for port in &self.ports {
            listen(*port)
                .and_then(|listener| report::send_descriptor(reporter, listener))
                .step("listen on the loopback")?;
        }
        Ok(())
    }
}

fn kernel_version() -> Vec<u32> {
    let system = rustix::system::uname();
    system.release().to_string_lossy().split(['.', '-']).map_while(|part| part.parse().ok()).collect()
}

fn write(path: &CStr, text: &str) -> Result<(), Errno> {
    rustix::io::write(open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, text.as_bytes()).map(drop)
}

fn raise_loopback() -> Result<(), Errno> {
    let socket = net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes are a valid request, and it outlives the call.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)).map(drop)
    }
}

/// A socket stays in the network where it was made, so the daemon can answer it from outside.
fn listen(port: u16) -> Result<OwnedFd, Errno> {
    let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
    net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))?;
    net::listen(&socket, 1024)?;
    Ok(socket)
}
