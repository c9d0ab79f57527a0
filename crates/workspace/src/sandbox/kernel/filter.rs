//! Which of a command's system calls are refused, and which go to the supervisor.

use libc::*;

use super::bpf::Action::{Allow, Fail, Supervise};
use super::bpf::{Filter, equals, has, masked};
use super::plan::Plan;
use crate::sandbox::NetworkMode;

/// Calls that `libc` does not name on every architecture. New calls have one number on all of them.
pub const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
/// Any later call might change a file in a way that the supervisor does not know, as the next one does.
const NEWEST_CALL: c_long = 468;

const FS_IOC_FSSETXATTR: u32 = 0x401c_5820;
const FS_IOC_ENABLE_VERITY: u32 = 0x4080_6685;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;
const F_SETOWN_EX: c_int = 15;
const IOPRIO_WHO_PROCESS: c_int = 1;
const SOCKET_TYPE: c_int = 0xf;

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER_FILE_CALLS: &[c_long] = &[
    SYS_creat, SYS_mkdir, SYS_mknod, SYS_unlink, SYS_rmdir, SYS_rename, SYS_renameat, SYS_link, SYS_symlink,
    SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
];
#[cfg(target_arch = "aarch64")]
const OLDER_FILE_CALLS: &[c_long] = &[SYS_renameat];
#[cfg(target_arch = "riscv64")]
const OLDER_FILE_CALLS: &[c_long] = &[];

#[rustfmt::skip]
const FILE_CALLS: &[c_long] = &[
    SYS_mkdirat, SYS_mknodat, SYS_unlinkat, SYS_renameat2, SYS_linkat, SYS_symlinkat, SYS_truncate,
    SYS_fchmod, SYS_fchmodat, SYS_FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
];

/// Each of these acts on the process that its first argument names.
pub const ON_A_PROCESS: &[c_long] =
    &[SYS_prlimit64, SYS_sched_setaffinity, SYS_sched_setscheduler, SYS_sched_setparam, SYS_sched_setattr];
pub const SIGNALS: &[c_long] = &[SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo];

#[rustfmt::skip]
const SYSTEM_V: &[c_long] = &[
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
];

pub fn build(plan: &Plan) -> Vec<sock_filter> {
    let mut filter = Filter::new(NEWEST_CALL);
    files(&mut filter, plan);
    sockets(&mut filter, plan);
    if !plan.has_namespaces() {
        other_processes(&mut filter, plan);
    }
    // A ring makes calls that no filter sees, and the keyrings are the user's. Programs do without all of these.
    let absent =
        [SYS_io_uring_setup, SYS_openat2, SYS_SETXATTRAT, SYS_REMOVEXATTRAT, SYS_keyctl, SYS_add_key, SYS_request_key];
    filter.always(&absent, Fail(ENOSYS));
    filter.finish()
}

fn files(filter: &mut Filter, plan: &Plan) {
    let mut open = |call, flags| {
        filter.when(call, &[has(flags, O_PATH)], Allow);
        if !plan.supervises_reads {
            filter.when(call, &[masked(flags, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY)], Allow);
        }
        filter.always(&[call], Supervise);
    };
    open(SYS_openat, 2);
    #[cfg(target_arch = "x86_64")]
    open(SYS_open, 1);
    filter.always(FILE_CALLS, Supervise);
    filter.always(OLDER_FILE_CALLS, Supervise);
    // These change a file through a descriptor that is open only for reading.
    for request in [FS_IOC_SETFLAGS as u32, FS_IOC_FSSETXATTR, FS_IOC_ENABLE_VERITY] {
        filter.when(SYS_ioctl, &[equals(1, request.cast_signed())], Fail(EOPNOTSUPP));
    }
}

fn sockets(filter: &mut Filter, plan: &Plan) {
    filter.always(&[SYS_bind, SYS_listen, SYS_connect], Supervise);
    if !plan.has_namespaces() {
        // A datagram can be sent to any socket of the host's, without a `connect`.
        for call in [SYS_socket, SYS_socketpair] {
            for kind in [SOCK_DGRAM, SOCK_RAW] {
                filter.when(call, &[equals(0, AF_UNIX), masked(1, SOCKET_TYPE, kind)], Fail(EAFNOSUPPORT));
            }
        }
    }
    if plan.network() == NetworkMode::Open {
        return;
    }
    for family in [AF_UNIX, AF_NETLINK] {
        filter.when(SYS_socket, &[equals(0, family)], Allow);
    }
    if plan.network() == NetworkMode::Proxied {
        for family in [AF_INET, AF_INET6] {
            filter.when(SYS_socket, &[equals(0, family)], if plan.has_namespaces() { Allow } else { Supervise });
        }
        // TCP Fast Open connects while it sends.
        for (call, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
            filter.when(call, &[has(flags, MSG_FASTOPEN)], Fail(EOPNOTSUPP));
        }
    }
    filter.always(&[SYS_socket], Fail(EACCES));
}

/// What the namespaces for processes and for IPC would keep apart.
fn other_processes(filter: &mut Filter, plan: &Plan) {
    for &call in ON_A_PROCESS {
        filter.when(call, &[equals(0, 0)], Allow);
        filter.always(&[call], Supervise);
    }
    // These can also name all of a user's processes.
    for (call, one_process) in [(SYS_setpriority, PRIO_PROCESS as c_int), (SYS_ioprio_set, IOPRIO_WHO_PROCESS)] {
        filter.when(call, &[equals(0, one_process)], Supervise);
        filter.always(&[call], Fail(EPERM));
    }
    filter.always(SYSTEM_V, Supervise);
    filter.always(&[SYS_mq_open, SYS_mq_unlink], Fail(ENOSYS));
    if plan.supervises_signals {
        filter.always(SIGNALS, Supervise);
        filter.always(&[SYS_pidfd_send_signal], Fail(ENOSYS));
        // A file's owner is sent a signal when the file is ready.
        filter.when(SYS_fcntl, &[equals(1, F_SETOWN)], Supervise);
        for (call, request) in [(SYS_fcntl, F_SETOWN_EX), (SYS_ioctl, FIOSETOWN), (SYS_ioctl, SIOCSPGRP)] {
            filter.when(call, &[equals(1, request)], Fail(EPERM));
        }
    }
}
