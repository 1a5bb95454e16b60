//! Takes in connections, and deals them out to the cores in turn.

use std::time::Duration;

use logwheel_runtime::{Listener, sleep, spawn};

use super::serve_connection;
use crate::shard::Shard;

/// Out of descriptors, a new try fails at once until something closes.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// `number` is the listener's place in the config.
pub(crate) async fn accept_connections(shard: &'static Shard, listener: Listener, number: usize) {
    let mut is_failing = false;
    for core in (0..shard.cores.count()).cycle() {
        match listener.accept().await {
            Ok(stream) => {
                is_failing = false;
                shard.send(core, move |shard| spawn(serve_connection(shard, stream, number)));
            }
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!("cannot accept connections for now: {error}");
                }
                sleep(RETRY_PAUSE).await;
            }
        }
    }
}
