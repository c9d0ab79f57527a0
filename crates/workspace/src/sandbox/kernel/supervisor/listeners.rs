//! Who listens at an address: the sandbox, the host, or nobody.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;

use super::tcp_table::TcpTable;

/// A socket that listens has these flags in the kernel's table of Unix sockets.
const ACCEPTING: &str = "00010000";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    Nobody,
    Sandbox,
    Host,
}

#[derive(Default)]
pub struct Listeners {
    /// The table of each network, with the sandbox's last.
    networks: Vec<(u64, io::Result<TcpTable>)>,
    /// The inode of each socket on which a command has listened.
    own: HashSet<u64>,
}

impl Listeners {
    pub fn watch_this_network(&mut self) {
        let network = std::fs::metadata("/proc/self/ns/net").map_or(0, |found| found.ino());
        if self.networks.iter().all(|(known, _)| *known != network) {
            self.networks.push((network, TcpTable::open()));
        }
    }

    pub fn add_own(&mut self, inode: u64) {
        self.own.insert(inode);
    }

    /// Where the sandbox has a network of its own, its listeners stand before the host's. A port of which
    /// nothing can be learned counts as the host's, so that the proxy decides on it.
    pub fn of_port(&self, port: u16) -> Owner {
        let in_network = |(_, table): &(u64, io::Result<TcpTable>)| {
            let inodes = table.as_ref().ok().and_then(|table| table.listening_at(port).ok());
            inodes.map_or(Owner::Host, |inodes| self.owner(inodes.into_iter()))
        };
        self.networks.iter().rev().map(in_network).find(|owner| *owner != Owner::Nobody).unwrap_or(Owner::Nobody)
    }

    /// Of a Unix socket that has a name and no file.
    pub fn of_abstract_name(&self, name: &[u8]) -> Owner {
        let Ok(table) = File::open("/proc/self/net/unix") else { return Owner::Nobody };
        let shown = format!("@{}", String::from_utf8_lossy(name).replace('\0', "@"));
        let named = rows(table).filter(|row| row.len() > 7 && row[3] == ACCEPTING && row[7..].join(" ") == shown);
        self.owner(named.map(|row| row[6].parse().unwrap_or(0)))
    }

    fn owner(&self, inodes: impl Iterator<Item = u64>) -> Owner {
        inodes.fold(Owner::Nobody, |so_far, inode| match so_far {
            Owner::Nobody | Owner::Sandbox if self.own.contains(&inode) => Owner::Sandbox,
            _ => Owner::Host,
        })
    }
}

fn rows(table: File) -> impl Iterator<Item = Vec<String>> {
    let lines = BufReader::new(table).split(b'\n').map_while(Result::ok).skip(1);
    lines.map(|line| String::from_utf8_lossy(&line).split_whitespace().map(str::to_owned).collect())
}
