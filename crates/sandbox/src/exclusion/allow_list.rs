//! The part of an exclusion that the program's own process takes on: Landlock, and the loss of capabilities.
//!
//! Under any Landlock rules a process can neither mount, nor look into another through `/proc` or `ptrace`.

use std::fs;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, LandlockStatus, Ruleset, RulesetAttr, RulesetCreatedAttr,
    path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs};

use super::{Barrier, Exclusion, route};
use crate::BoxError;

/// The first version in which a file cannot be emptied without a right to do so.
const NEEDED: ABI = ABI::V3;

/// What a program that runs as root keeps. None of these can undo a mount, or open a file by another way than its path.
const HARMLESS: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::NET_RAW);

pub(crate) fn restrict(exclusion: &Exclusion) -> Result<(), BoxError> {
    set_no_new_privs(true)?;
    match exclusion.barrier {
        Barrier::Mounts => allow_every_file()?,
        Barrier::Landlock => allow_the_rest(exclusion)?,
    }
    let kept = capabilities(None)?.permitted & HARMLESS;
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() })?;
    Ok(())
}

/// Rules that forbid no more than making a block device, where the kernel has Landlock.
fn allow_every_file() -> Result<(), BoxError> {
    Ruleset::default()
        // Before Linux 5.19, any rules would forbid moving a file to another folder, so there are none.
        .set_compatibility(CompatLevel::SoftRequirement)
        .handle_access(AccessFs::Refer)?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::MakeBlock)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::Refer))?
        .restrict_self()?;
    Ok(())
}

/// A right to a folder holds for all below it. So a folder on the way to an excluded path can only be listed,
/// and each of its other entries is granted by itself.
fn allow_the_rest(exclusion: &Exclusion) -> Result<(), BoxError> {
    let steps = route::steps(exclusion);
    let hidden = route::ends(&exclusion.hidden);
    let is_visible = |path: &&Path| !hidden.iter().any(|end| path.starts_with(end));
    let folders = steps.iter().map(PathBuf::as_path).chain([Path::new("/")]);
    let folders = folders.filter(|step| !step.is_symlink()).filter(is_visible);
    // A rule for a link would hold for its target.
    let beside = folders.flat_map(entries).filter(|entry| !steps.contains(entry) && !entry.is_symlink());
    let read_only = route::ends(&exclusion.read_only);
    let readable = read_only.iter().map(PathBuf::as_path).filter(is_visible);

    let all = AccessFs::from_all(NEEDED);
    let status = Ruleset::default()
        .handle_access(all)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(beside, all & !AccessFs::MakeBlock))?
        .add_rules(path_beneath_rules(readable, AccessFs::ReadFile))?
        .restrict_self()?;
    match status.landlock {
        LandlockStatus::Available { effective_abi, .. } if effective_abi >= NEEDED => Ok(()),
        _ => Err("that needs Linux 6.2 with Landlock on".into()),
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
