//! These tests check this crate's readers, writers and batches against the `kafka-protocol` crate.

mod admin_samples;
mod batches;
mod cluster_samples;
mod codec_frames;
mod group_samples;
mod guard;
mod invalid_batches;
mod produce_and_fetch;
mod samples;
mod security_samples;
mod strings;
mod transaction_samples;
