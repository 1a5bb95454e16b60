//! Finds out that one of several directories has failed, even while none of its replicas is written to, and that it works again.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::{Arc, atomic::Ordering},
    thread,
    time::Duration,
};

use rustix::io::Errno;

use super::{directory::LogDir, format::FORMAT_FILE, set::LogDirs};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// Each directory has a thread of its own, since a disk that fails may hang. `on_failure` is told the place of one that has failed.
pub(in crate::replicas) fn start_probing(log_dirs: &Arc<LogDirs>, on_failure: impl Fn(usize) + Clone + Send + 'static) {
    if log_dirs.is_single() {
        return;
    }
    for place in 0..log_dirs.all.len() {
        let log_dirs = log_dirs.clone();
        let on_failure = on_failure.clone();
        let probe_forever = move || {
            let directory = &log_dirs.all[place];
            loop {
                thread::sleep(PROBE_INTERVAL);
                let failure = probe(directory).err().filter(is_failure_of_disk);
                if failure.is_none() && directory.is_failing.load(Ordering::Relaxed) {
                    log_dirs.finish_deletions(place);
                }
                let was_failing = directory.is_failing.swap(failure.is_some(), Ordering::Relaxed);
                let path = directory.path().display();
                match failure {
                    Some(error) if !was_failing => {
                        tracing::error!(directory = %path, %error, "a log directory has failed, and its replicas are offline");
                        on_failure(place);
                    }
                    None if was_failing => tracing::info!(directory = %path, "a log directory works again"),
                    _ => {}
                }
            }
        };
        thread::Builder::new().name("log-dir-probe".to_owned()).spawn(probe_forever).expect("a thread can be started");
    }
}

/// Writes a byte over itself, which needs no space and cannot be torn. Opening by name also shows that the disk is still mounted.
fn probe(directory: &LogDir) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(directory.path().join(FORMAT_FILE))?;
    let mut byte = [0];
    file.read_exact_at(&mut byte, 0)?;
    file.write_all_at(&byte, 0)?;
    file.sync_data()
}

/// A full disk still serves reads and deletions, and a lack of descriptors or memory is the process's own.
fn is_failure_of_disk(error: &io::Error) -> bool {
    let harmless = [Errno::NOSPC, Errno::DQUOT, Errno::MFILE, Errno::NFILE, Errno::NOMEM];
    Errno::from_io_error(error).is_none_or(|errno| !harmless.contains(&errno))
}
