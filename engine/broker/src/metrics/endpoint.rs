//! The HTTP server of `metrics.listen`. One thread serves every connection and waits for none, and a second renders pages.

use std::{collections::VecDeque, io, time::Duration};

use bytes::{Buf, Bytes};
use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::{JoinHandle, spawn_blocking, yield_now},
    time::{sleep, timeout},
};

use super::{
    exposition::render,
    monitor::{Monitor, STALL_TIMEOUT},
};

const MAX_REQUEST_BYTES: usize = 8 << 10;
const MAX_HEADERS: usize = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(10);
/// These connections have yet to send their request, or wait for room among the scrapes.
const MAX_NEW_CONNECTIONS: usize = 32;
const MAX_SCRAPES_PER_PAGE: usize = 8;
const MAX_PAGES_IN_FLIGHT: usize = 3;
/// Beside the pages that are being sent, one is being rendered and the scrapes of another are queued.
pub(crate) const MAX_ENDPOINT_CONNECTIONS: usize =
    MAX_NEW_CONNECTIONS + (MAX_PAGES_IN_FLIGHT + 2) * MAX_SCRAPES_PER_PAGE;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone)]
struct Response {
    status: &'static str,
    content_type: &'static str,
    body: Bytes,
}

/// When a task is added to a full set, the oldest is ended. Clients that are slow or silent thus never keep a new one out.
struct NewestTasks {
    tasks: VecDeque<JoinHandle<()>>,
    limit: usize,
}

pub(crate) fn serve_metrics(
    listener: std::net::TcpListener,
    monitor: &'static Monitor,
    is_broker: bool,
) -> io::Result<()> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().max_blocking_threads(1).thread_name("metrics-render").build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    let (scrapes, queued) = mpsc::channel(MAX_SCRAPES_PER_PAGE);
    runtime.spawn(monitor.ping_threads());
    runtime.spawn(answer_scrapes(queued, monitor));
    if !is_broker {
        runtime.spawn(monitor.mark_serving_when_caught_up());
    }
    let serve = move || runtime.block_on(accept_connections(listener, monitor, scrapes));
    std::thread::Builder::new().name("metrics".to_owned()).spawn(serve).map(drop)
}

async fn accept_connections(listener: TcpListener, monitor: &'static Monitor, scrapes: mpsc::Sender<TcpStream>) {
    let mut connections = NewestTasks::new(MAX_NEW_CONNECTIONS);
    loop {
        match listener.accept().await {
            Ok((stream, _)) => connections.spawn(answer(stream, monitor, scrapes.clone())),
            // If the process is out of file descriptors, the next accept would fail at once.
            Err(_) => sleep(ACCEPT_BACKOFF).await,
        }
        // A request that has arrived is answered before a burst of connections can displace it.
        yield_now().await;
    }
}

async fn answer(mut stream: TcpStream, monitor: &Monitor, scrapes: mpsc::Sender<TcpStream>) {
    let Ok(Ok((method, path))) = timeout(REQUEST_TIMEOUT, read_request(&mut stream)).await else { return };
    let response = match (&*method, &*path) {
        ("GET", "/metrics") => return drop(scrapes.send(stream).await),
        ("GET" | "HEAD", "/health") => Response::of_probe(monitor.health()),
        ("GET" | "HEAD", "/ready") => Response::of_probe(monitor.readiness()),
        _ => Response::text("404 Not Found", "Only GET /metrics, /health and /ready are served here.\n"),
    };
    response.send(stream, method != "HEAD").await;
}

/// Returns the method, and the path without its query.
async fn read_request(stream: &mut TcpStream) -> io::Result<(String, String)> {
    let mut bytes = vec![0; MAX_REQUEST_BYTES];
    let mut length = 0;
    loop {
        match stream.read(&mut bytes[length..]).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => length += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&bytes[..length]).map_err(io::Error::other)?.is_complete() {
            let path = request.path.and_then(|path| path.split('?').next());
            return Ok((request.method.unwrap_or_default().to_owned(), path.unwrap_or_default().to_owned()));
        }
    }
}

/// The scrapes that have waited share a page, which is newer than each of their requests.
async fn answer_scrapes(mut queued: mpsc::Receiver<TcpStream>, monitor: &Monitor) {
    let mut pages = NewestTasks::new(MAX_PAGES_IN_FLIGHT);
    let mut streams = Vec::new();
    while queued.recv_many(&mut streams, MAX_SCRAPES_PER_PAGE).await > 0 {
        let response = scrape(monitor).await.unwrap_or_else(|reason| Response::of_probe(Err(reason)));
        let sending = join_all(streams.drain(..).map(|stream| response.clone().send(stream, true)));
        pages.spawn(async { drop(sending.await) });
    }
}

async fn scrape(monitor: &Monitor) -> Result<Response, &'static str> {
    // A core that hangs is sent no further jobs.
    monitor.health()?;
    let snapshot = timeout(STALL_TIMEOUT, monitor.snapshot()).await.map_err(|_| "A core does not answer.\n")?;
    let page = spawn_blocking(|| render(snapshot)).await.expect("a panic ends the process");
    Ok(Response { status: "200 OK", content_type: OPEN_METRICS, body: page.into() })
}

impl Response {
    fn text(status: &'static str, body: &'static str) -> Self {
        Self { status, content_type: "text/plain", body: body.into() }
    }

    fn of_probe(outcome: Result<(), &'static str>) -> Self {
        match outcome {
            Ok(()) => Self::text("200 OK", "OK\n"),
            Err(reason) => Self::text("503 Service Unavailable", reason),
        }
    }

    async fn send(self, mut stream: TcpStream, has_body: bool) {
        let Self { status, content_type, body } = self;
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
            body.len()
        );
        let mut bytes = Bytes::from(head).chain(if has_body { body } else { Bytes::new() });
        let _ = timeout(RESPONSE_TIMEOUT, stream.write_all_buf(&mut bytes)).await;
    }
}

impl NewestTasks {
    fn new(limit: usize) -> Self {
        Self { tasks: VecDeque::new(), limit }
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.retain(|task| !task.is_finished());
        if self.tasks.len() == self.limit
            && let Some(oldest) = self.tasks.pop_front()
        {
            oldest.abort();
        }
        self.tasks.push_back(tokio::spawn(task));
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::SocketAddr,
        time::Instant,
    };

    use futures_util::{FutureExt, future::BoxFuture};
    use logwheel_cluster::{MetadataLog, Quorum};
    use tokio::sync::watch;

    use super::*;
    use crate::{
        config::BrokerConfig,
        metrics::{BrokerSnapshot, MonitoredCores},
    };

    /// These cores answer only while the flag is true.
    struct PausableCores(watch::Receiver<bool>);

    impl MonitoredCores for PausableCores {
        fn ping(&self) -> BoxFuture<'static, ()> {
            let mut is_running = self.0.clone();
            async move { drop(is_running.wait_for(|is_running| *is_running).await) }.boxed()
        }

        fn snapshot(&self) -> BoxFuture<'static, BrokerSnapshot> {
            self.ping().map(|()| BrokerSnapshot::default()).boxed()
        }
    }

    fn status(address: SocketAddr, path: &str) -> u16 {
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        let mut reply = String::new();
        stream.write_all(format!("GET {path} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply.split(' ').nth(1).unwrap().parse().unwrap()
    }

    #[test]
    fn probes_follow_the_start_a_core_that_hangs_and_the_stop() {
        let home = tempfile::tempdir().unwrap();
        let config = BrokerConfig::new([]).unwrap().0.for_quorum(uuid::Uuid::new_v4(), None);
        let log = MetadataLog::open(config, &home.path().join("metadata.redb"), false).unwrap();
        let monitor = Monitor::new(1, Quorum::start(log, None).unwrap());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        serve_metrics(listener, monitor, true).unwrap();
        let statuses = || ["/health", "/ready", "/metrics"].map(|path| status(address, path));
        let await_health = |wanted| {
            let start = Instant::now();
            while status(address, "/health") != wanted {
                assert!(start.elapsed() < Duration::from_secs(60));
                std::thread::sleep(Duration::from_millis(20));
            }
        };
        assert_eq!(statuses(), [200, 503, 200]);

        let (is_running, cores) = watch::channel(true);
        monitor.add_cores(PausableCores(cores));
        monitor.mark_serving();
        assert_eq!(statuses(), [200, 200, 200]);

        is_running.send_replace(false);
        await_health(503);
        assert_eq!(statuses(), [503, 200, 503]);
        is_running.send_replace(true);
        await_health(200);

        monitor.mark_stopping();
        assert_eq!(statuses(), [200, 503, 200]);
    }
}
