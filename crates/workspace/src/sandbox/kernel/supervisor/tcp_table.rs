//! Asking the kernel which TCP sockets listen at a port, as sock_diag(7) describes.
//!
//! Each read of `/proc/net/tcp` walks the whole table of connections, which takes milliseconds even when it is empty.

use std::io::{self, Read, Write};

use libc::{AF_INET, AF_INET6, AF_NETLINK, IPPROTO_TCP, NETLINK_SOCK_DIAG, NLM_F_DUMP, NLM_F_REQUEST, c_int};
use socket2::{Socket, Type};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const LISTENING: u32 = 1 << 10;
/// A header and an `inet_diag_req_v2`.
const REQUEST_BYTES: usize = 72;
/// Places in a reply, which is a header and an `inet_diag_msg`.
const KIND_AT: usize = 4;
const PORT_AT: usize = 20;
const INODE_AT: usize = 84;
/// Where the last reply has its error number instead.
const ERROR_AT: usize = 16;

/// It stays with the network in which it was opened.
pub struct TcpTable(Socket);

impl TcpTable {
    pub fn open() -> io::Result<Self> {
        Socket::new(AF_NETLINK.into(), Type::DGRAM, Some(NETLINK_SOCK_DIAG.into())).map(Self)
    }

    /// The inodes of the sockets that listen at `port`, on any address.
    pub fn listening_at(&self, port: u16) -> io::Result<Vec<u64>> {
        Ok([self.ask(AF_INET, port)?, self.ask(AF_INET6, port)?].concat())
    }

    fn ask(&self, family: c_int, port: u16) -> io::Result<Vec<u64>> {
        (&self.0).write_all(&request(family, port))?;
        let (mut inodes, mut buffer) = (Vec::new(), [0; 8192]);
        loop {
            let length = (&self.0).read(&mut buffer)?;
            let mut replies = &buffer[..length];
            while !replies.is_empty() {
                if u16::from_ne_bytes(field(replies, KIND_AT)?) != SOCK_DIAG_BY_FAMILY {
                    let error = -i32::from_ne_bytes(field(replies, ERROR_AT)?);
                    return if error == 0 { Ok(inodes) } else { Err(io::Error::from_raw_os_error(error)) };
                }
                if field(replies, PORT_AT)? == port.to_be_bytes() {
                    inodes.push(u32::from_ne_bytes(field(replies, INODE_AT)?).into());
                }
                let length = u32::from_ne_bytes(field(replies, 0)?).next_multiple_of(4);
                replies = replies.get(length as usize..).unwrap_or_default();
            }
        }
    }
}

fn request(family: c_int, port: u16) -> Vec<u8> {
    let flags = (NLM_F_REQUEST | NLM_F_DUMP) as u16;
    let header =
        [&(REQUEST_BYTES as u32).to_ne_bytes()[..], &SOCK_DIAG_BY_FAMILY.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]];
    let wanted = [&[family as u8, IPPROTO_TCP as u8, 0, 0][..], &LISTENING.to_ne_bytes(), &port.to_be_bytes()];
    let mut request = [header.concat(), wanted.concat()].concat();
    request.resize(REQUEST_BYTES, 0);
    request
}

fn field<const N: usize>(reply: &[u8], at: usize) -> io::Result<[u8; N]> {
    reply.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or_else(|| io::ErrorKind::InvalidData.into())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_port_shows_its_listener_and_not_its_connections() {
        let (table, listener) = (TcpTable::open().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let address = listener.local_addr().unwrap();
        let client = TcpStream::connect(address).unwrap();
        assert_eq!(table.listening_at(address.port()).unwrap(), [rustix::fs::fstat(&listener).unwrap().st_ino]);
        assert!(table.listening_at(client.local_addr().unwrap().port()).unwrap().is_empty());
        assert!(table.listening_at(0).unwrap().is_empty());
    }
}
