//! A root that holds only what is listed. Its own files, `/tmp` among them, live in memory.

use super::{
    c_path, checked,
    report::{Outcome, Step},
    view::{DEVICES, View, entries, is_public},
};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::{
    fs::{CWD, FileType, Mode, mkdir, mknodat, symlink},
    io::Errno,
    mount::{
        self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
        OpenTreeFlags, UnmountFlags,
    },
    process,
};
use std::{
    collections::BTreeMap,
    ffi::{CStr, CString},
    io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    sync::LazyLock,
};

const LINKS: [(&str, &CStr); 5] = [
    ("/dev/fd", c"/proc/self/fd"),
    ("/dev/stdin", c"/proc/self/fd/0"),
    ("/dev/stdout", c"/proc/self/fd/1"),
    ("/dev/stderr", c"/proc/self/fd/2"),
    ("/dev/ptmx", c"pts/ptmx"),
];

/// The kernel's files that root could read as their owner.
static ROOT_ONLY_PROC: LazyLock<Vec<PathBuf>> =
    LazyLock::new(|| entries("/proc".as_ref()).filter(|path| path.is_file() && !is_public(path)).collect());

enum Node {
    Folder,
    Link(CString),
    Bind { source: CString, folder: bool, attributes: u64 },
    Fresh { kind: &'static CStr, flags: MountFlags, options: &'static CStr },
}

/// Paths relative to the new root, parents first.
pub(super) struct Root(Vec<(CString, Node)>);

impl Root {
    pub fn prepare(view: &View) -> io::Result<Self> {
        let bind = |source: &Path, attributes| {
            io::Result::Ok(Node::Bind { source: c_path(source)?, folder: source.is_dir(), attributes })
        };
        let mut nodes = BTreeMap::<PathBuf, Node>::new();
        nodes.extend(["/tmp", "/dev/shm"].map(|path| (path.into(), Node::Folder)));
        nodes.extend(LINKS.map(|(path, target)| (path.into(), Node::Link(target.into()))));
        for (path, target) in &view.links {
            nodes.insert(path.clone(), Node::Link(c_path(target)?));
        }
        for (paths, attributes) in [(&view.read_only, MOUNT_ATTR_RDONLY), (&view.writable, 0)] {
            for path in paths {
                nodes.insert(path.clone(), bind(path, attributes | MOUNT_ATTR_NODEV)?);
            }
        }
        for device in DEVICES {
            nodes.insert(device.into(), bind(device.as_ref(), MOUNT_ATTR_RDONLY)?);
        }
        let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
        nodes.insert(
            "/dev/pts".into(),
            Node::Fresh { kind: c"devpts", flags, options: c"ptmxmode=0666,max=256" },
        );
        let flags = flags | MountFlags::NODEV | MountFlags::RDONLY;
        nodes.insert("/proc".into(), Node::Fresh { kind: c"proc", flags, options: c"hidepid=ptraceable" });
        if process::geteuid().is_root() {
            for path in &*ROOT_ONLY_PROC {
                nodes.insert(path.clone(), bind("/dev/null".as_ref(), MOUNT_ATTR_RDONLY)?);
            }
        }
        let parents: Vec<_> = nodes.keys().flat_map(|path| path.ancestors()).map(PathBuf::from).collect();
        for parent in parents {
            nodes.entry(parent).or_insert(Node::Folder);
        }
        if !matches!(nodes.remove(Path::new("/")), Some(Node::Folder)) {
            return Err(io::Error::other("/ cannot be listed as a whole"));
        }
        let relative = |path: &Path| c_path(path.strip_prefix("/").unwrap_or(path));
        nodes
            .into_iter()
            .map(|(path, node)| Ok((relative(&path)?, node)))
            .collect::<io::Result<_>>()
            .map(Self)
    }

    /// Runs on the forked side.
    pub fn enter(&self) -> Outcome<'_> {
        stand_in_new_root().step("mount a new root")?;
        for (path, node) in &self.0 {
            node.create(path).step_on("mount /", path)?;
        }
        process::pivot_root(c".", c".")
            .and_then(|()| mount::unmount(c".", UnmountFlags::DETACH))
            .step("leave the old root")
    }
}

/// Afterwards relative paths lead into the new root, and absolute ones still into the old.
fn stand_in_new_root() -> Result<(), Errno> {
    mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let tmpfs = mount::fsopen(c"tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&tmpfs, c"size", c"4g")?;
    mount::fsconfig_set_string(&tmpfs, c"mode", c"755")?;
    mount::fsconfig_create(&tmpfs)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    let root = mount::fsmount(&tmpfs, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?;
    mount::move_mount(&root, c"", CWD, c"/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    process::fchdir(&root)
}

impl Node {
    fn create(&self, path: &CStr) -> Result<(), Errno> {
        let created = match self {
            Self::Link(target) => symlink(&**target, path),
            Self::Bind { folder: false, .. } => mknodat(CWD, path, FileType::RegularFile, Mode::RUSR, 0),
            _ => mkdir(path, Mode::from_raw_mode(0o755)),
        };
        // What lies inside an earlier mount is there already.
        created.or_else(|errno| if errno == Errno::EXIST { Ok(()) } else { Err(errno) })?;
        match self {
            Self::Folder | Self::Link(_) => Ok(()),
            Self::Fresh { kind, flags, options } => mount::mount(*kind, path, *kind, *flags, *options),
            Self::Bind { source, attributes, .. } => bind(source, path, *attributes),
        }
    }
}

fn bind(source: &CStr, target: &CStr, attributes: u64) -> Result<(), Errno> {
    let flags =
        OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(CWD, source, flags)?;
    let change = libc::mount_attr {
        attr_set: attributes | MOUNT_ATTR_NOSUID,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let whole_tree = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: the path is a C string, and the pointer and the size describe one structure.
    checked(unsafe {
        let size = size_of_val(&change);
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            whole_tree,
            &raw const change,
            size,
        )
    })?;
    mount::move_mount(&tree, c"", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
}
