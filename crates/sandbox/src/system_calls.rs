//! The system calls by which a program could get round Landlock, or leave its process group.

use std::collections::BTreeMap;

use libc::{c_int, c_long};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::{BoxError, Sandbox};

/// Calls that are newer than some of `libc`'s tables. Their numbers are the same on every architecture.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;

#[rustfmt::skip]
const DENIED: [c_long; 35] = [
    libc::SYS_setsid, libc::SYS_setpgid, libc::SYS_unshare, libc::SYS_setns, libc::SYS_listen,
    libc::SYS_io_uring_setup, libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_userfaultfd, libc::SYS_ptrace,
    libc::SYS_add_key, libc::SYS_request_key, libc::SYS_keyctl,
    libc::SYS_shmget, libc::SYS_shmat, libc::SYS_msgget, libc::SYS_msgsnd, libc::SYS_msgrcv, libc::SYS_semget, libc::SYS_memfd_create,
    // Landlock does not guard a file's mode, owner, times and attributes.
    libc::SYS_utimensat, libc::SYS_fchmod, libc::SYS_fchmodat, FCHMODAT2, libc::SYS_fchown, libc::SYS_fchownat,
    libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr, SETXATTRAT,
    libc::SYS_removexattr, libc::SYS_lremovexattr, libc::SYS_fremovexattr, REMOVEXATTRAT, libc::SYS_setpriority,
];

/// The older calls for modes, owners and times, which newer architectures lack.
#[cfg(target_arch = "x86_64")]
const OLD_METADATA: &[c_long] =
    &[libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown, libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat];
#[cfg(not(target_arch = "x86_64"))]
const OLD_METADATA: &[c_long] = &[];

/// The older calls for forking, which they lack too.
#[cfg(target_arch = "x86_64")]
const OLD_FORKS: &[c_long] = &[libc::SYS_fork, libc::SYS_vfork];
#[cfg(not(target_arch = "x86_64"))]
const OLD_FORKS: &[c_long] = &[];

/// Marks a call of the x32 ABI, which would otherwise pass under another number.
const X32: c_long = if cfg!(target_arch = "x86_64") { 0x4000_0000 } else { 0 };

const SOCKET_TYPE_MASK: u64 = 0xf;

/// A call is denied if all the tests of one of its cases hold, or if it has no cases.
type Cases = Vec<Vec<(u8, SeccompCmpOp, c_int)>>;

/// Installs the seccomp filters. Unless Landlock `scopes_signals`, the program can signal only its own threads.
pub(crate) fn restrict(sandbox: &Sandbox, scopes_signals: bool) -> Result<(), BoxError> {
    use SeccompCmpOp::{MaskedEq, Ne};
    let has = |argument, flag: c_int| vec![vec![(argument, MaskedEq(flag as u64), flag)]];
    let of_type = |kind| vec![(1, MaskedEq(SOCKET_TYPE_MASK), kind)];
    let mut denied: BTreeMap<c_long, Cases> =
        DENIED.iter().chain(OLD_METADATA).map(|call| (*call, Vec::new())).collect();
    // Without ports every socket is denied, and with ports all but those of TCP.
    let mut sockets = Cases::new();
    if !sandbox.ports.is_empty() {
        sockets.extend([libc::SOCK_DGRAM, libc::SOCK_RAW, libc::SOCK_SEQPACKET].map(of_type));
        sockets.push(vec![(0, Ne, libc::AF_INET), (0, Ne, libc::AF_INET6)]);
        sockets.push(vec![(2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)]);
    }
    denied.extend([
        (libc::SYS_socket, sockets),
        // One of a pair of datagram sockets can send to any other, and TCP Fast Open connects without `connect`.
        (libc::SYS_socketpair, [libc::SOCK_DGRAM, libc::SOCK_RAW].map(of_type).into()),
        (libc::SYS_sendto, has(3, libc::MSG_FASTOPEN)),
        (libc::SYS_sendmsg, has(2, libc::MSG_FASTOPEN)),
        (libc::SYS_sendmmsg, has(3, libc::MSG_FASTOPEN)),
        (libc::SYS_prlimit64, vec![vec![(0, Ne, 0)]]),
        (libc::SYS_clone, has(0, libc::CLONE_NEWUSER)),
    ]);
    if sandbox.children == 0 {
        denied.insert(libc::SYS_clone, vec![vec![(0, MaskedEq(libc::CLONE_THREAD as u64), 0)]]);
        denied.extend(OLD_FORKS.iter().map(|call| (*call, Vec::new())));
    }
    if !scopes_signals {
        let whole = [
            libc::SYS_kill,
            libc::SYS_tkill,
            libc::SYS_pidfd_send_signal,
            libc::SYS_rt_sigqueueinfo,
            libc::SYS_rt_tgsigqueueinfo,
        ];
        denied.extend(whole.map(|call| (call, Vec::new())));
        denied.insert(libc::SYS_tgkill, vec![vec![(0, Ne, std::process::id().try_into()?)]]);
    }
    // A filter cannot read the flags of `clone3`. Told that there is no such call, a program uses `clone`.
    apply([(libc::SYS_clone3, Vec::new())].into(), libc::ENOSYS)?;
    apply(denied, libc::EPERM)
}

fn apply(denied: BTreeMap<c_long, Cases>, error: c_int) -> Result<(), BoxError> {
    let mut rules = BTreeMap::new();
    for (call, cases) in denied {
        let test = |(argument, comparison, value): (u8, _, c_int)| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value as u64)
        };
        let rule = |case: Vec<_>| SeccompRule::new(case.into_iter().map(test).collect::<Result<_, _>>()?);
        rules.insert(call | X32, Vec::new());
        rules.insert(call, cases.into_iter().map(rule).collect::<Result<_, _>>()?);
    }
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(error.cast_unsigned()),
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
