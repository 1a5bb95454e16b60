//! This module starts the cores. If one of them cannot be set up, none runs.

use std::{
    io,
    sync::{Barrier, Mutex},
    thread,
};

use glommio::{LocalExecutor, LocalExecutorBuilder, Placement};
use rustix::{
    process::{Resource, getrlimit},
    thread::{CpuSet, sched_setaffinity},
};

use crate::{
    Cores, Features, allowed_cpus,
    core::{Core, Ring},
};

/// glommio refuses to start with a lower limit on locked memory.
const MIN_MEMLOCK_BYTES: u64 = 512 << 10;
/// glommio's buffers and rings go unused, so they get the least that it allows.
const GLOMMIO_IO_MEMORY_BYTES: usize = 64 << 10;
const GLOMMIO_RING_DEPTH: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "cannot set up io_uring: {0}\n  Docker's default seccomp profile blocks it: run the container with \
         --security-opt seccomp=deploy/seccomp.json, the profile that comes with Logwheel.\n  Elsewhere, check that the sysctl kernel.io_uring_disabled is 0."
    )]
    Blocked(io::Error),
    #[error("cannot set up io_uring: {0}\n  Logwheel needs Linux 6.1 or later.")]
    OldKernel(io::Error),
    #[error(
        "the limit on locked memory, {0} KiB, is too low for io_uring\n  Raise it to 8 MiB or more: ulimit -l 8192, \
         LimitMEMLOCK=8M under systemd, or --ulimit memlock=8388608 in Docker."
    )]
    Memlock(u64),
    #[error("cannot run on CPU {cpu}: this process may use {allowed:?}")]
    Cpu { cpu: usize, allowed: Vec<usize> },
    #[error("cannot start a core: {0}")]
    Other(#[from] io::Error),
}

fn memlock_bytes() -> u64 {
    getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX)
}

fn classify_setup_error(error: io::Error) -> StartError {
    match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => StartError::Blocked(error),
        Some(libc::EINVAL) => StartError::OldKernel(error),
        Some(libc::ENOMEM) => StartError::Memlock(memlock_bytes() >> 10),
        _ => StartError::Other(error),
    }
}

/// Runs `main` on a pinned thread for each entry of `cpus`, which may repeat, and returns when all have ended.
///
/// A core's ring and unfinished tasks are not torn down, since the kernel may still be using their buffers.
pub fn run_cores<T, F>(
    cpus: &[usize],
    features: Features,
    main: impl Fn(Cores, usize) -> F + Sync,
) -> Result<Vec<T>, StartError>
where
    T: Send + 'static,
    F: Future<Output = T> + 'static,
{
    let allowed = allowed_cpus()?;
    if let Some(&cpu) = cpus.iter().find(|cpu| !allowed.contains(cpu)) {
        return Err(StartError::Cpu { cpu, allowed });
    }
    if memlock_bytes() < MIN_MEMLOCK_BYTES {
        return Err(StartError::Memlock(memlock_bytes() >> 10));
    }
    let cores = Cores::new(cpus.len())?;
    let all_set_up = Barrier::new(cpus.len());
    let failure = Mutex::new(None);
    let run = |index: usize, cpu: usize| {
        let parts = set_up(cpu, features).map_err(|error| failure.lock().unwrap().replace(error));
        all_set_up.wait();
        if failure.lock().unwrap().is_some() {
            return None;
        }
        let (ring, executor) = parts.ok()?;
        let output =
            executor.run(async { Core::install(cores.mailboxes, index, ring, features).run(main(cores, index)).await });
        std::mem::forget(executor);
        Some(output)
    };
    let outputs: Vec<_> = thread::scope(|scope| {
        let spawn = |(index, cpu): (usize, &usize)| {
            let run = &run;
            let cpu = *cpu;
            let thread = thread::Builder::new().name(format!("core-{index}"));
            thread.spawn_scoped(scope, move || run(index, cpu)).expect("cannot start a thread")
        };
        let threads: Vec<_> = cpus.iter().enumerate().map(spawn).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    failure.into_inner().unwrap().map_or(Ok(outputs), Err)
}

fn set_up(cpu: usize, features: Features) -> Result<(Ring, LocalExecutor), StartError> {
    // The thread is pinned here, because glommio would need /sys to do it. The blocking pool's threads inherit the
    // affinity.
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(None, &only).map_err(io::Error::from)?;
    // The ring comes first, because glommio panics where io_uring is blocked.
    let ring = Ring::new(cpu, features).map_err(classify_setup_error)?;
    let builder = LocalExecutorBuilder::new(Placement::Unbound);
    let executor = builder.io_memory(GLOMMIO_IO_MEMORY_BYTES).ring_depth(GLOMMIO_RING_DEPTH).make();
    Ok((ring, executor.map_err(|error| classify_setup_error(error.into()))?))
}
