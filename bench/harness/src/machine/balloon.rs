//! Waits while a virtual machine hands freed memory back to its host, which can stall its disk for 100 ms at a time.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

/// The kernel reports free pages in passes that are two seconds apart.
const QUIET_TIME: Duration = Duration::from_millis(2500);
const TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Returns whether this machine hands free memory back.
pub fn is_present() -> bool {
    reports().is_some()
}

pub fn await_quiet(stop: &AtomicBool) {
    let deadline = Instant::now() + TIMEOUT;
    let (mut count, mut changed) = (reports(), Instant::now());
    while changed.elapsed() < QUIET_TIME && Instant::now() < deadline && !stop.load(Ordering::Relaxed) {
        thread::sleep(POLL_INTERVAL);
        let latest = reports();
        if latest != count {
            (count, changed) = (latest, Instant::now());
        }
    }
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
    fn the_reports_of_all_cpus_are_counted_and_no_other_interrupt() {
        let disk = " 36:     5  2019  PCI-MSIX-0000:00:02.0    1-edge      virtio1-req.0\n";
        let balloon = " 32:  6316     4  PCI-MSIX-0000:00:01.0    4-edge      virtio0-reporting_vq\n";
        assert_eq!(reports_in(&format!("{disk}{balloon}")), Some(6320));
        assert_eq!(reports_in(disk), None);
    }
}
