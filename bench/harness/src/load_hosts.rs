//! `--load-host`: the commands that reach other hosts, and the process that runs there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use logwheel_load::{LoadHost, LoadHosts};

use crate::machine::{cpu_time, cpus, process};

const MAX_HOSTS: usize = 100;

/// Splits each command into words as a shell would, and runs no shell.
pub fn parse(commands: &[String], program: Option<&Path>) -> Result<LoadHosts> {
    ensure!(commands.len() <= MAX_HOSTS, "at most {MAX_HOSTS} load hosts can be given");
    ensure!(program.is_none() || !commands.is_empty(), "--load-binary needs a --load-host");
    let host = |command: &String| {
        let prefix = shlex::split(command).filter(|words| !words.is_empty());
        let prefix =
            prefix.with_context(|| format!("--load-host {command:?}: expected a command such as 'ssh load1'"))?;
        Ok(LoadHost { name: command.trim().to_owned(), prefix })
    };
    let programs = match program {
        Some(program) => vec![program.to_owned()],
        // A network namespace or a shared file system has this program's own file.
        None => [PathBuf::from("logwheel")].into_iter().chain(std::env::current_exe()).collect(),
    };
    Ok(LoadHosts { hosts: commands.iter().map(host).collect::<Result<_>>()?, programs, properties: Vec::new() })
}

/// Runs the clients of one run for a harness elsewhere, on all the CPUs that this process may use.
pub fn serve_as_load_host() -> Result<()> {
    process::raise_open_file_limit();
    let cpus = cpus::allowed(None)?;
    Ok(logwheel_load::serve_as_load_host(cpus.clone(), &|| cpu_time::times(&cpus))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_split_into_words_and_nothing_in_it_is_expanded() {
        let hosts = parse(&["ssh -o 'Port 22' $HOST;".into()], None).unwrap();
        assert_eq!(hosts.hosts[0].prefix, ["ssh", "-o", "Port 22", "$HOST;"]);
        assert!(["", " ", "ssh 'a"].iter().all(|command| parse(&[(*command).into()], None).is_err()));
    }
}
