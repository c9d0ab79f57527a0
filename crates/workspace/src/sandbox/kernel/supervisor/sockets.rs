//! Connecting a command's sockets: to the sandbox's own servers directly, and to all others through the proxy.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use libc::c_int;
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use socket2::{Domain, SockAddr, Socket, Type};

use super::caller::Caller;
use super::listeners::Owner;
use super::places::{Place, shown};
use super::syscalls::{Answer, DONE, Reply, errno};
use super::{Supervisor, lock};
use crate::sandbox::git::Change;
use crate::sandbox::{NetworkMode, paths};

const MAX_ADDRESS_BYTES: usize = size_of::<libc::sockaddr_storage>();
const MAX_HEAD_BYTES: usize = 8192;

/// Without namespaces, each socket is tied to the loopback device, so nothing reaches it from another machine. A datagram
/// needs no `connect` to reach one of the host's servers, such as its DNS, so UDP sockets cannot send at all.
pub fn loopback_socket(family: c_int, kind: c_int, protocol: c_int) -> Answer {
    let is_udp = match (kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK), protocol) {
        (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => false,
        (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => true,
        _ => return Err(Errno::PROTONOSUPPORT),
    };
    let socket = on_loopback(Socket::new(family.into(), kind.into(), None).map_err(errno)?)?;
    if is_udp {
        // It takes effect, although it reports that the socket is not connected.
        socket.shutdown(Shutdown::Write).ok();
    }
    Ok(Reply::File { file: socket.into(), closes_on_exec: kind & libc::SOCK_CLOEXEC != 0 })
}

fn on_loopback(socket: Socket) -> Result<Socket, Errno> {
    socket.bind_device(Some(b"lo")).map(|()| socket).map_err(errno)
}

impl Supervisor {
    /// A Unix socket's file is an entry like any other, and could stand for a repository's `refs`.
    pub(super) fn bind(&self, caller: Caller, socket: RawFd, address: u64, length: usize) -> Answer {
        let bytes = caller.bytes(address, length.min(MAX_ADDRESS_BYTES)).unwrap_or_default();
        let Some(name @ [1..=255, ..]) = bytes.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()) else {
            return Ok(Reply::Continue);
        };
        let target = self.target_at(caller.resolve(&socket_path(caller, name)?, false)?);
        if target.place == Place::Direct {
            return Ok(Reply::Continue);
        }
        let (credentials, guard) = (caller.credentials()?, lock(&self.guard));
        self.require(&guard, &target, Change::MakeSpecial)?;
        let (socket, (folder, name)) = (self.borrow(caller, socket)?, target.entry()?);
        // The socket will report this address, so the path is better where it fits. Under the lock, nothing on it moves.
        let address = SockAddr::unix(&target.real).ok().filter(|_| matches!(target.place, Place::Guarded(_)));
        let address =
            address.map_or_else(|| SockAddr::unix(paths::of_descriptor(&folder).join(name)), Ok).map_err(errno)?;
        // A socket's own mode becomes that of its file.
        rustix::fs::fchmod(&socket, credentials.mode(0o777)).ok();
        credentials.act(|| socket.bind(&address)).map(|()| DONE).map_err(errno)
    }

    pub(super) fn listen(&self, caller: Caller, socket: RawFd) -> Answer {
        if let Ok(found) = caller.descriptor(socket).metadata() {
            lock(&self.listeners).add_own(found.ino());
        }
        Ok(Reply::Continue)
    }

    pub(super) fn connect(&'static self, caller: Caller, socket: RawFd, address: u64, length: usize) -> Answer {
        let bytes = caller.bytes(address, length.min(MAX_ADDRESS_BYTES))?;
        let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        match c_int::from(u16::from_ne_bytes(*family)) {
            libc::AF_UNIX => self.connect_unix(caller, socket, rest),
            family @ (libc::AF_INET | libc::AF_INET6) => {
                self.connect_inet(caller, socket, inet_address(family, rest).ok_or(Errno::INVAL)?)
            }
            _ if self.plan.has_namespaces() => Ok(Reply::Continue),
            // The first dissolves a connection. A netlink socket talks to the kernel without one.
            libc::AF_UNSPEC => rustix::net::connect_unspec(self.borrow(caller, socket)?).map(|()| DONE),
            libc::AF_NETLINK => Ok(DONE),
            _ => Err(Errno::AFNOSUPPORT),
        }
    }

    fn connect_unix(&'static self, caller: Caller, socket: RawFd, name: &[u8]) -> Answer {
        let (address, file) = if let [0, name @ ..] = name {
            match lock(&self.listeners).of_abstract_name(name) {
                Owner::Sandbox => (SockAddr::unix(OsStr::from_bytes(&[&[0], name].concat())), None),
                Owner::Nobody | Owner::Host => return Err(Errno::CONNREFUSED),
            }
        } else {
            let target = self.target_at(caller.resolve(&socket_path(caller, name)?, true)?);
            let file = paths::open_exact(&target.real, OFlags::PATH).map_err(errno)?;
            if target.place == Place::Closed {
                let path = shown(&target.real);
                self.notes.explain(format!(
                    "The sandbox refused a connection to {path}, which is not in `sandbox.writable`."
                ));
                return Err(Errno::ACCESS);
            }
            (SockAddr::unix(paths::of_descriptor(&file)), Some(file))
        };
        let address = address.map_err(errno)?;
        self.connect_directly(caller, socket, move |socket| socket.connect(&address).map(|()| drop(file)))
    }

    fn connect_inet(&'static self, caller: Caller, socket: RawFd, address: SocketAddr) -> Answer {
        let ip = address.ip().to_canonical();
        let is_local = ip.is_loopback() || ip.is_unspecified();
        let proxy_port = self.proxy_port.filter(|&port| {
            !(is_local && port == address.port())
                && protocol_of(caller, socket).is_ok_and(|name| name.starts_with("TCP"))
        });
        let owner = || if is_local { lock(&self.listeners).of_port(address.port()) } else { Owner::Host };
        match proxy_port.map(|port| (port, owner())) {
            Some((_, Owner::Nobody)) => Err(Errno::CONNREFUSED),
            Some((port, Owner::Host)) => {
                let socket = self.borrow(caller, socket)?;
                self.in_background(caller, move || tunnel(&socket, port, address))
            }
            Some((_, Owner::Sandbox)) | None => {
                // The descriptor may have been swapped for a TCP socket since the look at it.
                let is_unchecked =
                    self.proxy_port.is_some_and(|port| !(is_local && port == address.port())) && proxy_port.is_none();
                self.connect_directly(caller, socket, move |socket| match socket.r#type()? {
                    Type::STREAM if is_unchecked => Err(Errno::ACCESS.into()),
                    _ => socket.connect(&address.into()),
                })
            }
        }
    }

    fn connect_directly(
        &'static self,
        caller: Caller,
        socket: RawFd,
        connect: impl FnOnce(&Socket) -> io::Result<()> + Send + 'static,
    ) -> Answer {
        // With another address, the command could still reach only what its namespaces hold.
        if self.plan.has_namespaces() && self.plan.network() != NetworkMode::Open {
            return Ok(Reply::Continue);
        }
        let socket = self.borrow(caller, socket)?;
        self.in_background(caller, move || connect(&socket).map(|()| DONE).map_err(errno))
    }

    /// The caller's socket. Docker forbids taking it, so there the caller gets a new one in its place, which lacks the
    /// options that were set on the old one.
    fn borrow(&self, caller: Caller, number: RawFd) -> Result<Socket, Errno> {
        let process = Pid::from_raw(caller.process()?.cast_signed()).ok_or(Errno::SRCH)?;
        match pidfd_open(process, PidfdFlags::empty()).and_then(|it| pidfd_getfd(it, number, PidfdGetfdFlags::empty()))
        {
            Err(Errno::PERM | Errno::NOSYS) => {}
            taken => return taken.map(Socket::from),
        }
        let new = |domain, kind| Socket::new(domain, kind, None).map_err(errno);
        let (protocol, flags) = (protocol_of(caller, number)?, caller.descriptor_flags(number)?);
        let domain = if protocol.ends_with("v6") { Domain::IPV6 } else { Domain::IPV4 };
        let kind = if protocol.starts_with("TCP") { Type::STREAM } else { Type::DGRAM };
        let socket = match protocol.as_str() {
            "UNIX-STREAM" => new(Domain::UNIX, Type::STREAM)?,
            "UNIX" => new(Domain::UNIX, Type::SEQPACKET)?,
            "TCP" | "TCPv6" | "UDP" | "UDPv6" if self.proxy_port.is_none() => new(domain, kind)?,
            "TCP" | "TCPv6" => on_loopback(new(domain, kind)?)?,
            _ => return Err(Errno::ACCESS),
        };
        // Of the options that are lost, this is the one that programs set before they connect.
        socket.set_tcp_nodelay(true).ok();
        socket.set_nonblocking(flags.contains(OFlags::NONBLOCK)).map_err(errno)?;
        self.listener.give(caller.call, socket.as_fd(), Some(number), flags.contains(OFlags::CLOEXEC))?;
        Ok(socket)
    }
}

/// The path in the field `sun_path`.
fn socket_path(caller: Caller, field: &[u8]) -> Result<PathBuf, Errno> {
    caller.absolute(libc::AT_FDCWD, OsStr::from_bytes(field.split(|&byte| byte == 0).next().unwrap_or_default()))
}

/// Such as `TCP`, `UDPv6` or `UNIX-STREAM`.
fn protocol_of(caller: Caller, socket: RawFd) -> Result<String, Errno> {
    let mut name = [0; 32];
    let length = rustix::fs::getxattr(caller.descriptor(socket), "system.sockprotoname", &mut name);
    let name = &name[..length.map_err(|_| Errno::NOTSOCK)?];
    Ok(String::from_utf8_lossy(name).trim_end_matches('\0').to_owned())
}

/// The fields of `sockaddr_in` or `sockaddr_in6` that follow the family.
fn inet_address(family: c_int, fields: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = fields.split_first_chunk()?;
    let ip = match family {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        _ => Ipv6Addr::from(*rest.get(4..)?.first_chunk::<16>()?).into(),
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes(*port)))
}

/// Connects `socket` to the proxy, which decides on `address` and then passes the bytes on.
fn tunnel(socket: &Socket, proxy_port: u16, address: SocketAddr) -> Answer {
    let proxy: IpAddr =
        if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv4Addr::LOCALHOST.to_ipv6_mapped().into() };
    let was_nonblocking = socket.nonblocking().map_err(errno)?;
    socket.set_nonblocking(false).map_err(errno)?;
    if address.is_ipv6() {
        socket.set_only_v6(false).ok();
    }
    let connected = socket.connect(&SocketAddr::new(proxy, proxy_port).into());
    let status = connected.map(|()| ask_proxy(socket, SocketAddr::new(address.ip().to_canonical(), address.port())));
    socket.set_nonblocking(was_nonblocking).map_err(errno)?;
    let refusal = match status.map_err(errno)?.as_deref() {
        Some("200") => return Ok(DONE),
        Some("403") => Errno::ACCESS,
        _ => Errno::CONNREFUSED,
    };
    rustix::net::connect_unspec(socket).ok();
    Err(refusal)
}

/// Returns the status of its answer. That is read byte by byte, since what follows it is the command's.
fn ask_proxy(mut socket: &Socket, address: SocketAddr) -> Option<String> {
    socket.write_all(format!("CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes()).ok()?;
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD_BYTES {
        socket.read_exact(&mut byte).ok()?;
        head.extend(byte);
    }
    String::from_utf8_lossy(&head).split(' ').nth(1).map(str::to_owned)
}
