//! One load host's process, with the threads that read from it and write to it.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::SeqCst},
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use logwheel_client::{Clock, Nanos};

use super::messages::{GREETING, ToHost, read_frame, write_frame};
use crate::notice::{FromHost, Notice};

/// The arguments that make `logwheel` serve as a load host.
pub const WORKER_COMMAND: [&str; 2] = ["bench", "load-worker"];
const PING_INTERVAL: Duration = Duration::from_secs(1);
/// A process that has not ended this long after its input did is killed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);
const EXIT_POLL: Duration = Duration::from_millis(2);
/// This bounds both the output that may come before the greeting and the standard error that is kept.
const MAX_TEXT_BYTES: u64 = 64 << 10;

/// Where a run's clients are to be.
#[derive(Clone, Debug, Default)]
pub struct LoadHosts {
    pub hosts: Vec<LoadHost>,
    /// The names under which the hosts may know `logwheel`. Each host runs the first that it has.
    pub programs: Vec<PathBuf>,
    /// The client's properties, from which each host makes its connections' security.
    pub properties: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct LoadHost {
    /// The command as it was typed.
    pub name: String,
    /// The words of that command, of which there is at least one.
    pub prefix: Vec<String>,
}

pub(super) struct HostProcess {
    child: Child,
    /// Dropping this closes the process's input.
    outbox: Option<mpsc::Sender<ToHost>>,
    errors: Arc<Mutex<Vec<u8>>>,
    error_reader: JoinHandle<()>,
    last_heard: Arc<AtomicU64>,
}

impl HostProcess {
    pub fn spawn(
        host: &LoadHost,
        program: &Path,
        index: usize,
        clock: Clock,
        notices: mpsc::Sender<Notice>,
    ) -> io::Result<Self> {
        let mut command = Command::new(&host.prefix[0]);
        command.args(&host.prefix[1..]).arg(program).args(WORKER_COMMAND);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.expect("all three are piped");

        let (outbox, messages) = mpsc::channel();
        thread::spawn(move || write_messages(stdin, &messages, clock));
        let last_heard = Arc::new(AtomicU64::new(clock.now()));
        let heard = last_heard.clone();
        thread::spawn(move || {
            read_messages(stdout, |message| {
                let now = clock.now();
                heard.store(now, SeqCst);
                let _ = notices.send(Notice::Host(index, now, message));
            });
        });
        let errors = Arc::default();
        let kept = Arc::clone(&errors);
        let error_reader = thread::spawn(move || keep_errors(stderr, &kept));
        Ok(Self { child, outbox: Some(outbox), errors, error_reader, last_heard })
    }

    pub fn send(&self, message: ToHost) {
        if let Some(outbox) = &self.outbox {
            // A failed send is ignored, since the reader reports a process that has gone when its output ends.
            let _ = outbox.send(message);
        }
    }

    pub fn last_heard(&self) -> Nanos {
        self.last_heard.load(SeqCst)
    }

    pub fn close_input(&mut self) {
        self.outbox = None;
    }

    /// Ends the process, and returns its status and the last line of its errors.
    pub fn end(&mut self) -> (Option<ExitStatus>, String) {
        self.close_input();
        let deadline = Instant::now() + EXIT_TIMEOUT;
        let mut has_ended =
            || self.child.try_wait().is_ok_and(|status| status.is_some()) && self.error_reader.is_finished();
        while !has_ended() && Instant::now() < deadline {
            thread::sleep(EXIT_POLL);
        }
        let _ = self.child.kill();
        let errors = String::from_utf8_lossy(&self.errors.lock().expect("no holder panics")).into_owned();
        (self.child.wait().ok(), errors.trim().lines().next_back().unwrap_or_default().to_owned())
    }
}

impl Drop for HostProcess {
    fn drop(&mut self) {
        self.end();
    }
}

fn write_messages(mut stdin: ChildStdin, messages: &mpsc::Receiver<ToHost>, clock: Clock) -> io::Result<()> {
    loop {
        let message = match messages.recv_timeout(PING_INTERVAL) {
            // A ping gets its time here, so that its wait for this thread does not count as clock error.
            Ok(ToHost::Ping(_)) | Err(RecvTimeoutError::Timeout) => ToHost::Ping(clock.now()),
            Ok(message) => message,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        write_frame(&mut stdin, &message)?;
    }
}

fn read_messages(stdout: ChildStdout, deliver: impl Fn(Option<FromHost>)) {
    let mut output = BufReader::new(stdout);
    let mut lines = output.by_ref().take(MAX_TEXT_BYTES).split(b'\n').map_while(Result::ok);
    let version = lines.find_map(|line| Some(String::from_utf8_lossy(&line).split_once(GREETING)?.1.to_owned()));
    if let Some(version) = version {
        deliver(Some(FromHost::Version(version)));
        while let Ok(message) = read_frame(&mut output) {
            deliver(Some(message));
        }
    }
    deliver(None);
}

fn keep_errors(mut stderr: ChildStderr, kept: &Mutex<Vec<u8>>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = stderr.read(&mut buffer) {
        let mut kept = kept.lock().expect("no holder panics");
        kept.extend(&buffer[..count]);
        let excess = kept.len().saturating_sub(MAX_TEXT_BYTES as usize);
        kept.drain(..excess);
    }
}
