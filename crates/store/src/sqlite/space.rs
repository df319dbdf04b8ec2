//! The room that the store's file has on its disk, and the room that removed things leave in it.
//!
//! SQLite cannot delete on a disk that is quite full, since a deletion is first written to the log, and the log is
//! emptied only by growing the file. So the file stops growing a little earlier. What expires then makes room inside it.

use std::path::Path;

use rusqlite::Connection;

/// With more room than this, no commit can fill the disk.
const PLENTY: u64 = 256 << 20;

/// What is left to the log. On a small disk it is a quarter of what the store could have.
const RESERVE: u64 = 32 << 20;

/// SQLite's own limit.
const ALL_PAGES: u32 = u32::MAX - 1;

/// How many free pages are overwritten in one commit.
const FILLED_AT_ONCE: u32 = 1000;

/// Limits the growth of the file at `path` in the next commit, if its disk is nearly full. `is_capped` remembers that.
pub(super) fn cap_growth(connection: &Connection, path: &Path, is_capped: &mut bool) -> rusqlite::Result<()> {
    if spare(path) > PLENTY {
        if std::mem::take(is_capped) {
            connection.pragma_update(None, "max_page_count", ALL_PAGES)?;
        }
        return Ok(());
    }
    // This may fail on a disk that others have filled. A commit that fits into the log can still be made.
    _ = connection.pragma_update(None, "wal_checkpoint", "PASSIVE");
    // A new page is written twice, to the log and to the file.
    let bytes = size(path) + spare(path) / 3;
    let pages = (bytes / u64::from(pragma(connection, "page_size")?)).clamp(1, ALL_PAGES.into());
    *is_capped = true;
    connection.pragma_update(None, "max_page_count", pages.cast_signed())
}

/// How many more bytes the file at `path` can hold, in its free pages and by growing.
pub(super) fn room(connection: &Connection, path: &Path) -> rusqlite::Result<u64> {
    let free = u64::from(pragma(connection, "freelist_count")?) * u64::from(pragma(connection, "page_size")?);
    Ok(free.saturating_add(spare(path)))
}

/// Fills a batch of the file's free pages with zeros, and says whether there were any. They stay taken until
/// the table `filler` is emptied, so that the next batch gets others.
pub(super) fn fill_free_pages(connection: &Connection) -> rusqlite::Result<bool> {
    let pages = pragma(connection, "freelist_count")?.min(FILLED_AT_ONCE);
    if pages > 0 {
        let bytes = pages * pragma(connection, "page_size")?;
        connection.execute("INSERT INTO filler VALUES (unixepoch(), zeroblob(?1))", [bytes])?;
    }
    Ok(pages > 0)
}

/// By how many bytes the file may grow.
fn spare(path: &Path) -> u64 {
    let size = size(path);
    let free = free_beside(path, size);
    free.saturating_sub(RESERVE.min(size.saturating_add(free) / 4))
}

fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |about| about.len())
}

/// What the disk has left, within this process's limit on the size of a file.
#[cfg(unix)]
fn free_beside(path: &Path, size: u64) -> u64 {
    use rustix::process::{Resource, getrlimit};

    // Some network file systems report no blocks at all.
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0);
    let on_disk = disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    let allowed = getrlimit(Resource::Fsize).current.map_or(u64::MAX, |limit| limit.saturating_sub(size));
    on_disk.min(allowed)
}

#[cfg(not(unix))]
fn free_beside(_path: &Path, _size: u64) -> u64 {
    u64::MAX
}

fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, name, |row| row.get(0))
}
