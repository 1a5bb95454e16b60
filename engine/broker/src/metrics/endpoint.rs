//! `GET /metrics`, on a thread of its own, one scrape at a time.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use logwheel_runtime::Cores;

use super::exposition::render;
use crate::shard::Shard;

const MAX_REQUEST_BYTES: usize = 8 << 10;
const MAX_HEADERS: usize = 64;
/// For the request to arrive, and for each write of the reply.
const PATIENCE: Duration = Duration::from_secs(2);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn serve_metrics(listener: TcpListener, cores: Cores) {
    let serve = move || {
        for stream in listener.incoming() {
            if let Err(error) = stream.and_then(|stream| answer(stream, cores)) {
                tracing::debug!(%error, "a scrape failed");
                // Out of descriptors, the next accept would fail at once.
                thread::sleep(Duration::from_millis(10));
            }
        }
    };
    thread::Builder::new().name("metrics".to_owned()).spawn(serve).expect("cannot start a thread");
}

fn answer(mut stream: TcpStream, cores: Cores) -> io::Result<()> {
    let (status, content_type, body) = if asks_for_metrics(&mut stream)? {
        ("200 OK", OPEN_METRICS, scrape(cores))
    } else {
        ("404 Not Found", "text/plain", "Only GET /metrics is served here.\n".to_owned())
    };
    stream.set_write_timeout(Some(PATIENCE))?;
    let head = format!("HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{head}\r\nConnection: close\r\n\r\n{body}").as_bytes())
}

fn asks_for_metrics(stream: &mut TcpStream) -> io::Result<bool> {
    let (mut bytes, mut length, deadline) = ([0; MAX_REQUEST_BYTES], 0, Instant::now() + PATIENCE);
    loop {
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match stream.read(&mut bytes[length..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => length += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&bytes[..length]).map_err(io::Error::other)?.is_complete() {
            return Ok(request.method == Some("GET")
                && request.path.and_then(|path| path.split('?').next()) == Some("/metrics"));
        }
    }
}

fn scrape(cores: Cores) -> String {
    let ask = |core| {
        let (reply, snapshot) = mpsc::channel();
        cores.post(core, move || drop(reply.send(Shard::current().snapshot())));
        snapshot
    };
    let pending: Vec<_> = (0..cores.count()).map(ask).collect();
    render(pending.iter().flat_map(mpsc::Receiver::recv).collect())
}
