//! One client's connection. Its produce requests overlap, any other request runs alone, and responses leave in order.

use std::{
    collections::VecDeque,
    convert::Infallible,
    future::poll_fn,
    task::Poll,
    time::{Duration, Instant},
};

use bytes::BytesMut;
use logwheel_protocol::{
    api::ApiKey,
    frame::{HeaderError, RequestHeader},
};
use logwheel_runtime::{now, sleep, timeout};

use super::{
    close_reason::CloseReason, frame_reader::FrameReader, memory_pool::Reservation, processor::Processor,
    response_writer::ResponseWriter,
};
use crate::{
    api::{self, ApiRow, ClientConnection, PendingProduce, RequestContext, Response},
    security::LoginError,
    transport::Channel,
};

/// Beyond this many produce requests in flight, the socket is not read.
const MAX_PENDING_PRODUCES: usize = 64;
/// Taking turns to receive measured faster with batches of 16 KiB, no different from 2 to 8 KiB, and slower far below.
const LARGE_BATCH_BYTES: usize = 8 << 10;
/// A request of up to this size may wait for as long as it likes, however short memory is.
const SMALL_REQUEST_BYTES: usize = 4 << 10;
const PAUSE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    processor: &'static Processor,
    pub client: ClientConnection,
    reader: FrameReader,
    writer: ResponseWriter,
    /// Each request holds its memory until it has been answered.
    produces: VecDeque<(PendingProduce, Reservation)>,
}

impl Connection {
    pub fn new(processor: &'static Processor, channel: Channel, client: ClientConnection) -> Self {
        let (reader, writer) = (FrameReader::new(processor, channel.clone()), ResponseWriter::new(processor, channel));
        Self { processor, client, reader, writer, produces: VecDeque::new() }
    }

    /// Handles requests until the client has logged in.
    pub async fn log_in_by_sasl(&mut self) -> Result<(), CloseReason> {
        let config = self.processor.services.config;
        self.reader.max_frame_bytes = config.security.max_login_frame_bytes.min(config.max_request_bytes);
        while !self.client.session.is_logged_in() {
            match self.reader.next_frame()? {
                Some((frame, _)) if self.client.session.expects_bare_token() => self.handle_bare_token(&frame).await?,
                Some((frame, reservation)) => self.handle(frame, reservation).await?,
                None => poll_fn(|context| self.reader.poll_more(context, true)).await?,
            }
        }
        self.reader.max_frame_bytes = config.max_request_bytes;
        Ok(())
    }

    /// After SaslHandshake version 0, each token is a frame of its own, and a failure has no response.
    async fn handle_bare_token(&mut self, token: &[u8]) -> Result<(), CloseReason> {
        let reply = self.client.session.authenticate(self.processor.services.metadata, token);
        if let Some(failure) = self.client.session.take_failure() {
            return Err(self.end_failed_login(failure, Response::default()).await);
        }
        self.writer.send(Response::bare(reply.unwrap_or_default().token.as_bytes()), false).await
    }

    async fn end_failed_login(&mut self, failure: LoginError, response: Response) -> CloseReason {
        sleep(self.processor.services.config.security.failed_login_delay).await;
        // The failure is the reason for the end, even if the client has left meanwhile.
        let _ = self.writer.send(response, false).await;
        failure.into()
    }

    /// Returns once the connection is to be closed.
    pub async fn serve(mut self) -> CloseReason {
        let Err(reason) = self.handle_requests().await;
        if !matches!(
            reason,
            CloseReason::Socket(_) | CloseReason::Idle | CloseReason::Stalled | CloseReason::Unacknowledged
        ) {
            // The requests that came before the end are still answered.
            let _ = self.finish_produces().await;
        }
        reason
    }

    async fn handle_requests(&mut self) -> Result<Infallible, CloseReason> {
        loop {
            while self.produces.len() < MAX_PENDING_PRODUCES
                && let Some((frame, reservation)) = self.reader.next_frame()?
            {
                self.handle(frame, reservation).await?;
                if let Some(end) = self.client.quotas.take_pause() {
                    Box::pin(self.pause_until(end)).await?;
                }
            }
            poll_fn(|context| {
                let has_room = self.produces.len() < MAX_PENDING_PRODUCES;
                let received =
                    if has_room { self.reader.poll_more(context, self.produces.is_empty()) } else { Poll::Pending };
                let can_respond =
                    self.produces.front_mut().is_some_and(|(first, _)| first.poll_complete(context).is_ready());
                if can_respond && received.is_pending() { Poll::Ready(Ok(())) } else { received }
            })
            .await?;
            self.respond_to_complete_produces().await?;
        }
    }

    /// Handles no request until the pause ends or the quotas change. One receive still runs, to notice a client that leaves.
    async fn pause_until(&mut self, end: Instant) -> Result<(), CloseReason> {
        self.finish_produces().await?;
        let (services, start) = (&self.processor.services, now());
        let mut has_received = false;
        while now() < end && services.metadata.with_cache(|cache| self.client.quotas.is_current(&cache.image)) {
            let interval = (end - now()).min(PAUSE_CHECK_INTERVAL);
            if now() - start >= services.config.max_idle {
                return Err(CloseReason::Idle);
            } else if has_received {
                sleep(interval).await;
            } else {
                let receive = poll_fn(|context| self.reader.poll_more(context, true));
                has_received = timeout(interval, receive).await.transpose()?.is_some();
            }
        }
        Ok(())
    }

    async fn handle(&mut self, mut frame: BytesMut, mut reservation: Reservation) -> Result<(), CloseReason> {
        let header = match RequestHeader::read(&frame) {
            Err(HeaderError::Unsupported { key, correlation_id, .. }) if key == ApiKey::ApiVersions as i16 => {
                self.client.session.admit(ApiKey::ApiVersions)?;
                self.finish_produces().await?;
                return self.writer.send(api::unsupported_api_versions(correlation_id)?, false).await;
            }
            header => header?,
        };
        let Processor { services, memory } = self.processor;
        self.client.session.admit(header.api.key)?;
        let row = ApiRow::of(header.api.key);
        if !row.is_pipelined() || !memory.has_room_for(0) {
            self.finish_produces().await?;
        }
        let is_large = frame.len() > SMALL_REQUEST_BYTES;
        let header_bytes = frame.split_to(header.length);
        let context = RequestContext {
            services,
            client: &self.client,
            header,
            rule: row.rule,
            header_bytes: &header_bytes,
            should_release_memory: is_large && !memory.is_mostly_free(),
        };
        context.look_up_quotas();
        if row.is_pipelined() {
            let body_bytes = frame.len();
            let produce = row.start_pipelined(&context, frame, |bytes| reservation.grow(bytes)).await?;
            self.reader.expects_large_batches = body_bytes > produce.batch_count() * LARGE_BATCH_BYTES;
            self.produces.push_back((produce, reservation));
            return Ok(());
        }
        if row.may_wait_long() {
            reservation.end_excess();
        }
        let arrival = now();
        let response = row.handle(&context, frame.freeze()).await?;
        drop(header_bytes);
        services.metrics.record_request(header.api.key, arrival);
        if let Some(failure) = self.client.session.take_failure() {
            return Err(Box::pin(self.end_failed_login(failure, response)).await);
        }
        self.reader.is_follower = self.client.is_follower();
        self.writer.send(response, is_large && !self.reader.is_follower).await
    }

    /// Sends, in one write, the responses that are next in order and complete.
    async fn respond_to_complete_produces(&mut self) -> Result<(), CloseReason> {
        while let Some((produce, _reservation)) = self.produces.pop_front_if(|(produce, _)| produce.is_complete()) {
            let responded = produce.write_response(&self.processor.services, &self.client, &mut self.writer.unsent);
            responded.map_err(|api::RejectedWithoutAcks| CloseReason::Unacknowledged)?;
        }
        self.writer.flush(!self.produces.is_empty()).await
    }

    async fn finish_produces(&mut self) -> Result<(), CloseReason> {
        while let Some((first, _)) = self.produces.front_mut() {
            poll_fn(|context| first.poll_complete(context)).await;
            self.respond_to_complete_produces().await?;
        }
        Ok(())
    }
}
