//! The way by which the kernel reaches a file. Whoever can replace a step of it can put another file in its place.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Exclusion;

/// Each folder, link and file on the way to an excluded path, as far as it exists. A folder comes before its entries.
pub(super) fn steps(exclusion: &Exclusion) -> BTreeSet<PathBuf> {
    let mut steps = BTreeSet::new();
    for path in exclusion.hidden.iter().chain(&exclusion.read_only) {
        add_steps(path, &mut steps);
    }
    steps
}

/// Where those of `paths` that exist lead to.
pub(super) fn ends(paths: &[PathBuf]) -> BTreeSet<PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
}

fn add_steps(path: &Path, steps: &mut BTreeSet<PathBuf>) {
    for ancestor in path.ancestors() {
        let (Some(parent), Some(name)) = (ancestor.parent(), ancestor.file_name()) else { continue };
        let Ok(folder) = parent.canonicalize() else { continue };
        let step = folder.join(name);
        let target = step.read_link();
        let is_new = steps.insert(step);
        if is_new && let Ok(target) = target {
            add_steps(&folder.join(target), steps);
        }
    }
}
