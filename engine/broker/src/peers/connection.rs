//! A connection to another broker, with one request in flight.

use std::{
    future::pending,
    io,
    net::SocketAddr,
    pin::pin,
    time::{Duration, Instant},
};

use bytes::{Buf, BytesMut};
use futures_util::future::{Either, select};
use logwheel_cluster::{Address, resolve};
use logwheel_protocol::{
    Request, StrBytes,
    client::RequestWriter,
    frame::{LENGTH_BYTES, frame_length},
    messages::{SaslAuthenticateRequest, SaslHandshakeRequest},
};
use logwheel_runtime::{Silence, Socket, now, sleep, timeout};
use logwheel_security::{ListenerSecurity, audit::record_own_failed_login};
use rustls::{ClientConnection, pki_types::ServerName};

use crate::transport::Channel;

const MIN_BUFFER_BYTES: usize = 4 << 10;
/// A session is renewed once this share of it has passed.
const SESSION_SHARE_BEFORE_RENEWAL: f64 = 0.8;

pub(crate) struct PeerConnection {
    channel: Channel,
    security: &'static ListenerSecurity,
    /// The other broker ends the session soon after this time.
    next_login: Option<Instant>,
    writer: RequestWriter,
    /// A response's records are slices of this buffer, and it is used again once they are written.
    buffer: BytesMut,
    last_response_bytes: usize,
}

impl PeerConnection {
    pub async fn connect(address: Address, security: &'static ListenerSecurity, client_id: &str) -> io::Result<Self> {
        // IPv4 is preferred, as it is for this broker's own listeners.
        let found = resolve(&address, sleep).await?.into_iter().min_by_key(SocketAddr::is_ipv6);
        let socket = Socket::dial(found.ok_or(io::ErrorKind::AddrNotAvailable)?)?;
        let name = || ServerName::try_from(address.host.clone()).map_err(io::Error::other);
        let tls = security
            .tls
            .as_ref()
            .map(|tls| ClientConnection::new(tls.client_config(), name()?).map_err(io::Error::other));
        let mut connection = Self {
            channel: Channel::new(socket, tls.transpose()?.map(Into::into)),
            security,
            next_login: None,
            writer: RequestWriter::new(client_id),
            buffer: BytesMut::new(),
            last_response_bytes: 0,
        };
        let log_in = async {
            connection.channel.handshake(|_| ()).await?;
            connection.log_in().await
        };
        Box::pin(log_in).await.inspect_err(|error| {
            if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::PermissionDenied) {
                record_own_failed_login(&address, error);
            }
        })?;
        Ok(connection)
    }

    async fn log_in(&mut self) -> io::Result<()> {
        let Some(login) = &self.security.own_login else { return Ok(()) };
        let denied = |problem: &str| io::Error::new(io::ErrorKind::PermissionDenied, problem);
        let start = now();
        let handshake =
            SaslHandshakeRequest::default().with_mechanism(StrBytes::from_static_str(login.mechanism().name()));
        if self.exchange(&handshake, 1, pending()).await?.error_code != 0 {
            return Err(denied("it does not offer sasl.mechanism.inter.broker.protocol"));
        }
        let (mut exchange, mut message) = login.begin();
        loop {
            let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
            let response = self.exchange(&request, 2, pending()).await?;
            if response.error_code != 0 {
                return Err(denied("it does not accept this node's username and password"));
            }
            let Some(next) = exchange.step(&response.auth_bytes).map_err(denied)? else {
                let session = Duration::from_millis(response.session_lifetime_ms.max(0) as u64);
                let renewal = start.checked_add(session.mul_f64(SESSION_SHARE_BEFORE_RENEWAL));
                // A lifetime of 0 means that the session never ends.
                self.next_login = if session.is_zero() { None } else { renewal };
                return Ok(());
            };
            message = next;
        }
    }

    /// Fails with `TimedOut` once no byte has moved for `max_silence`, and with `Interrupted` if `interruption` ends before
    /// the response begins. After any error the connection is of no use.
    pub async fn call<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        max_silence: Duration,
        interruption: impl Future<Output = ()>,
    ) -> io::Result<R::Response> {
        let channel = self.channel.clone();
        let mut exchange = pin!(async {
            if self.next_login.is_some_and(|time| now() >= time) {
                Box::pin(self.log_in()).await?;
            }
            self.exchange(request, version, interruption).await
        });
        let mut silence = Duration::ZERO;
        while silence < max_silence {
            if let Some(outcome) = timeout(max_silence - silence, exchange.as_mut()).await {
                return outcome;
            }
            let Silence { inbound, outbound } = channel.silence()?;
            silence = inbound.min(outbound);
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    async fn exchange<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        interruption: impl Future<Output = ()>,
    ) -> io::Result<R::Response> {
        let mut frame = BytesMut::new();
        let in_flight = self.writer.write_version(&mut frame, request, version).map_err(io::Error::other)?;
        self.channel.send_all(&[frame.freeze()], false).await?;

        // A response is likely to be as large as the last, and an idle connection keeps no large buffer.
        if self.last_response_bytes < MIN_BUFFER_BYTES {
            self.buffer = BytesMut::new();
        }
        let first_room = (2 * self.last_response_bytes).max(MIN_BUFFER_BYTES);
        match select(pin!(self.receive(first_room)), pin!(interruption)).await {
            Either::Left((received, _)) => received?,
            Either::Right(_) => return Err(io::ErrorKind::Interrupted.into()),
        }
        loop {
            if self.buffer.len() >= 2 * LENGTH_BYTES && !in_flight.matches_response(&self.buffer[LENGTH_BYTES..]) {
                return Err(io::Error::other("it does not answer as a broker"));
            }
            match frame_length(&self.buffer).map(|length| (LENGTH_BYTES + length).saturating_sub(self.buffer.len())) {
                Some(0) => break,
                missing => self.receive(missing.unwrap_or(first_room)).await?,
            }
        }
        self.buffer.advance(LENGTH_BYTES);
        self.last_response_bytes = self.buffer.len();
        in_flight.read::<R>(self.buffer.split().freeze()).map_err(io::Error::other)
    }

    async fn receive(&mut self, room: usize) -> io::Result<()> {
        self.buffer.reserve(room);
        let is_first = self.buffer.is_empty();
        let received;
        (received, self.buffer) = self.channel.receive(std::mem::take(&mut self.buffer), is_first).await;
        if received? == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }
}

impl Drop for PeerConnection {
    fn drop(&mut self) {
        self.channel.shut_down();
    }
}
