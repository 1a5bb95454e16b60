//! What the run controller says to a load host, and how both write: a line with the host's version, then frames.

use std::io::{self, Read, Write};

use logwheel_client::Nanos;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{phase::StateChange, workload::Workload};

/// A host's first line is this and its version. A login script may print other lines before it.
pub(super) const GREETING: &str = "logwheel load worker ";
/// The last number must rise with every change to the messages, those of `FromHost` too, or to the types in them.
pub(super) const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 2)");

#[derive(Serialize, Deserialize)]
pub(crate) enum ToHost {
    /// This was sent at the given time. It also shows that the run controller is still there.
    Ping(Nanos),
    Job(Box<Job>),
    Change(StateChange),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub bootstrap: Vec<String>,
    pub congestion: Option<String>,
    pub properties: Vec<(String, String)>,
    pub workload: Workload,
    /// This host's index, and the number of hosts.
    pub share: (usize, usize),
    /// How far the run controller's clock is ahead of the host's.
    pub clock_offset: Nanos,
}

pub(super) fn write_frame(output: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    output.write_all(&[&(bytes.len() as u64).to_be_bytes()[..], &bytes].concat())?;
    output.flush()
}

pub(super) fn read_frame<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    // The buffer grows with what arrives, so a wrong length allocates nothing.
    let mut bytes = Vec::new();
    input.take(u64::from_be_bytes(length)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
