//! The coordinator, driven as its host drives it.

mod bench;
mod format;
mod membership;
mod offsets;
mod simulation;
