//! How little, and how much, a response to a fetch may hold.

use logwheel_protocol::fetch::FetchRequest;

use crate::{
    metadata::Throttle,
    replicas::{FetchResult, PartitionData},
};

pub(super) fn size(field: i32) -> usize {
    field.max(0) as usize
}

/// An error, a follower that must truncate its log, a consumer that should go to a follower, and a full response count as enough.
pub(super) fn has_min_bytes(results: &[FetchResult], request: &FetchRequest<'_>, min_bytes: usize) -> bool {
    let mut available = 0;
    for (result, asked) in results.iter().zip(&request.partitions) {
        let Ok(PartitionData { records, divergence: None, preferred_read_replica: None, is_left_out: false, .. }) =
            result
        else {
            return true;
        };
        available += match records {
            // A partition that has more than it may give counts as giving all that it may.
            Some(records) if records.has_more => records.length.max(size(asked.max_bytes)),
            Some(records) => records.length,
            None => 0,
        };
    }
    available >= min_bytes
}

/// Applies the limits in the request's order. Only the first partition with data may pass them, by one batch (KIP-74).
/// What remains is counted against the throttle.
pub(super) fn apply_size_limits(
    results: &mut [FetchResult],
    request: &FetchRequest<'_>,
    max_bytes: usize,
    throttle: Option<&Throttle>,
) {
    let mut total = 0;
    let mut stepped_total = 0;
    for (result, asked) in results.iter_mut().zip(&request.partitions) {
        let Ok(data) = result else { continue };
        let has_used_step = data.step_bytes.is_some_and(|step| stepped_total >= step);
        let room = max_bytes.saturating_sub(total).min(size(asked.max_bytes));
        data.records.take_if(|records| has_used_step || (total > 0 && records.first_batch_bytes > room));
        let Some(records) = &mut data.records else { continue };
        records.length = records.length.min(room).max(records.first_batch_bytes);
        total += records.length;
        if data.step_bytes.is_some() {
            stepped_total += records.length;
        }
        if let Some(throttle) = throttle {
            throttle.count(data.throttling, records.length);
        }
    }
}
