//! Warns of what a consumer carries on through. An outage does not fill the terminal.

use std::{
    fmt,
    sync::Mutex,
    time::{Duration, Instant},
};

use logwheel_client::{ClientError, TopicPartition};
use logwheel_protocol::Offset;

use crate::output::warn;

const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub(super) fn warn_of_outage(error: &ClientError) {
    warn_seldom(format_args!("{error}\n  Trying again."));
}

pub(super) fn warn_of_out_of_range(partition: &TopicPartition, offset: Offset) {
    warn(format_args!("{partition} has no offset {offset}, so auto.offset.reset decides where it is read from"));
}

pub(super) fn warn_seldom(message: impl fmt::Display) {
    static LAST_WARNING: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST_WARNING.lock().expect("nothing panics under this lock");
    if last.is_none_or(|then| then.elapsed() >= WARNING_INTERVAL) {
        *last = Some(Instant::now());
        warn(message);
    }
}
