//! What the bare loops share: one thread on epoll that receives each batch, checksums it, walks its records and hands
//! it to a [`Store`]. It keeps no index, no producer state and no limit, serves no fetch, and holds one topic at a
//! time.

mod connection;
mod partition_file;
mod store;
mod topic;

use std::{env, fs, net::TcpListener, path::PathBuf};

use anyhow::{Context, Result};
use logwheel_mock::Cluster;
use rustix::{
    buffer::spare_capacity,
    event::epoll::{self, EventData, EventFlags},
    io::Errno,
};
use slab::Slab;

use self::{connection::Connection, topic::Topic};
pub use self::{partition_file::PartitionFile, store::Store};

const LISTENER: u64 = u64::MAX;
const STORE: u64 = u64::MAX - 1;

/// Makes the directory that the command line names.
pub fn data_directory() -> Result<PathBuf> {
    let directory = PathBuf::from(env::args_os().nth(2).context("give --data-dir DIR")?);
    fs::create_dir_all(&directory)?;
    Ok(directory)
}

/// Serves on a free port of loopback until the process is killed.
pub fn serve<S: Store>(directory: PathBuf, mut store: S) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    epoll::add(&poller, &listener, EventData::new_u64(LISTENER), EventFlags::IN)?;
    if let Some(completions) = store.completions() {
        epoll::add(&poller, completions, EventData::new_u64(STORE), EventFlags::IN)?;
    }
    let admin = Cluster::behind(listener.local_addr()?).with_topic_defaults(&[S::TOPIC_DEFAULT]);
    println!("listening on {}", admin.address());
    let mut topic = Topic::new(directory, admin);
    let mut connections = Slab::new();
    let mut events = Vec::with_capacity(64);
    loop {
        events.clear();
        match epoll::wait(&poller, spare_capacity(&mut events), None) {
            // The kernel interrupts the wait to complete a ring's write.
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        for key in events.iter().map(|event| event.data.u64()) {
            if key == LISTENER {
                let (socket, _) = listener.accept()?;
                socket.set_nodelay(true)?;
                epoll::add(&poller, &socket, EventData::new_u64(connections.vacant_key() as u64), EventFlags::IN)?;
                connections.insert(Connection::new(socket));
            } else if key != STORE && !connections[key as usize].receive(&mut topic, &mut store)? {
                connections.remove(key as usize);
            }
            reply(&mut connections, store.commit(false)?);
        }
        reply(&mut connections, store.commit(true)?);
        store.write_behind()?;
    }
}

fn reply(connections: &mut Slab<Connection>, committed_batches: u64) {
    for (_, connection) in connections {
        connection.reply(committed_batches);
    }
}
