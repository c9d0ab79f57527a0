//! Giving the sandbox processes, mounts and a network of its own.

use std::fs;
use std::io;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;

use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::mounts;
use super::plan::Plan;
use crate::sandbox::NetworkMode;

/// Makes the caller's next child the first process of a new namespace.
pub fn before_fork() -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    // In a user namespace, root would lose the files of all other users.
    if user.is_root() {
        return unshare(UnshareFlags::NEWPID);
    }
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWPID)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw()))?;
    fs::write("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw()))
}

/// Call this in that child.
pub fn enter(plan: &Plan) -> io::Result<()> {
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC)?;
    mounts::replace_root(plan)?;
    if plan.network() != NetworkMode::Open {
        unshare(UnshareFlags::NEWNET)?;
        start_loopback()?;
    }
    Ok(())
}

#[allow(unsafe_code, reason = "the wrapper is unsafe for the sake of a flag that is not used here")]
fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: the table of descriptors stays as it is.
    Ok(unsafe { unshare_unsafe(flags) }?)
}

#[allow(unsafe_code, reason = "no safe wrapper sets an interface's flags")]
fn start_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short },
    };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    // SAFETY: the request is of the type that this call reads, and outlives it.
    let result = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as libc::Ioctl, &raw const request) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
