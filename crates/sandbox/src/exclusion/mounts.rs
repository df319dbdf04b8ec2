//! Covers the excluded files, in a mount namespace that the supervisor makes and its program inherits.
//!
//! The program has no capability there, so it cannot lift a cover. But a cover is lost when somebody outside
//! replaces its file, as editors do, so the supervisor keeps watch and covers the new file.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxAttributes, StatxFlags, statvfs, statx};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_bind, mount_change, mount_remount,
    move_mount, open_tree,
};
use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::time::{sleep, timeout};

use super::{Exclusion, route};
use crate::BoxError;

/// How often the covers are checked without an event, which a network drive does not give.
const POLL: Duration = Duration::from_millis(100);

/// On such a mount nothing can be changed, and not even root can open a device.
const SEALED: MountFlags =
    MountFlags::RDONLY.union(MountFlags::NODEV).union(MountFlags::NOSUID).union(MountFlags::NOEXEC);

const COPY: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE
    .union(OpenTreeFlags::OPEN_TREE_CLOEXEC)
    .union(OpenTreeFlags::AT_RECURSIVE)
    .union(OpenTreeFlags::AT_SYMLINK_NOFOLLOW);

pub(crate) struct Covers<'a> {
    exclusion: &'a Exclusion,
    /// A second view of all files, which lies beneath a cover. See [`Self::pin`].
    mirror: OwnedFd,
    /// The devices of the empty file systems that cover folders.
    devices: HashSet<u64>,
}

impl<'a> Covers<'a> {
    /// Moves this process, which must have only one thread, into a namespace in which `exclusion` holds.
    pub(crate) fn set_up(exclusion: &'a Exclusion) -> Result<Self, BoxError> {
        enter_namespace()?;
        let hidden = route::ends(&exclusion.hidden);
        let hiding_place = hidden.iter().find(|path| path.is_dir()).ok_or("the project has no folder of its own")?;
        let mirror = open_tree(CWD, "/", COPY)?;
        let mut covers = Self { exclusion, mirror, devices: HashSet::new() };
        // The routes are read first, since the mirror hides the links in its hiding place.
        let steps = route::steps(exclusion);
        move_mount(&covers.mirror, "", CWD, hiding_place, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        for step in &steps {
            unless_gone(step, covers.pin(step))?;
        }
        covers.hide(hiding_place)?;
        covers.renew()?;
        Ok(covers)
    }

    /// Covers each file that is made or replaced from now on. Ends only if one cannot be covered.
    pub(crate) async fn maintain(&mut self) -> BoxError {
        // A user has only so many watchers. Without one, polling does the work.
        let mut watcher = self.watch().ok();
        // Events are read only to wait for them, since any of them leads to the same check.
        let mut events = [0; 4096];
        loop {
            if let Err(why) = self.renew() {
                return why;
            }
            match &mut watcher {
                Some(watcher) => _ = timeout(POLL, watcher.read(&mut events)).await,
                None => sleep(POLL).await,
            }
        }
    }

    /// Watches for new entries in the folders that hold an excluded path. The events are read as from a pipe.
    fn watch(&self) -> io::Result<Receiver> {
        let watcher = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let paths = self.exclusion.hidden.iter().chain(&self.exclusion.read_only);
        for folder in paths.filter_map(|path| path.parent()) {
            _ = inotify::add_watch(&watcher, folder, WatchFlags::CREATE | WatchFlags::MOVED_TO);
        }
        Receiver::from_owned_fd_unchecked(watcher)
    }

    /// Adds each cover and pin that is missing.
    fn renew(&mut self) -> Result<(), BoxError> {
        for path in route::ends(&self.exclusion.hidden) {
            unless_gone(&path, self.hide(&path))?;
        }
        for file in route::ends(&self.exclusion.read_only) {
            unless_gone(&file, make_read_only(&file))?;
        }
        for step in route::steps(self.exclusion) {
            unless_gone(&step, self.pin(&step))?;
        }
        Ok(())
    }

    /// Covers a file with a device that cannot be opened, or a folder with an empty one, unless that has been done.
    fn hide(&mut self, path: &Path) -> io::Result<()> {
        let found = fs::metadata(path)?;
        if found.is_file() {
            mount_bind("/dev/null", path)?;
            mount_remount(path, MountFlags::BIND | SEALED, "")?;
        } else if found.is_dir() && !self.devices.contains(&found.dev()) {
            mount("tmpfs", path, "tmpfs", SEALED, c"mode=000")?;
            self.devices.insert(fs::metadata(path)?.dev());
        }
        Ok(())
    }

    /// Keeps the program from renaming or removing `step`, which it cannot do to a mount point.
    ///
    /// That holds for a mount point anywhere in the namespace, so the mount is made in the mirror. In the program's
    /// own view it would be a border that no file can be moved across.
    fn pin(&self, step: &Path) -> io::Result<()> {
        let step = step.strip_prefix("/").unwrap_or(step);
        // What the supervisor cannot reach, the program cannot replace.
        let Ok(found) = statx(&self.mirror, step, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty()) else {
            return Ok(());
        };
        if !found.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT) {
            return Err(io::Error::other("that needs Linux 5.8"));
        }
        if !found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
            let copy = open_tree(&self.mirror, step, COPY)?;
            move_mount(copy, "", &self.mirror, step, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        }
        Ok(())
    }
}

/// Root needs no user namespace, and within one would lose its rights to other users' files.
#[expect(deprecated, reason = "`unshare` is unsound only with the flag for file descriptors")]
fn enter_namespace() -> io::Result<()> {
    if rustix::thread::unshare(UnshareFlags::NEWNS).is_err() {
        let user = geteuid().as_raw();
        let group = getegid().as_raw();
        rustix::thread::unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    // The machine's new mounts still come in, and no cover goes out.
    Ok(mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

fn make_read_only(file: &Path) -> io::Result<()> {
    if file.is_file() && !statvfs(file)?.f_flag.contains(StatVfsMountFlags::RDONLY) {
        mount_bind(file, file)?;
        mount_remount(file, MountFlags::BIND | SEALED, "")?;
    }
    Ok(())
}

/// Names `path` in an error, and drops one that came of its being removed or replaced meanwhile.
fn unless_gone(path: &Path, outcome: io::Result<()>) -> Result<(), BoxError> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(format!("{}: {error}", path.display()).into()),
        _ => Ok(()),
    }
}
