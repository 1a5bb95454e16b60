//! Waits while a virtual machine hands freed memory back to its host, which can stall its disk for 100 ms at a time.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use crate::units::MIB;

/// Less free memory than this is handed back to a host too quickly to be worth a wait.
const DISTURBING_FREED_BYTES: u64 = 256 * MIB;
/// The kernel reports free pages in passes that are two seconds apart.
const QUIET_TIME: Duration = Duration::from_millis(2500);
const TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The most memory that a run has touched since the last wait.
#[derive(Default)]
pub struct TouchedMemory {
    most_bytes: u64,
}

impl TouchedMemory {
    /// Records a run, and returns whether it measures latency while much of an earlier run's memory is left free.
    pub fn must_wait_before(&mut self, touch_bytes: u64, is_saturated: bool) -> bool {
        let must_wait = !is_saturated && self.most_bytes.saturating_sub(touch_bytes) >= DISTURBING_FREED_BYTES;
        self.most_bytes = if must_wait { touch_bytes } else { self.most_bytes.max(touch_bytes) };
        must_wait
    }
}

pub struct TimedOut;

/// Returns whether this machine hands free memory back.
pub fn is_present() -> bool {
    reports().is_some()
}

pub fn await_quiet(should_stop: impl Fn() -> bool) -> Result<(), TimedOut> {
    let deadline = Instant::now() + TIMEOUT;
    let (mut count, mut changed) = (reports(), Instant::now());
    while changed.elapsed() < QUIET_TIME && !should_stop() {
        if Instant::now() >= deadline {
            return Err(TimedOut);
        }
        thread::sleep(POLL_INTERVAL);
        let latest = reports();
        if latest != count {
            (count, changed) = (latest, Instant::now());
        }
    }
    Ok(())
}

fn reports() -> Option<u64> {
    reports_in(&fs::read_to_string("/proc/interrupts").ok()?)
}

/// The host answers each report with an interrupt on a queue of the balloon device.
fn reports_in(interrupts: &str) -> Option<u64> {
    let line = interrupts.lines().find(|line| line.ends_with("-reporting_vq"))?;
    Some(line.split_whitespace().skip(1).map_while(|count| count.parse::<u64>().ok()).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_fixed_rate_run_after_a_much_larger_one_waits() {
        let mut memory = TouchedMemory::default();
        assert!(!memory.must_wait_before(1000 * MIB, false));
        assert!(!memory.must_wait_before(745 * MIB, false));
        assert!(!memory.must_wait_before(MIB, true));
        assert!(memory.must_wait_before(744 * MIB, false));
        assert!(!memory.must_wait_before(744 * MIB, false));
    }

    #[test]
    fn the_reports_of_all_cpus_are_counted_and_no_other_interrupt() {
        let disk = " 36:     5  2019  PCI-MSIX-0000:00:02.0    1-edge      virtio1-req.0\n";
        let balloon = " 32:  6316     4  PCI-MSIX-0000:00:01.0    4-edge      virtio0-reporting_vq\n";
        assert_eq!(reports_in(&format!("{disk}{balloon}")), Some(6320));
        assert_eq!(reports_in(disk), None);
    }
}
