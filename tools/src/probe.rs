//! `logwheel probe`: asks a node for `/ready` or `/health`, so that an image needs no HTTP client.

use std::{
    io::{self, Read, Write},
    net::{SocketAddr, TcpStream, ToSocketAddrs},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, bail};

use crate::failure::{CommandResult, usage_error};

const ADDRESS_VARIABLE: &str = "KAFKA_METRICS_LISTEN";
const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_RESPONSE_BYTES: u64 = 4 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// What to ask.
    #[arg(default_value = "ready")]
    probe: Probe,
    /// The node's metrics.listen [default: the variable KAFKA_METRICS_LISTEN]
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Probe {
    /// Whether the node serves.
    Ready,
    /// Whether every core responds.
    Health,
}

pub fn execute(args: Args) -> CommandResult {
    let address = args.address.or_else(|| std::env::var(ADDRESS_VARIABLE).ok()).unwrap_or_default();
    let Some((host, Ok(port))) = address.trim().rsplit_once(':').map(|(host, port)| (host, port.parse())) else {
        return Err(usage_error(format!(
            "give the node's metrics.listen as --address HOST:PORT, or in {ADDRESS_VARIABLE}"
        )));
    };
    let host = match host.trim_matches(['[', ']']) {
        "" | "0.0.0.0" | "::" => "127.0.0.1",
        host => host,
    };
    let path = match args.probe {
        Probe::Ready => "/ready",
        Probe::Health => "/health",
    };
    let response = get(host, port, path).with_context(|| format!("cannot ask {address} for {path}"))?;
    match (response.split(' ').nth(1), response.split_once("\r\n\r\n")) {
        (Some("200"), _) => Ok(ExitCode::SUCCESS),
        (Some("503"), Some((_, reason))) => bail!("{address}: {}", reason.trim().escape_debug()),
        _ => bail!("{address} does not answer {path} as a Logwheel node does: is it the node's metrics.listen?"),
    }
}

fn get(host: &str, port: u16, path: &str) -> io::Result<String> {
    // IPv4 is preferred, as it is when the node binds the address.
    let address = (host, port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
    let mut stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    match stream.take(MAX_RESPONSE_BYTES).read_to_string(&mut response) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(io::ErrorKind::TimedOut.into()),
        read => read.map(|_| response),
    }
}
