//! Cleans up after a child process when the harness is killed, and so cannot do that itself.

use std::{
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

/// The `read` ends when the harness does, even by SIGKILL, since the harness holds the other end of its pipe.
const SCRIPT: &str = r#"read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2""#;

/// Starts a shell that outlives this process, and then kills the group that `child` leads and removes `directory`.
/// Returns `None` if there is no shell, so that benchmarks also run in a container image without one.
pub fn spawn(child: &Child, directory: &Path) -> Option<Child> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", SCRIPT, "logwheel-watchdog", &child.id().to_string()]).arg(directory);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().ok()
}
