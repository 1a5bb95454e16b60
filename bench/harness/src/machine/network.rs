//! Loopback and its congestion control.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use rustix::net::sockopt::{set_tcp_congestion, tcp_congestion};

/// Decides by the text alone, so that making a plan needs no name server.
pub fn is_loopback(address: &str) -> bool {
    let address = address.rsplit("://").next().unwrap_or(address).trim();
    address.starts_with("localhost:")
        || address.rfind(':') == Some(0)
        || address.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_loopback())
}

/// BBR's pacing timers cut the rate of large transfers on loopback by half or more.
pub fn distorts_loopback(congestion: &str) -> bool {
    congestion.starts_with("bbr")
}

/// Returns a congestion control that this user may choose in place of the default, if the default distorts loopback.
pub fn congestion_override() -> Option<&'static str> {
    // The probe is connected, because only a connected socket shows a congestion control that the route sets.
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).ok()?;
    let probe = TcpStream::connect(listener.local_addr().ok()?).ok()?;
    if !distorts_loopback(&tcp_congestion(&probe).ok()?) {
        return None;
    }
    ["cubic", "reno"].into_iter().find(|name| set_tcp_congestion(&probe, name).is_ok())
}
