//! The consumer's blocking connection to one leader.

use std::{
    thread,
    time::{Duration, Instant},
};

use logwheel_protocol::messages::{FetchRequest, FetchResponse};
use rustix::net::sockopt;

use super::options::ConsumerOptions;
use crate::{error::Result, net::BlockingConnection};

const REDIAL_BACKOFF: Duration = Duration::from_millis(200);

pub(super) struct LeaderConnection {
    options: ConsumerOptions,
    address: String,
    open: Option<BlockingConnection>,
    resume_at: Instant,
}

impl LeaderConnection {
    pub fn new(options: ConsumerOptions, address: String) -> Self {
        Self { options, address, open: None, resume_at: Instant::now() }
    }

    pub fn fetch(&mut self, request: &FetchRequest) -> Result<FetchResponse> {
        thread::sleep(self.resume_at.saturating_duration_since(Instant::now()));
        let response = self.call(request);
        // A broker does not read from a client that it has throttled (KIP-219).
        let throttle_time = |response: &FetchResponse| Duration::from_millis(response.throttle_time_ms.max(0) as u64);
        self.resume_at = Instant::now() + response.as_ref().map_or(REDIAL_BACKOFF, throttle_time);
        response
    }

    fn call(&mut self, request: &FetchRequest) -> Result<FetchResponse> {
        let mut connection = self.open.take().map_or_else(|| self.dial(), Ok)?;
        let response = connection.call(request)?;
        self.open = Some(connection);
        Ok(response)
    }

    fn dial(&self) -> Result<BlockingConnection> {
        let connection = self.options.endpoint.dial(&self.address)?;
        let socket = connection.stream.socket();
        socket.set_read_timeout(Some(
            self.options.config.fetch_max_wait.saturating_add(self.options.endpoint.reply_timeout),
        ))?;
        if let Some(bytes) = self.options.receive_buffer_bytes {
            sockopt::set_socket_recv_buffer_size(socket, bytes).map_err(std::io::Error::from)?;
        }
        Ok(connection)
    }
}
