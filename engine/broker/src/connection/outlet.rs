//! A connection's replies: bytes, with gaps that ranges of files fill.

use std::{io, pin::pin, time::Duration};

use bytes::{Bytes, BytesMut};
use futures_util::future::{Either, select, try_join_all};
use logwheel_runtime::{File, Socket, now, sleep};

use super::Closed;
use crate::{config::IoMode, shard::Shard};

/// Up to this size, copying a range costs less than the two trips through a worker thread that a splice takes.
const MAX_COPIED_RANGE_BYTES: usize = 32 << 10;
/// The most that a connection holds of copied ranges at a time.
const MAX_COPIED_BYTES: usize = 128 << 10;
const KEPT_BUFFER_BYTES: usize = 16 << 10;
const CONTENDED_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct FileRange {
    pub file: File,
    pub position: u64,
    pub length: usize,
}

pub(crate) struct Outlet {
    shard: &'static Shard,
    socket: Socket,
    pub bytes: BytesMut,
    /// Each with the place in `bytes` where it belongs.
    pub ranges: Vec<(usize, FileRange)>,
}

impl Outlet {
    pub(super) fn new(shard: &'static Shard, socket: Socket) -> Self {
        Self { shard, socket, bytes: BytesMut::new(), ranges: Vec::new() }
    }

    /// A connection that `holds_memory` for its requests may not keep others waiting for it by not reading.
    pub(super) async fn flush(&mut self, holds_memory: bool) -> Result<(), Closed> {
        if self.bytes.is_empty() {
            return Ok(());
        }
        let bytes = self.bytes.split().freeze();
        let length = bytes.len();
        let ranges = std::mem::take(&mut self.ranges);
        let sending = async {
            if ranges.is_empty() {
                self.socket.send_all(&[bytes], false).await
            } else {
                Box::pin(self.send_around(bytes, ranges)).await
            }
        };
        // A client that never reads would otherwise keep its files open, deleted ones too.
        match select(pin!(sending), pin!(self.out_of_patience(holds_memory))).await {
            Either::Left((sent, _)) => sent?,
            Either::Right((reason, _)) => return Err(reason),
        }
        if length > KEPT_BUFFER_BYTES {
            self.bytes = BytesMut::new();
        }
        Ok(())
    }

    async fn out_of_patience(&self, holds_memory: bool) -> Closed {
        let deadline = sleep(self.shard.config.max_idle);
        while holds_memory && deadline.deadline() > now() + CONTENDED_PATIENCE {
            sleep(CONTENDED_PATIENCE).await;
            if self.shard.budget.is_contended() {
                return Closed::Stalled;
            }
        }
        deadline.await;
        Closed::Idle
    }

    async fn send_around(&self, bytes: Bytes, ranges: Vec<(usize, FileRange)>) -> io::Result<()> {
        let (mut ranges, mut sent) = (ranges.into_iter().peekable(), 0);
        while sent < bytes.len() || ranges.peek().is_some() {
            // One write takes a run of small ranges with the bytes around them, up to the next range.
            let mut room = MAX_COPIED_BYTES;
            let mut fits = |(_, range): &(usize, FileRange)| {
                range.length <= MAX_COPIED_RANGE_BYTES
                    && room.checked_sub(range.length).map(|left| room = left).is_some()
            };
            // Collected, because `try_join_all` makes a task of each future unless it knows that they are few.
            let run: Vec<_> = std::iter::from_fn(|| ranges.next_if(&mut fits)).collect();
            let copies =
                try_join_all(run.into_iter().map(async |(place, range)| range.read().await.map(|copy| (place, copy))))
                    .await?;
            let mut buffers = Vec::with_capacity(2 * copies.len() + 1);
            for (place, copy) in copies {
                buffers.extend([bytes.slice(std::mem::replace(&mut sent, place)..place), copy]);
            }
            let end = ranges.peek().map_or(bytes.len(), |(place, _)| *place);
            buffers.push(bytes.slice(std::mem::replace(&mut sent, end)..end));
            self.socket.send_all(&buffers, ranges.peek().is_some()).await?;
            drop(buffers);

            if let Some((_, range)) = ranges.next_if(|(_, range)| range.length > MAX_COPIED_RANGE_BYTES) {
                self.send_without_copying(&range, sent < bytes.len()).await?;
            }
        }
        Ok(())
    }

    async fn send_without_copying(&self, range: &FileRange, more: bool) -> io::Result<()> {
        let FileRange { file, position, length } = range;
        if self.shard.config.io_mode == IoMode::Hybrid && file.is_cached(*position, *length) {
            self.socket.send_file_inline(file, *position, *length).await
        } else {
            self.socket.splice(file, *position, *length, more).await
        }
    }
}

impl FileRange {
    async fn read(&self) -> io::Result<Bytes> {
        let copy = self.file.read_at(self.position, self.length).await?;
        if copy.len() == self.length { Ok(copy.into()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}
