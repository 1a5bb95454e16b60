//! The batch reader goes through the batches of a segment file in order.

use std::io;

use bytes::Bytes;
use logwheel_protocol::batch::{Batch, HEADER_BYTES};

use crate::DiskFile;

/// No config allows a batch that decompresses to more than this.
pub(crate) const MAX_DECOMPRESSED_BYTES: usize = i32::MAX as usize;

pub(crate) trait ReadAt {
    /// Reads `length` bytes, or fewer only at the end.
    async fn read(&self, position: u64, length: usize) -> io::Result<Vec<u8>>;
}

impl<F: DiskFile> ReadAt for F {
    async fn read(&self, position: u64, length: usize) -> io::Result<Vec<u8>> {
        self.read_at(position, length).await
    }
}

pub(crate) struct BatchReader<'a, F> {
    file: &'a F,
    /// The current batch starts at this position in the file.
    pub position: u64,
    end: u64,
    /// Each read from the file asks for at least this many bytes, unless fewer are left.
    chunk_bytes: usize,
    buffer: Vec<u8>,
    buffer_position: u64,
}

impl<'a, F: ReadAt> BatchReader<'a, F> {
    pub fn new(file: &'a F, position: u64, end: u64, chunk_bytes: usize) -> Self {
        Self { file, position, end, chunk_bytes, buffer: Vec::new(), buffer_position: position }
    }

    /// Returns at least `length` bytes from the current position, or all that are left.
    async fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        if self.position + length as u64 > self.buffer_position + self.buffer.len() as u64 {
            let length = self.end.saturating_sub(self.position).min(length.max(self.chunk_bytes) as u64);
            self.buffer = self.file.read(self.position, length as usize).await?;
            self.buffer_position = self.position;
        }
        Ok(&self.buffer[(self.position - self.buffer_position) as usize..])
    }

    /// Returns the current batch's header, or `None` if there is no valid header or the batch would pass the end.
    pub async fn header(&mut self) -> io::Result<Option<Batch<[u8; HEADER_BYTES]>>> {
        let room = self.end.saturating_sub(self.position);
        let header = self.peek(HEADER_BYTES).await?.first_chunk().copied();
        Ok(header.and_then(Batch::new).filter(|batch| batch.size() as u64 <= room))
    }

    /// Returns the current batch if it is complete and its CRC matches.
    pub async fn valid_batch(&mut self) -> io::Result<Option<Batch<&[u8]>>> {
        let Some(header) = self.header().await? else { return Ok(None) };
        Ok(self.peek(header.size()).await?.get(..header.size()).and_then(Batch::new).filter(Batch::has_valid_crc))
    }

    /// Returns what has been read from the current position on. That must be a batch whose header has been read.
    pub fn into_buffered(self) -> Bytes {
        Bytes::from(self.buffer).split_off((self.position - self.buffer_position) as usize)
    }

    pub fn advance(&mut self, batch_bytes: usize) {
        self.position += batch_bytes as u64;
    }
}
