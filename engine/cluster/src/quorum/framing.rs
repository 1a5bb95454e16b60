//! The frames in which nodes talk, and timeouts that count only silence, so that a message of any size crosses a slow link.
//!
//! A frame opens with its length. A sender cannot see its bytes arrive, so while a request trickles in, its receiver sends
//! empty frames back.

use std::{
    io,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::try_join;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, sink, split},
    time::{Instant, error::Elapsed, timeout_at},
};

/// A frame may be several times as large as a snapshot of the largest cluster.
const MAX_FRAME_BYTES: u32 = 256 << 20;
/// A frame that is still arriving counts as progress this often, which is well within every timeout.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const WRITE_BYTES: usize = 64 << 10;

/// The connection is plaintext or TLS.
pub(super) type Stream = BufReader<Box<dyn ReadWrite>>;

pub(super) trait ReadWrite: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> ReadWrite for T {}

tokio::task_local! {
    static LAST_PROGRESS: Arc<Mutex<Instant>>;
}

/// Gives up on `future` after `limit`, which starts again whenever a long frame of that future makes progress.
pub(super) async fn timeout_on_silence<T>(limit: Duration, future: impl Future<Output = T>) -> Result<T, Elapsed> {
    let mut since = Instant::now();
    // A timeout inside another shares its time, so that progress counts for both.
    let last_progress = LAST_PROGRESS.try_with(Arc::clone).unwrap_or_else(|_| Arc::new(Mutex::new(since)));
    let mut future = pin!(LAST_PROGRESS.scope(last_progress.clone(), future));
    loop {
        let result = timeout_at(since + limit, future.as_mut()).await;
        let progress = *last_progress.lock().unwrap();
        if result.is_ok() || progress <= since {
            return result;
        }
        since = progress;
    }
}

fn record_progress() {
    let _ = LAST_PROGRESS.try_with(|time| *time.lock().unwrap() = Instant::now());
}

/// Sends a request, and returns its reply.
pub(super) async fn call(stream: &mut impl ReadWrite, request: Vec<u8>) -> io::Result<Vec<u8>> {
    let (mut reader, mut writer) = split(stream);
    let reply = async {
        loop {
            let frame = receive(&mut reader, MAX_FRAME_BYTES).await?;
            if !frame.is_empty() {
                return Ok(frame);
            }
            record_progress();
        }
    };
    try_join(send(&mut writer, request), reply).await.map(|((), reply)| reply)
}

pub(super) async fn send(writer: &mut (impl AsyncWrite + Unpin), body: Vec<u8>) -> io::Result<()> {
    let frame = [&(body.len() as u32).to_be_bytes(), &body[..]].concat();
    for (number, part) in frame.chunks(WRITE_BYTES).enumerate() {
        writer.write_all(part).await?;
        if number > 0 {
            record_progress();
        }
    }
    writer.flush().await
}

pub(super) async fn receive(reader: &mut (impl AsyncRead + Unpin), max_bytes: u32) -> io::Result<Vec<u8>> {
    read_frame(reader, max_bytes, &mut sink()).await
}

pub(super) async fn receive_request(stream: &mut impl ReadWrite) -> io::Result<Vec<u8>> {
    let (mut reader, mut writer) = split(stream);
    read_frame(&mut reader, MAX_FRAME_BYTES, &mut writer).await
}

/// Memory is taken only as the bytes arrive. Progress is reported to `sender`.
async fn read_frame(
    reader: &mut (impl AsyncRead + Unpin),
    max_bytes: u32,
    sender: &mut (impl AsyncWrite + Unpin),
) -> io::Result<Vec<u8>> {
    let length = reader.read_u32().await?;
    if length > max_bytes {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut rest = reader.take(length.into());
    let mut body = Vec::new();
    let mut reported_at = Instant::now();
    while rest.limit() > 0 {
        if reported_at.elapsed() >= PROGRESS_INTERVAL {
            record_progress();
            sender.write_u32(0).await?;
            sender.flush().await?;
            reported_at = Instant::now();
        }
        body.reserve(WRITE_BYTES.min(rest.limit() as usize));
        if rest.read_buf(&mut body).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use futures_util::future::join;
    use tokio::{
        net::{TcpListener, TcpStream},
        runtime,
        time::sleep,
    };

    use super::*;

    const LIMIT: Duration = Duration::from_secs(1);

    async fn connected_pair() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (near, listener.accept().await.unwrap().0)
    }

    /// Passes on 100 bytes at a time, and takes at least twice the limit for 10,000.
    async fn trickle(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
        let mut part = [0; 100];
        while let Ok(count @ 1..) = from.read(&mut part).await
            && to.write_all(&part[..count]).await.is_ok()
        {
            sleep(LIMIT / 50).await;
        }
    }

    #[test]
    fn an_exchange_on_a_slow_link_outlasts_its_timeout_and_one_with_a_silent_node_does_not() {
        runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let (mut client, near) = connected_pair().await;
            let (far, mut server) = connected_pair().await;
            let (from_client, to_client) = near.into_split();
            let (from_server, to_server) = far.into_split();
            tokio::spawn(join(trickle(from_client, to_server), trickle(from_server, to_client)));
            let echo = async {
                let request = timeout_on_silence(LIMIT, receive_request(&mut server)).await.unwrap().unwrap();
                send(&mut server, request).await.unwrap();
            };
            let nested = timeout_on_silence(LIMIT, timeout_on_silence(LIMIT, call(&mut client, vec![7; 10_000])));
            assert_eq!(join(nested, echo).await.0.unwrap().unwrap().unwrap(), [7; 10_000]);

            assert!(timeout_on_silence(LIMIT / 10, call(&mut client, vec![7])).await.is_err());
        });
    }
}
