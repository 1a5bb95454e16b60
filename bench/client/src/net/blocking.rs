//! A connection that sends one request at a time, and blocks until its response.

use std::{
    io::{self, Read, Write},
    sync::Arc,
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use logwheel_protocol::{Request, client::RequestWriter, frame::LENGTH_BYTES, messages::ApiVersionsRequest};

use super::{
    login::{Login, Session},
    sasl::Sasl,
    stream::Stream,
    tls,
};
use crate::error::ClientError;

pub(super) const MAX_REPLY_BYTES: usize = 256 << 20;
pub(super) const CLOSED: &str = "it closed the connection";

/// The first bytes of an alert in any version of TLS.
const TLS_ALERT: [u8; 2] = [0x15, 0x03];

/// A blocking connection whose API versions are negotiated and whose client is authenticated.
pub struct BlockingConnection {
    pub address: String,
    pub(crate) stream: Box<dyn Stream>,
    pub(crate) writer: RequestWriter,
    /// It is `None` unless the broker has set an end to the session.
    pub(super) session: Option<Session>,
    /// The error message to give if the broker closes the connection.
    pub(super) close_reason: &'static str,
}

impl BlockingConnection {
    pub fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        if let Some(session) = self.session.take_if(|session| session.is_due()) {
            self.log_in(session.sasl)?;
        }
        let mut frame = BytesMut::new();
        let in_flight = self.writer.write(&mut frame, request)?;
        let reply = self.exchange(&frame)?;
        // Only ApiVersions is answered before a login, so any other answer shows that the security settings fit.
        if R::KEY != ApiVersionsRequest::KEY {
            self.close_reason = CLOSED;
        }
        Ok(in_flight.read::<R>(reply)?)
    }

    /// Makes a call that the broker may rightly hold for `wait`, which is added to the connection's timeout.
    pub(crate) fn call_waiting<R: Request>(&mut self, request: &R, wait: Duration) -> Result<R::Response, ClientError> {
        let usual = self.stream.socket().read_timeout()?;
        self.stream.socket().set_read_timeout(usual.map(|timeout| timeout.saturating_add(wait)))?;
        let response = self.call(request);
        self.stream.socket().set_read_timeout(usual)?;
        response
    }

    pub(super) fn log_in(&mut self, sasl: Arc<Sasl>) -> Result<(), ClientError> {
        let (mut login, mut frame) = Login::begin(sasl, &self.address, &mut self.writer)?;
        while let Some(next) = login.step(self.exchange(&frame)?, &mut self.writer)? {
            frame = next;
        }
        self.session = login.into_session();
        Ok(())
    }

    fn exchange(&mut self, frame: &[u8]) -> Result<Bytes, ClientError> {
        let mut length = [0; LENGTH_BYTES];
        let written = self.stream.write_all(frame).and_then(|()| self.stream.flush());
        // The read comes even after a failed write, since a broker that closed the connection may have sent its reason.
        self.stream.read_exact(&mut length).and(written).map_err(|cause| self.failure(cause))?;
        if length.starts_with(&TLS_ALERT) {
            let problem = "this port expects TLS\n  Set security.protocol to SSL or SASL_SSL.".to_owned();
            return Err(ClientError::Denied { action: "talk plaintext", address: self.address.clone(), problem });
        }
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_REPLY_BYTES {
            return Err(self.failure(io::Error::other("its answer is not Kafka's, so it is another service")));
        }
        let mut reply = vec![0; length];
        self.stream.read_exact(&mut reply).map_err(|cause| self.failure(cause))?;
        Ok(reply.into())
    }

    fn failure(&self, cause: io::Error) -> ClientError {
        use io::ErrorKind::{ConnectionReset, TimedOut, UnexpectedEof, WouldBlock};
        tls::refusal(&self.address, &cause).unwrap_or_else(|| {
            let cause = match cause.kind() {
                WouldBlock => io::Error::new(TimedOut, "it does not answer"),
                UnexpectedEof | ConnectionReset => io::Error::new(cause.kind(), self.close_reason),
                _ => cause,
            };
            ClientError::Unreachable { address: self.address.clone(), cause }
        })
    }
}
