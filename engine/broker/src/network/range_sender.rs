//! Sends a response whose records are still in their files.

use std::io;

use bytes::Bytes;
use futures_util::future::try_join_all;
use logwheel_runtime::File;
use logwheel_storage::MAX_COPIED_RANGE_BYTES;

use crate::{api::FileRange, config::IoMode, transport::Channel};

/// A connection holds at most this much of copied ranges at a time.
const MAX_COPIED_BYTES: usize = 128 << 10;

pub(super) struct RangeSender {
    pub channel: Channel,
    pub io_mode: IoMode,
}

impl RangeSender {
    /// Sends the bytes, and each range at its place among them.
    pub async fn send(&self, bytes: Bytes, ranges: Vec<(usize, FileRange)>) -> io::Result<()> {
        if ranges.is_empty() {
            self.channel.send_all(&[bytes], false).await
        } else {
            Box::pin(self.send_with_ranges(bytes, ranges)).await
        }
    }

    async fn send_with_ranges(&self, bytes: Bytes, ranges: Vec<(usize, FileRange)>) -> io::Result<()> {
        let mut ranges = ranges.into_iter().peekable();
        let mut sent = 0;
        while sent < bytes.len() || ranges.peek().is_some() {
            // One write takes a run of small ranges with the bytes around them, up to the next range.
            let mut room = MAX_COPIED_BYTES;
            let mut run = Vec::new();
            while let Some((place, range)) =
                ranges.next_if(|(_, range)| range.length <= MAX_COPIED_RANGE_BYTES.min(room))
            {
                room -= range.length;
                run.push((place, range));
            }
            // `try_join_all` makes a task of each future unless its iterator tells it that they are few.
            let read = async |(place, range): (usize, FileRange)| {
                read_exactly(&range.file, range.position, range.length)
                    .await
                    .map(|copy| (place, copy, range.from_memory))
            };
            let copies = try_join_all(run.into_iter().map(read)).await?;
            let mut buffers = Vec::with_capacity(3 * copies.len() + 1);
            for (place, copy, from_memory) in copies {
                buffers.extend([bytes.slice(sent..place), copy, from_memory]);
                sent = place;
            }
            let end = ranges.peek().map_or(bytes.len(), |(place, _)| *place);
            buffers.push(bytes.slice(sent..end));
            sent = end;
            self.channel.send_all(&buffers, ranges.peek().is_some()).await?;
            drop(buffers);

            if let Some((_, range)) = ranges.next_if(|(_, range)| range.length > MAX_COPIED_RANGE_BYTES) {
                let has_more = sent < bytes.len();
                self.send_large_range(&range, has_more || !range.from_memory.is_empty()).await?;
                if !range.from_memory.is_empty() {
                    self.channel.send_all(&[range.from_memory], has_more).await?;
                }
            }
        }
        Ok(())
    }

    async fn send_large_range(&self, range: &FileRange, more: bool) -> io::Result<()> {
        let FileRange { file, position, length, .. } = range;
        match self.channel.plaintext_socket() {
            Some(socket) if self.io_mode == IoMode::Hybrid && file.is_cached(*position, *length) => {
                socket.send_file_inline(file, *position, *length).await
            }
            Some(socket) => socket.splice(file, *position, *length, more).await,
            None => {
                for start in (0..*length).step_by(MAX_COPIED_BYTES) {
                    let end = (start + MAX_COPIED_BYTES).min(*length);
                    let piece = read_exactly(file, position + start as u64, end - start).await?;
                    self.channel.send_all(&[piece], more || end < *length).await?;
                }
                Ok(())
            }
        }
    }
}

async fn read_exactly(file: &File, position: u64, length: usize) -> io::Result<Bytes> {
    let copy = file.read_at(position, length).await?;
    if copy.len() == length { Ok(copy.into()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
