//! Every rule of one partition's replica, as leader and as follower. Internal to Logwheel.
//!
//! A [`Replica`] owns its log, and reaches files only through a `Disk`. It has no socket, task or clock: each call is
//! handed the time, and returns the [`Effects`] that its host must carry out. The broker is one such host, and the
//! seeded simulation in `tests/simulation` is another.
//!
//! | Module | Decides |
//! |---|---|
//! | `offsets` | When the high watermark advances |
//! | `flush` | When a record is durable |
//! | `isr` | When the ISR should expand or shrink |
//! | `truncation` | Where a follower must truncate its log |
//! | [`sequencing`] | What an idempotent producer may append, with the duplicate check |
//! | `transactions` | What a transaction may append, and when its coordinator must be asked first |
//! | `purgatory` | When a delayed produce or a delayed fetch completes |
//! | `health` | When a replica gives way, and how its log is repaired |
//! | `checkpoint` | When a recovery point is written |
//! | `replica` | The operations, which apply those rules to the log |

mod checkpoint;
mod delayed_fetch;
mod effects;
mod flush;
mod health;
mod isr;
mod offsets;
mod purgatory;
mod replica;
pub mod sequencing;
mod transactions;
mod truncation;

pub use checkpoint::CheckpointReason;
pub use delayed_fetch::DelayedFetch;
pub use effects::{Acknowledgement, Effects};
pub use flush::FlushPolicy;
pub use health::{Repair, repair_for, report_for_open_error};
pub use isr::FollowerFetch;
pub use purgatory::{Acks, FetchIsolation};
pub use replica::{
    Fetcher, LeaderResponse, LocalBroker, OffsetQuery, ReadPlan, Replica, ReplicaConfig, ReplicaMetadata,
    TICK_INTERVAL, report_command,
};
pub use transactions::{AppendOrigin, Verification, VerificationGuard};
pub use truncation::{Divergence, FetchPosition};
