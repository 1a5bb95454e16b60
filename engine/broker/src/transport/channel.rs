//! A socket, plaintext or with TLS.

use std::{
    io,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll},
};

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use logwheel_runtime::{Receiving, Silence, Socket};
use rustls::CommonState;

use super::tls::{TlsReceiving, TlsSession};

/// Clones share the connection.
#[derive(Clone)]
pub(crate) struct Channel {
    socket: Socket,
    tls: Option<Rc<TlsSession>>,
}

/// This future returns the number of bytes that it has added to the buffer, which is 0 at the end of the stream.
pub(crate) struct ChannelReceiving(Kind);

enum Kind {
    Plaintext(Receiving),
    Tls(TlsReceiving),
}

impl Channel {
    pub fn new(socket: Socket, tls: Option<rustls::Connection>) -> Self {
        Self { tls: tls.map(|connection| Rc::new(TlsSession::new(socket.clone(), connection))), socket }
    }

    /// Runs the TLS handshake, which must precede any receive or send, and returns what `inspect` reads from the session.
    /// A plaintext channel returns `None` at once.
    pub async fn handshake<T>(&self, inspect: impl FnOnce(&CommonState) -> T) -> io::Result<Option<T>> {
        match &self.tls {
            Some(tls) => tls.handshake(inspect).await.map(Some),
            None => Ok(None),
        }
    }

    /// Files can be sent without a copy only to a socket that has no TLS.
    pub fn plaintext_socket(&self) -> Option<&Socket> {
        self.tls.is_none().then_some(&self.socket)
    }

    /// Fills the buffer's spare capacity. `expect_empty` saves the attempt to read before waiting.
    pub fn receive(&self, buffer: BytesMut, expect_empty: bool) -> ChannelReceiving {
        ChannelReceiving(match &self.tls {
            None => Kind::Plaintext(self.socket.receive(buffer, expect_empty)),
            Some(tls) => Kind::Tls(TlsReceiving::new(tls.clone(), buffer)),
        })
    }

    /// `more` says that further bytes follow at once. Only one send may run at a time.
    pub async fn send_all(&self, buffers: &[Bytes], more: bool) -> io::Result<()> {
        match &self.tls {
            None => self.socket.send_all(buffers, more).await,
            Some(tls) => Box::pin(tls.send_all(buffers, more)).await,
        }
    }

    pub fn silence(&self) -> io::Result<Silence> {
        self.socket.silence()
    }

    pub fn shut_down(&self) {
        self.socket.shut_down();
    }
}

impl ChannelReceiving {
    /// Asks for the receive to end with `ErrorKind::Interrupted`. It must still be awaited, since bytes may have arrived first.
    pub fn cancel(&self) {
        match &self.0 {
            Kind::Plaintext(receiving) => receiving.cancel(),
            Kind::Tls(receiving) => receiving.cancel(),
        }
    }
}

impl Future for ChannelReceiving {
    type Output = (io::Result<usize>, BytesMut);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.0 {
            Kind::Plaintext(receiving) => receiving.poll_unpin(context),
            Kind::Tls(receiving) => receiving.poll(context),
        }
    }
}
