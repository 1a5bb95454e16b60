//! Dials a broker: TCP, TLS, the negotiation of API versions (KIP-35), and SASL.

use std::{
    io,
    net::{SocketAddr, TcpStream, ToSocketAddrs},
    time::Duration,
};

use logwheel_protocol::{client::RequestWriter, messages::ApiVersionsRequest};
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};

use super::{
    blocking::{BlockingConnection, CLOSED},
    security::Security,
};
use crate::error::{ClientError, check_code};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// Where a cluster is, and how to talk to it.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// Addresses of the form `HOST:PORT`. The first that answers is used.
    pub bootstrap: Vec<String>,
    pub client_id: String,
    pub security: Security,
    /// The TCP congestion control, or `None` for the system's default.
    pub congestion: Option<String>,
    /// A blocking call fails once its broker has been silent for this long.
    pub reply_timeout: Duration,
}

impl Endpoint {
    /// Takes a comma-separated list of addresses, as `bootstrap.servers` does. As in Kafka's tools, `:9092` is on this
    /// host.
    pub fn new(bootstrap: &str) -> Self {
        let addresses = bootstrap.split(',').map(str::trim).filter(|address| !address.is_empty());
        let host_and_port = |address: &str| match address.rsplit("://").next().unwrap_or(address) {
            port if port.rfind(':') == Some(0) => format!("localhost{port}"),
            address => address.to_owned(),
        };
        Self {
            bootstrap: addresses.map(host_and_port).collect(),
            client_id: "logwheel-bench".to_owned(),
            security: Security::default(),
            congestion: None,
            reply_timeout: DEFAULT_REPLY_TIMEOUT,
        }
    }

    pub fn dial_any(&self, addresses: &[String]) -> Result<BlockingConnection, ClientError> {
        let mut result = Err(ClientError::Invalid("no broker is named: give a HOST:PORT".to_owned()));
        for address in addresses {
            result = result.or_else(|_| self.dial(address));
        }
        result
    }

    pub fn dial(&self, address: &str) -> Result<BlockingConnection, ClientError> {
        let unreachable = |cause| ClientError::Unreachable { address: address.to_owned(), cause };
        let candidates = address.to_socket_addrs().map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidInput => ClientError::Invalid(format!("{address:?} is not a broker's HOST:PORT")),
            _ => unreachable(cause),
        })?;
        let mut socket = Err(io::Error::from(io::ErrorKind::AddrNotAvailable));
        for candidate in candidates {
            socket = socket.or_else(|_| self.connect(candidate));
        }
        let stream = self.security.protect(socket.map_err(unreachable)?, address)?;
        let close_reason = match self.security {
            Security { tls: None, sasl: None } => "it closed the connection; does it expect TLS or SASL?",
            Security { sasl: None, .. } => "it closed the connection; does it expect SASL?",
            _ => CLOSED,
        };
        let writer = RequestWriter::new(&self.client_id);
        let mut connection =
            BlockingConnection { address: address.to_owned(), stream, writer, session: None, close_reason };
        let versions = connection.call(&ApiVersionsRequest::default())?;
        check_code(versions.error_code, None, format_args!("list its API versions"))?;
        connection.writer.set_api_versions(&versions);
        self.security.authenticate(&mut connection)?;
        connection.stream.socket().set_read_timeout(Some(self.reply_timeout))?;
        Ok(connection)
    }

    fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = TcpStream::from(rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?);
        // The congestion control is set before connecting, because a socket that starts under BBR keeps its pacing
        // under any later control.
        if let Some(congestion) = &self.congestion {
            sockopt::set_tcp_congestion(&socket, congestion)?;
        }
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        // The send timeout bounds `connect` too.
        socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
        match rustix::net::connect(&socket, &address) {
            Err(rustix::io::Errno::INPROGRESS) => Err(io::ErrorKind::TimedOut.into()),
            connected => Ok(connected.map(|()| socket)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_alone_is_on_this_host() {
        let endpoint = Endpoint::new(":9092, PLAINTEXT://:9093,[::1]:9094,broker:9095");
        assert_eq!(endpoint.bootstrap, ["localhost:9092", "localhost:9093", "[::1]:9094", "broker:9095"]);
    }
}
