//! The bytes that clients write to a topic and read from it.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// With more cores than this, some share a stripe.
const STRIPES: usize = 8;

/// These counters are part of the cached topic, so they end with it. A topic without traffic allocates none.
#[derive(Debug, Default)]
pub(crate) struct TopicBytes(OnceLock<Box<[Stripe; STRIPES]>>);

/// Each stripe has a cache line of its own, so that cores do not contend for one.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Stripe {
    bytes_in: AtomicU64,
    bytes_out: AtomicU64,
}

pub(crate) struct TopicTotals {
    pub topic: Arc<str>,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

impl TopicBytes {
    pub fn add_in(&self, core: usize, bytes: usize) {
        self.stripe(core).bytes_in.fetch_add(bytes as u64, Relaxed);
    }

    pub fn add_out(&self, core: usize, bytes: usize) {
        self.stripe(core).bytes_out.fetch_add(bytes as u64, Relaxed);
    }

    pub fn has_counted(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn totals(&self, topic: Arc<str>) -> TopicTotals {
        let stripes = self.0.get().map_or(&[][..], |stripes| &stripes[..]);
        TopicTotals {
            topic,
            bytes_in: stripes.iter().map(|stripe| stripe.bytes_in.load(Relaxed)).sum(),
            bytes_out: stripes.iter().map(|stripe| stripe.bytes_out.load(Relaxed)).sum(),
        }
    }

    fn stripe(&self, core: usize) -> &Stripe {
        &self.0.get_or_init(Box::default)[core % STRIPES]
    }
}
