//! Record batches in format 2, the same on the wire and on disk.

mod builder;
mod codec;
mod records;
mod thin;
mod validate;
mod view;

pub use builder::{BatchBuilder, record_bytes};
pub use codec::{Codec, InflateError};
pub use records::{BadRecord, Record, Records};
pub use validate::{Refusal, Rules, TimestampPolicy, Validator};
pub use view::{Batch, HEADER_BYTES, ProducerStamp, advance_sequence, whole_batches};
