//! Watches one program's process group, and ends it with the program, the gateway, or a limit.

use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::process::ExitCode;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use crate::{BECOME, Fault, Plan, Sandbox, own_binary};

const POLL: Duration = Duration::from_millis(100);

/// What a shell adds to the number of the signal that ended a program.
const SIGNALLED: i32 = 128;

pub(crate) fn stop(supervisor: &Child) {
    pid_of(supervisor).into_iter().for_each(|pid| _ = kill_process(pid, Signal::TERM));
}

pub(crate) fn supervise(written: &str, gateway: &str) -> Result<ExitCode, Fault> {
    let (plan, gateway): (Plan, u32) = (serde_json::from_str(written)?, gateway.parse()?);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut stopped = signal(SignalKind::terminate())?;
        let mut program = Command::new(own_binary()?).args([BECOME, written]).process_group(0).spawn()?;
        let group = pid_of(&program).ok_or("it has no process id")?;
        let is_due = tokio::select! {
            _ = program.wait() => false,
            _ = stopped.recv() => true,
            excess = watch(&plan, group, gateway) => {
                excess.inspect(|excess| eprintln!("\nreach: the program was ended, because it {excess}"));
                excess.is_none()
            }
        };
        if is_due && !plan.grace.is_zero() {
            _ = kill_process_group(group, Signal::TERM);
            _ = timeout(plan.grace, program.wait()).await;
        }
        _ = kill_process_group(group, Signal::KILL);
        let status = program.wait().await?;
        Ok(ExitCode::from(status.code().unwrap_or(SIGNALLED + status.signal().unwrap_or(0)) as u8))
    })
}

/// Returns only if the program could not be started.
pub(crate) fn become_program(written: &str) -> Result<ExitCode, Fault> {
    let plan: Plan = serde_json::from_str(written)?;
    #[cfg(target_os = "linux")]
    crate::confinement::confine(&plan).map_err(|why| format!("its sandbox cannot be enforced: {why}"))?;
    #[cfg(not(target_os = "linux"))]
    if plan.sandbox.is_some() {
        return Err("a sandbox can be enforced only on Linux; `sandbox: none` runs it without one".into());
    }
    let error = std::process::Command::new(&plan.program).args(&plan.arguments).exec();
    let hint = plan.sandbox.as_ref().map_or("", |_| "; `sandbox.read` must cover its interpreter and libraries");
    Err(format!("{}: {error}{hint}", plan.program.display()).into())
}

/// Ends when the gateway is gone, or with the limit that the program has passed.
async fn watch(plan: &Plan, group: Pid, gateway: u32) -> Option<&'static str> {
    let started = Instant::now();
    while parent_id() == gateway {
        sleep(POLL).await;
        if plan.time.is_some_and(|time| started.elapsed() > time) {
            return Some("ran past its `timeout`");
        }
        if let Some(excess) = plan.sandbox.as_ref().and_then(|sandbox| excess(sandbox, group)) {
            return Some(excess);
        }
    }
    None
}

/// The kernel's own limits are for one process or for a whole user, so those of a group are counted here.
fn excess(sandbox: &Sandbox, group: Pid) -> Option<&'static str> {
    let group = group.to_string();
    let pages_of = |process: &str| {
        let status = std::fs::read(format!("/proc/{process}/stat")).ok()?;
        // The fields follow the program's name, which may hold anything.
        let fields: Vec<&str> =
            str::from_utf8(status.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().collect();
        (*fields.get(2)? == group).then(|| fields.get(21)?.parse::<u64>().ok())?
    };
    let members: Vec<u64> = match sandbox.children {
        0 => pages_of(&group).into_iter().collect(),
        _ => std::fs::read_dir("/proc")
            .ok()?
            .flatten()
            .filter_map(|entry| pages_of(entry.file_name().to_str()?))
            .collect(),
    };
    if members.len() > sandbox.children as usize + 1 {
        return Some("started more processes than `sandbox.children`");
    }
    (members.iter().sum::<u64>() * rustix::param::page_size() as u64 > sandbox.memory)
        .then_some("took more than `sandbox.memory`")
}

fn pid_of(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}
