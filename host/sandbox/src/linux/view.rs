//! The files that a command can see, as real paths and the links that lead to them.

use crate::{Spec, spec::about};
use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
    sync::LazyLock,
};

/// Not `/usr` as a whole: `etc` and `src` under it hold settings and applications.
const PROGRAMS: &str = "/bin /sbin /lib /lib32 /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 \
    /usr/libexec /usr/include /usr/share /usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/lib64 \
    /usr/local/libexec /usr/local/include /usr/local/share /sys/devices/system/cpu";

/// Entries of `/etc`. The rest of it has passwords, keys and package managers' tokens.
const SETTINGS: &str = "alternatives ca-certificates crypto-policies debian_version fonts group hosts \
    ld.so.cache localtime mime.types nsswitch.conf os-release passwd pki/ca-trust pki/tls/cert.pem \
    pki/tls/certs pki/tls/openssl.cnf protocols services ssl/cert.pem ssl/certs ssl/openssl.cnf";
const VERSIONED_SETTINGS: [&str; 2] = ["java", "python3"];

pub(super) const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

static SYSTEM: LazyLock<View> = LazyLock::new(|| {
    let etc = Path::new("/etc");
    let versioned = entries(etc).filter(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        VERSIONED_SETTINGS.iter().any(|prefix| name.starts_with(prefix))
    });
    let settings = SETTINGS.split_whitespace().map(|name| etc.join(name)).chain(versioned);
    let mut view = View::default();
    for path in PROGRAMS.split_whitespace().map(PathBuf::from).chain(settings.flat_map(public_parts)) {
        if let Ok(Some(real)) = view.follow(&path, &[]) {
            view.add_read_only(real);
        }
    }
    view
});

pub(crate) fn system_paths() -> Vec<PathBuf> {
    SYSTEM.read_only.clone()
}

#[derive(Clone, Default)]
pub(super) struct View {
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl View {
    pub fn of(spec: &Spec) -> io::Result<Self> {
        let mut view = SYSTEM.clone();
        let real = |path: &PathBuf| path.canonicalize().map_err(|error| about(path, error));
        let changeable = spec.writable.iter().map(real).collect::<io::Result<Vec<_>>>()?;
        for path in &spec.writable {
            // One inside another needs no rule, and may be a link that a command planted.
            let real = view.follow(path, &changeable).map_err(|error| about(path, error))?;
            view.writable.extend(real);
        }
        for path in &spec.read_only {
            match view.follow(path, &changeable) {
                Ok(Some(real)) if !changeable.contains(&real) => view.add_read_only(real),
                Ok(_) => {
                    return Err(about(path, io::Error::other("it cannot be read-only in a writable folder")));
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(about(path, error)),
            }
        }
        Ok(view)
    }

    fn add_read_only(&mut self, real: PathBuf) {
        if !self.read_only.iter().any(|listed| real.starts_with(listed)) {
            self.read_only.push(real);
        }
    }

    /// The real path, noting the links on the way; `None` if the way leads through one of `avoid`.
    fn follow(&mut self, path: &Path, avoid: &[PathBuf]) -> io::Result<Option<PathBuf>> {
        // The kernel refuses loops, so the recursion below ends.
        fs::metadata(path)?;
        let mut real = PathBuf::new();
        for component in path.components() {
            if avoid.contains(&real) {
                return Ok(None);
            }
            if component == Component::ParentDir {
                real.pop();
                continue;
            }
            let next = real.join(component);
            real = match fs::read_link(&next) {
                Err(_) => next,
                Ok(target) => {
                    let Some(end) = self.follow(&real.join(target), avoid)? else { return Ok(None) };
                    self.links.insert(next, end.clone());
                    end
                }
            };
        }
        Ok(Some(real))
    }
}

/// The largest parts of a tree that every user may read. Root owns the others, and so could read them
/// even without capabilities.
fn public_parts(path: PathBuf) -> Vec<PathBuf> {
    if !is_public(&path) {
        return Vec::new();
    }
    if path.is_symlink() {
        return vec![path];
    }
    let children: Vec<_> = entries(&path).filter(|child| !child.is_symlink()).collect();
    let parts: Vec<_> = children.iter().cloned().flat_map(public_parts).collect();
    if parts == children { vec![path] } else { parts }
}

pub(super) fn is_public(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.permissions().mode() & 0o004 != 0)
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
