//! Files and sockets on the core's ring.

mod counts;
mod file;
mod gather;
mod listener;
mod socket;
mod splice;

pub use counts::{IoBytes, io_bytes};
pub use file::{File, Mapping};
pub use listener::{Listener, SocketOptions};
pub use socket::{Receiving, Socket};
pub(crate) use splice::PipePool;
