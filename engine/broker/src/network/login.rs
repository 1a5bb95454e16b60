//! The beginning of a connection: its TLS handshake and its first SASL login.
//!
//! These run in the background queue, which gets a fifth of a busy core, so no number of them can starve those who are in.

use std::{
    net::{SocketAddr, TcpStream},
    pin::pin,
};

use futures_channel::oneshot;
use futures_util::future::{Either, select};
use logwheel_runtime::{Socket, TaskQueue, spawn_into, timeout};
use logwheel_security::{PendingLogin, audit::record_failed_login};
use rustls::ServerConnection;

use super::{close_reason::CloseReason, connection::Connection, processor::Processor};
use crate::{api::ClientConnection, config::ListenerConfig, security::LoginError, transport::Channel};

/// Only a connection to a plaintext listener is never pending.
pub(super) async fn log_in_and_serve(
    processor: &'static Processor,
    stream: TcpStream,
    peer: SocketAddr,
    listener: &'static ListenerConfig,
    pending: Option<PendingLogin>,
) {
    let Ok(local) = stream.local_addr() else { return };
    let advertised = listener.advertised_or(|| local.ip().to_canonical().to_string(), local.port());
    let tls = listener.security.tls.as_ref().map(|tls| ServerConnection::new(tls.server_config()));
    let channel = Channel::new(Socket::new(stream), tls.map(|tls| tls.expect("the settings are valid").into()));
    let client = ClientConnection::new(&processor.services, listener, advertised, peer.ip().to_canonical());
    let mut connection = Connection::new(processor, channel.clone(), client);
    let logged_in = match pending {
        None => Ok(connection),
        Some(mut pending) => {
            let (done, outcome) = oneshot::channel();
            let channel = channel.clone();
            spawn_into(TaskQueue::Background, async move {
                let logged_in = {
                    let limit = processor.services.config.security.login_timeout;
                    let logging_in = pin!(timeout(limit, log_in(&mut connection, &channel, listener)));
                    match select(logging_in, pin!(pending.until_evicted())).await {
                        Either::Left((outcome, _)) => outcome.unwrap_or(Err(LoginError::TimedOut.into())),
                        Either::Right(_) => Err(LoginError::Evicted.into()),
                    }
                };
                let _ = done.send(logged_in.map(|()| connection));
            });
            outcome.await.unwrap_or(Err(CloseReason::ByClient))
        }
    };
    let reason = match logged_in {
        Ok(connection) => connection.serve().await,
        Err(reason @ (CloseReason::ByClient | CloseReason::Socket(_) | CloseReason::Login(_))) => reason,
        Err(other) => LoginError::Other(other.to_string()).into(),
    };
    match reason {
        CloseReason::ByClient | CloseReason::Idle | CloseReason::Socket(_) => {
            tracing::debug!(%peer, %reason, "connection closed")
        }
        CloseReason::Login(_) => record_failed_login(&listener.name, peer.ip().to_canonical(), &reason),
        _ => tracing::warn!(%peer, %reason, "connection closed"),
    }
    channel.shut_down();
}

async fn log_in(connection: &mut Connection, channel: &Channel, listener: &ListenerConfig) -> Result<(), CloseReason> {
    let security = &listener.security;
    let user = channel.handshake(|peer| security.tls.as_ref().map(|tls| tls.user_of(peer))).await;
    // A probe that only connects and leaves has not tried to log in.
    let user = user.map_err(|error| match error.kind() {
        std::io::ErrorKind::InvalidData => CloseReason::from(LoginError::Other(format!("TLS: {error}"))),
        _ => error.into(),
    })?;
    match user.flatten() {
        Some(user) if security.sasl.is_none() => connection.client.session.set_user(&user.map_err(LoginError::Other)?),
        _ => {
            let logged_in = connection.log_in_by_sasl().await;
            logged_in
                .map_err(|reason| connection.client.session.unacknowledged_failure().map_or(reason, Into::into))?;
        }
    }
    Ok(())
}
