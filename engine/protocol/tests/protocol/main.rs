//! Our readers, writers and batches, held against the `kafka-protocol` crate.

mod admin_samples;
mod batches;
mod group_samples;
mod guard;
mod hot_paths;
mod refusals;
mod samples;
