//! This module spawns tasks, and lets them wait for things other than I/O.

mod blocking;
mod scheduling;
mod time;

pub use blocking::unblock;
pub use scheduling::{pass_read_gate, spawn, spawn_into, yield_if_due};
pub use time::{Sleep, next_turn, now, sleep, sleep_until, timeout};
