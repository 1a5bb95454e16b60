//! A non-blocking connection that has several requests in flight.

use std::{
    collections::VecDeque,
    io::{self, IoSlice},
    rc::Rc,
};

use bytes::{Buf, Bytes, BytesMut};
use logwheel_protocol::{
    Request,
    client::{InFlightRequest, RequestWriter},
    frame::{LENGTH_BYTES, frame_length},
};

use super::{
    blocking::{BlockingConnection, MAX_REPLY_BYTES},
    login::{Login, Session},
    poller::{Poller, Readiness},
    stream::Stream,
};
use crate::{
    clock::{MILLISECOND, Nanos},
    error::ClientError,
};

const MIN_READ_BYTES: usize = 32 << 10;
const MAX_FRAMES_PER_WRITE: usize = 16;

/// `T` is the context that the caller keeps with each request until its response comes.
pub struct PipelinedConnection<T> {
    address: String,
    stream: Box<dyn Stream>,
    readiness: Rc<Readiness>,
    writer: RequestWriter,
    encoding: BytesMut,
    unwritten: VecDeque<Bytes>,
    /// Set after a write until the stream is flushed, since TLS may buffer bytes that it has accepted.
    unflushed: bool,
    incoming: Vec<u8>,
    unread: std::ops::Range<usize>,
    in_flight: VecDeque<(InFlightRequest, T)>,
    /// Set while the socket is full. Until then a write only fills the kernel's buffer, and shows nothing of the
    /// broker.
    was_full: bool,
    /// The broker has sent or taken bytes since `last_progress` was brought up to date.
    has_progressed: bool,
    last_progress: Nanos,
    throttled_until: Nanos,
    session: Option<Session>,
    renewal: Option<Box<Renewal>>,
}

/// A login that renews the session (KIP-368). The broker takes no other request until it has ended.
struct Renewal {
    login: Login,
    held: Vec<Bytes>,
}

/// A request frame, which may be sent many times.
#[derive(Clone)]
pub struct EncodedRequest {
    frame: Bytes,
    in_flight: InFlightRequest,
}

impl<T> PipelinedConnection<T> {
    pub fn new(connection: BlockingConnection, poller: &Poller) -> io::Result<Self> {
        connection.stream.socket().set_nonblocking(true)?;
        Ok(Self {
            readiness: poller.watch(connection.stream.socket())?,
            address: connection.address,
            stream: connection.stream,
            writer: connection.writer,
            encoding: BytesMut::new(),
            unwritten: VecDeque::new(),
            unflushed: false,
            incoming: Vec::new(),
            unread: 0..0,
            in_flight: VecDeque::new(),
            was_full: false,
            has_progressed: false,
            last_progress: 0,
            throttled_until: 0,
            session: connection.session,
            renewal: None,
        })
    }

    pub fn encode<R: Request>(&mut self, request: &R) -> Result<EncodedRequest, ClientError> {
        self.encode_up_to(request, i16::MAX)
    }

    /// Encodes a request whose versions after `newest_version` would mean something else to the broker.
    pub(crate) fn encode_up_to<R: Request>(
        &mut self,
        request: &R,
        newest_version: i16,
    ) -> Result<EncodedRequest, ClientError> {
        let version = self.writer.version::<R>()?.min(newest_version);
        const HEADER_ALLOWANCE: usize = 256;
        self.encoding.reserve(HEADER_ALLOWANCE + request.compute_size(version).unwrap_or(0));
        let in_flight = self.writer.write_version(&mut self.encoding, request, version)?;
        Ok(EncodedRequest { frame: self.encoding.split().freeze(), in_flight })
    }

    /// Queues a request, which [`Self::flush`] writes. A request without a context expects no response.
    pub fn queue(&mut self, request: EncodedRequest, context: Option<T>) {
        if let Some(session) = self.session.take_if(|session| session.is_due()) {
            self.begin_renewal(session);
        }
        match &mut self.renewal {
            Some(renewal) => renewal.held.push(request.frame),
            None => self.unwritten.push_back(request.frame),
        }
        self.in_flight.extend(context.map(|context| (request.in_flight, context)));
    }

    fn begin_renewal(&mut self, session: Session) {
        let (login, frame) = Login::begin(session.sasl, &self.address, &mut self.writer)
            .expect("the first login has sent the same request");
        self.unwritten.push_back(frame);
        self.renewal = Some(Box::new(Renewal { login, held: Vec::new() }));
    }

    fn continue_renewal(&mut self, mut renewal: Box<Renewal>, reply: Bytes) -> io::Result<()> {
        if let Some(frame) = renewal.login.step(reply, &mut self.writer).map_err(io::Error::other)? {
            self.unwritten.push_back(frame);
            self.renewal = Some(renewal);
        } else {
            self.unwritten.extend(renewal.held);
            self.session = renewal.login.into_session();
        }
        self.flush().map(drop)
    }

    /// Notes a response's `throttle_time_ms`, for which the broker does not read this connection (KIP-219).
    pub fn throttle(&mut self, throttle_time_ms: i32, now: Nanos) {
        if throttle_time_ms > 0 {
            self.throttled_until = self.throttled_until.max(now + throttle_time_ms as Nanos * MILLISECOND);
        }
    }

    /// Returns the time before which the caller should send nothing.
    pub fn throttled_until(&self) -> Nanos {
        self.throttled_until
    }

    pub fn in_flight(&self) -> impl ExactSizeIterator<Item = &T> {
        self.in_flight.iter().map(|(_, context)| context)
    }

    pub fn into_in_flight(self) -> impl Iterator<Item = T> {
        self.in_flight.into_iter().map(|(_, context)| context)
    }

    /// Returns when the broker was last seen to send or take bytes. Timeouts count from then, so that a slow link does
    /// not end a request that is getting through. While the client is throttled, they count from the end of that.
    pub fn last_progress(&mut self, now: Nanos) -> Nanos {
        if std::mem::take(&mut self.has_progressed) {
            self.last_progress = now;
        }
        self.last_progress.max(self.throttled_until)
    }

    pub fn has_partial_reply(&self) -> bool {
        !self.unread.is_empty()
    }

    pub fn has_unwritten(&self) -> bool {
        self.has_writable() || self.renewal.is_some()
    }

    fn has_writable(&self) -> bool {
        self.unflushed || !self.unwritten.is_empty()
    }

    /// Writes as much as the socket takes, and returns whether that was everything.
    pub fn flush(&mut self) -> io::Result<bool> {
        while self.has_writable() && self.readiness.writable.get() {
            match self.write_some() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.readiness.writable.set(false);
                    self.was_full = true;
                }
                other => other?,
            }
        }
        Ok(!self.has_unwritten())
    }

    fn write_some(&mut self) -> io::Result<()> {
        if self.unflushed {
            self.stream.flush()?;
            self.unflushed = false;
            return Ok(());
        }
        let mut slices = [IoSlice::new(&[]); MAX_FRAMES_PER_WRITE];
        let count = slices.iter_mut().zip(&self.unwritten).map(|(slice, frame)| *slice = IoSlice::new(frame)).count();
        let mut written = self.stream.write_vectored(&slices[..count])?;
        self.unflushed = true;
        self.has_progressed |= std::mem::take(&mut self.was_full);
        while let Some(frame) = self.unwritten.pop_front_if(|frame| frame.len() <= written) {
            written -= frame.len();
        }
        if let Some(frame) = self.unwritten.front_mut() {
            frame.advance(written);
        }
        Ok(())
    }

    /// Returns the next response if all of it has arrived. After an error, its request still counts as in flight.
    pub fn next_reply<R: Request>(&mut self) -> io::Result<Option<(T, R::Response)>> {
        loop {
            let unread = &self.incoming[self.unread.clone()];
            let length = frame_length(unread).unwrap_or(0);
            if length > MAX_REPLY_BYTES {
                return Err(io::Error::other("a reply is larger than 256 MiB"));
            }
            if let Some(frame) = unread.get(LENGTH_BYTES..LENGTH_BYTES + length) {
                if let Some(renewal) = self.renewal.take_if(|renewal| renewal.login.awaits(frame)) {
                    let reply = Bytes::copy_from_slice(frame);
                    self.unread.start += LENGTH_BYTES + length;
                    self.continue_renewal(renewal, reply)?;
                    continue;
                }
                let (request, _) = self.in_flight.front().ok_or_else(|| io::Error::other("a reply came unasked"))?;
                let response = request.read::<R>(Bytes::copy_from_slice(frame)).map_err(io::Error::other)?;
                self.unread.start += LENGTH_BYTES + length;
                return Ok(self.in_flight.pop_front().map(|(_, context)| (context, response)));
            }
            if !self.readiness.readable.get() {
                return Ok(None);
            }
            self.read_some(LENGTH_BYTES + length)?;
        }
    }

    fn read_some(&mut self, frame_bytes: usize) -> io::Result<()> {
        if self.unread.start > 0 {
            self.incoming.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        self.incoming.resize(self.incoming.len().max(frame_bytes + MIN_READ_BYTES), 0);
        match self.stream.read(&mut self.incoming[self.unread.end..]) {
            Ok(0) => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection")),
            Ok(count) => {
                self.unread.end += count;
                self.has_progressed = true;
                let drained = self.unread.end < self.incoming.len() && self.stream.short_read_drains();
                self.readiness.readable.set(!drained || self.readiness.closed.get());
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.readiness.readable.set(false),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
