//! The log, on a disk in memory that can fail and crash.

mod compaction;
mod disk;
mod fixture;
mod follower_simulation;
mod following;
mod reading;
mod recovery;
mod simulation;
mod writing;
