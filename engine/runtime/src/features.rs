//! What is used of kernels newer than 6.1.

/// Each feature is probed for, and done without where it is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Features {
    /// Rings without an index array (6.6), waits that do not count as iowait (6.15), and `cachestat` (6.5).
    Probed,
    /// Only what 6.1 has, so that tests can cover that path on any kernel.
    Baseline,
}
