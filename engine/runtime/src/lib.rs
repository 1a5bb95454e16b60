//! This crate runs pinned cores, each with a glommio executor for its tasks and an io_uring ring for its sockets,
//! files, timers and wake-ups. It is the broker's only unsafe code and its only use of glommio, and is internal to
//! Logwheel.
//!
//! glommio only schedules tasks. A driver task parks in the ring whenever no other task can run, so glommio's own
//! timers, channels and I/O must not be used. Wakers come from this crate, and may be woken from any thread.
#![allow(unsafe_code)]

mod core;
mod cores;
mod driver;
mod features;
mod io;
mod limits;
mod memory;
mod per_core;
mod signal;
mod start;
mod task;

pub use cores::Cores;
pub use features::Features;
pub use io::{File, Listener, Mapping, Receiving, Silence, Socket, SocketOptions, io_bytes};
pub use limits::{allowed_cpus, default_cpus, raise_limits};
pub use memory::{prefetch, release_free_memory};
pub use per_core::PerCore;
pub use signal::Signal;
pub use start::{StartError, run_cores};
pub use task::{
    Sleep, next_turn, now, pass_read_gate, sleep, sleep_until, spawn, spawn_into, timeout, unblock, yield_if_due,
};

pub use crate::core::{IoBytes, TaskQueue};
