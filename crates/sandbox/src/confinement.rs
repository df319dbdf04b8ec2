//! Takes from this process all that its program was not granted: files and ports by Landlock, the rest by seccomp.

use landlock::{
    ABI, Access, AccessFs, AccessNet, LandlockStatus, NetPort, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
    path_beneath_rules,
};
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use crate::exclusion::allow_list;
use crate::{BoxError, Plan, SYSTEM_PATHS, Sandbox, system_calls};

/// The newest version whose rights are asked for. An older kernel enforces those that it has.
const WANTED: ABI = ABI::V6;

pub(crate) fn confine(plan: &Plan) -> Result<(), BoxError> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if let Some(exclusion) = &plan.exclusion {
        allow_list::restrict(exclusion)?;
    }
    let Some(sandbox) = &plan.sandbox else { return Ok(()) };
    for (resource, most) in [(Resource::Data, sandbox.memory), (Resource::Core, 0)] {
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })?;
    }
    let version = restrict_files_and_ports(plan, sandbox)?;
    // Before version 3 any file could be emptied, and before version 4 any port reached.
    let (needed, kernel) = if sandbox.ports.is_empty() { (ABI::V3, "6.2") } else { (ABI::V4, "6.7") };
    if version < needed {
        return Err(format!("that needs Linux {kernel} with Landlock on; `sandbox: none` runs it without one").into());
    }
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    system_calls::restrict(sandbox, version >= ABI::V6)
}

/// Applies Landlock, and returns the version that the kernel enforces.
fn restrict_files_and_ports(plan: &Plan, sandbox: &Sandbox) -> Result<ABI, BoxError> {
    let read = AccessFs::from_read(WANTED);
    let all = AccessFs::from_all(WANTED);
    let status = Ruleset::default()
        .handle_access(all)?
        .handle_access(AccessNet::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()?
        .add_rules(path_beneath_rules(SYSTEM_PATHS, read))?
        .add_rules(path_beneath_rules(sandbox.read.iter().chain([&plan.program]), read))?
        .add_rules(path_beneath_rules(["/dev/null"], AccessFs::ReadFile | AccessFs::WriteFile))?
        .add_rules(path_beneath_rules(&sandbox.write, all & !(AccessFs::MakeBlock | AccessFs::MakeChar)))?
        .add_rules(
            sandbox
                .ports
                .iter()
                .map(|port| Ok::<_, landlock::RulesetError>(NetPort::new(*port, AccessNet::ConnectTcp))),
        )?
        .restrict_self()?;
    Ok(match status.landlock {
        LandlockStatus::Available { effective_abi, .. } => effective_abi,
        _ => ABI::Unsupported,
    })
}
