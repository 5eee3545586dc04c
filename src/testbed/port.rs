//! Loopback ports for programs that bind their own.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// Below the range from which the kernel picks, so no outgoing connection takes a port while its server is down.
const RANGE: Range<u16> = 15_000..30_000;

/// A free TCP port that no other testbed, in any process, takes while this value lives.
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number serves as a machine-wide lock that dies with its holder.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        (0..1000).find_map(|_| Self::take(fastrand::u16(RANGE)).ok()).context("found no free loopback port")
    }

    fn take(number: u16) -> std::io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let lock = UdpSocket::bind(address)?;
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(address)?;
        Ok(Self { address, _lock: lock })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
