//! TLS on the ring. rustls turns buffers into buffers, and the socket's receives and sends are those of a plaintext connection.

use std::{
    cell::{Cell, RefCell},
    io::{self, BufRead, IoSlice, Write},
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes, BytesMut};
use futures_util::FutureExt;
use logwheel_runtime::{Receiving, Socket, yield_if_due};
use rustls::{CommonState, Connection};

/// A connection holds at most this much in its encrypted form, in each direction.
const MAX_PIECE_BYTES: usize = 128 << 10;
/// Record headers and tags add less than this to a piece.
const OVERHEAD_BYTES: usize = 512;
const HANDSHAKE_BUFFER_BYTES: usize = 4 << 10;

pub(super) struct TlsSession {
    socket: Socket,
    connection: RefCell<Connection>,
    /// These bytes have been received, and not yet decrypted.
    ciphertext: RefCell<BytesMut>,
    /// This is set if the last receive left the socket empty, so that the next one waits before it tries to read.
    is_drained: Cell<bool>,
}

pub(super) struct TlsReceiving {
    session: Rc<TlsSession>,
    plaintext: BytesMut,
    from_socket: Option<Receiving>,
}

impl TlsSession {
    pub fn new(socket: Socket, mut connection: Connection) -> Self {
        // `send_all` hands rustls at most `MAX_PIECE_BYTES` at a time, which bounds what it buffers.
        connection.set_buffer_limit(None);
        Self { socket, connection: connection.into(), ciphertext: RefCell::default(), is_drained: false.into() }
    }

    pub async fn handshake<T>(&self, inspect: impl FnOnce(&CommonState) -> T) -> io::Result<T> {
        loop {
            self.flush(false).await?;
            if !self.connection.borrow().is_handshaking() {
                return Ok(inspect(&self.connection.borrow()));
            }
            if self.ciphertext.borrow().is_empty()
                && self.store_received(self.receive(HANDSHAKE_BUFFER_BYTES).await)? == 0
            {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if let Err(error) = self.process_ciphertext() {
                // The alert tells the peer why.
                let _ = self.flush(false).await;
                return Err(error);
            }
        }
    }

    /// The caller must have processed all the ciphertext, since this drops its buffer. Each receive has a buffer of its
    /// own, so an idle connection keeps no large one.
    fn receive(&self, wanted_bytes: usize) -> Receiving {
        self.ciphertext.take();
        self.socket
            .receive(BytesMut::with_capacity(wanted_bytes.min(MAX_PIECE_BYTES) + OVERHEAD_BYTES), self.is_drained.get())
    }

    /// Keeps the bytes of a finished receive as the ciphertext, and returns their number.
    fn store_received(&self, (received, buffer): (io::Result<usize>, BytesMut)) -> io::Result<usize> {
        self.is_drained.set(buffer.len() < buffer.capacity());
        self.ciphertext.replace(buffer);
        received
    }

    /// Gives rustls as much of the ciphertext as it takes at once.
    fn process_ciphertext(&self) -> io::Result<()> {
        let mut connection = self.connection.borrow_mut();
        let mut ciphertext = self.ciphertext.borrow_mut();
        let count = connection.read_tls(&mut &ciphertext[..])?;
        ciphertext.advance(count);
        connection.process_new_packets().map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        Ok(())
    }

    /// Returns `None` if more must be received first, and 0 at the end of the stream.
    fn decrypt_into(&self, plaintext: &mut BytesMut) -> io::Result<Option<usize>> {
        let start = plaintext.len();
        while plaintext.len() < plaintext.capacity() {
            let mut connection = self.connection.borrow_mut();
            let mut reader = connection.reader();
            match reader.fill_buf() {
                Ok([]) => return Ok(Some(plaintext.len() - start)),
                Ok(decrypted) => {
                    let count = decrypted.len().min(plaintext.capacity() - plaintext.len());
                    plaintext.extend_from_slice(&decrypted[..count]);
                    reader.consume(count);
                }
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                Err(_) if self.ciphertext.borrow().is_empty() => break,
                Err(_) => {
                    drop(connection);
                    self.process_ciphertext()?;
                }
            }
        }
        Ok((plaintext.len() > start).then_some(plaintext.len() - start))
    }

    pub async fn send_all(&self, buffers: &[Bytes], more: bool) -> io::Result<()> {
        let mut slices = buffers.iter().flat_map(|buffer| buffer.chunks(MAX_PIECE_BYTES)).map(IoSlice::new).peekable();
        while slices.peek().is_some() {
            let mut room = MAX_PIECE_BYTES;
            let mut piece = Vec::new();
            while let Some(slice) = slices.next_if(|slice| slice.len() <= room) {
                room -= slice.len();
                piece.push(slice);
            }
            let encrypted = self.connection.borrow_mut().writer().write_vectored(&piece)?;
            assert_eq!(encrypted, MAX_PIECE_BYTES - room, "rustls has no limit on what it buffers");
            self.flush(more || slices.peek().is_some()).await?;
            yield_if_due().await;
        }
        Ok(())
    }

    async fn flush(&self, more: bool) -> io::Result<()> {
        let mut records = Vec::new();
        while self.connection.borrow().wants_write() {
            self.connection.borrow_mut().write_tls(&mut records)?;
        }
        self.socket.send_all(&[records.into()], more).await
    }
}

impl TlsReceiving {
    pub fn new(session: Rc<TlsSession>, plaintext: BytesMut) -> Self {
        Self { session, plaintext, from_socket: None }
    }

    pub fn cancel(&self) {
        if let Some(receiving) = &self.from_socket {
            receiving.cancel();
        }
    }

    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<(io::Result<usize>, BytesMut)> {
        let received = ready!(self.poll_decrypted(context));
        Poll::Ready((received, std::mem::take(&mut self.plaintext)))
    }

    fn poll_decrypted(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        loop {
            // Frames carry their lengths, so a stream that ends without TLS's own closing message cuts none unnoticed.
            if let Some(receiving) = &mut self.from_socket
                && self.session.store_received(ready!(receiving.poll_unpin(context)))? == 0
            {
                return Poll::Ready(Ok(0));
            }
            if let Some(count) = self.session.decrypt_into(&mut self.plaintext)? {
                return Poll::Ready(Ok(count));
            }
            self.from_socket = Some(self.session.receive(self.plaintext.capacity() - self.plaintext.len()));
        }
    }
}
