//! Opening the metadata log: whose it is, whether it is whole, whether this build can read it, and whether it must be migrated.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use openraft::{Entry, EntryPayload, LogId, Membership, Vote};
use serde::Deserialize;
use tokio::sync::watch;
use uuid::Uuid;

use super::{
    config::QuorumConfig,
    database::{Cause, Contents, Database, DatabaseFile, IDENTITY, Identity, ReadError, Write, read_contents},
    error::QuorumError,
    format_1,
    members::{Members, last_membership, voters_of},
    network::{Network, format_1_voters, send_hello_to_nodes},
    raft_log::{RaftLog, StoredLog},
    state_machine::{ImageSnapshot, StateMachine},
};
use crate::image::{FORMAT_1_METADATA_VERSION, METADATA_VERSION, MetadataVersion, NodeId};

/// A log that has been read and checked. Nothing in it changes before [`crate::Quorum::start`].
pub struct MetadataLog {
    config: QuorumConfig,
    path: PathBuf,
    identity: Identity,
    log: StoredLog,
    snapshot: Option<ImageSnapshot>,
    found: Found,
}

/// How far a log goes. Of two logs, the one with the later epoch is the more recent, and within an epoch the longer one.
#[derive(Clone, Debug)]
pub struct LogSummary {
    pub epoch: u64,
    pub end_offset: u64,
    pub voters: Vec<NodeId>,
}

enum Found {
    Nothing,
    Damage(Cause),
    File {
        file: DatabaseFile,
        /// This one transaction brings the file up to date. It is what migrates a log of format 1.
        pending: Option<Write>,
    },
}

/// What a file holds, as this build keeps it.
struct Stored {
    contents: Contents,
    is_format_1: bool,
    identity: Identity,
    log: StoredLog,
    snapshot: Option<ImageSnapshot>,
}

enum Unreadable {
    Refused(QuorumError),
    Damaged(Cause),
}

/// This is the one part of the identity that every release must be able to read.
#[derive(Deserialize)]
struct StoredVersion {
    metadata_version: Option<MetadataVersion>,
}

impl MetadataLog {
    /// Blocks until the log at `path` is read. `has_served` says that the directory holds a broker's files, so that it must
    /// have had a log.
    ///
    /// A log that must be migrated is refused while another voter still runs the older release, so that its own node can
    /// go back to that.
    pub fn open(config: QuorumConfig, path: &Path, has_served: bool) -> Result<Self, QuorumError> {
        let path = path.to_owned();
        let (stored, damage) = match read(&path) {
            Ok(stored) => (stored, None),
            Err(Unreadable::Damaged(cause)) => (None, Some(cause)),
            Err(Unreadable::Refused(error)) => return Err(error),
        };
        let is_blank = stored.as_ref().is_none_or(|stored| stored.log.is_blank());
        let has_lost_log = damage.is_some() || (is_blank && has_served);
        if has_lost_log && config.lists_no_other_node() {
            let cause = damage
                .map_or("it is missing or empty, though a broker has used the directory".into(), |cause| {
                    cause.to_string()
                });
            return Err(QuorumError::Damaged { path, cause });
        }
        let fresh = Identity {
            node: config.node,
            voters: config.listed_ids(),
            directory_id: Uuid::new_v4(),
            cluster_id: None,
            founding_id: None,
            may_vote: config.is_single_node(),
            has_lost_log,
            recoveries: 0,
            metadata_version: METADATA_VERSION,
        };
        let Some(stored) = stored else {
            let found = damage.map_or(Found::Nothing, Found::Damage);
            return Ok(Self { config, path, identity: fresh, log: StoredLog::default(), snapshot: None, found });
        };
        if stored.identity.cluster_id.zip(config.cluster_id).is_some_and(|(stored, asked)| stored != asked) {
            return Err(QuorumError::OtherClusterId);
        }
        let identity = check_identity(&stored.identity, fresh, &stored.log)?;
        let voters = voters_of(&last_membership(&stored.log, stored.snapshot.as_ref()));
        if config.is_single_node() && voters.iter().any(|voter| *voter != config.node) {
            return Err(QuorumError::OtherVoters(voters.into_iter().collect()));
        }
        let mut write = Write::value(IDENTITY, &identity);
        if stored.is_format_1 {
            refuse_older_voters(&config, &identity)?;
            stored.log.rewrite_into(&mut write);
            write.values.extend(stored.snapshot.as_ref().map(ImageSnapshot::to_value));
        }
        // On a full disk a node must still start, so a log that needs no change is not written to.
        let pending = (stored.is_format_1 || identity != stored.identity).then_some(write);
        let found = Found::File { file: DatabaseFile::holding(&stored.contents, &path), pending };
        Ok(Self { config, path, identity, log: stored.log, snapshot: stored.snapshot, found })
    }

    pub(super) fn start(self) -> Result<(Network, RaftLog, StateMachine), QuorumError> {
        let failed = |cause| log_error(&self.path, cause);
        let file = prepare_file(self.found, &self.path, &self.identity).map_err(failed)?;
        let database = Database::start(file, self.identity).map_err(|error| failed(error.into()))?;
        let members = watch::Sender::new(Members::read(&self.log, self.snapshot.as_ref()));
        let log = RaftLog::new(database.clone(), self.log);
        let machine = StateMachine::new(database.clone(), self.snapshot);
        Ok((Network { config: Arc::new(self.config), database, images: machine.images(), members }, log, machine))
    }

    /// A log that is missing, damaged, or still being copied from the quorum has no summary.
    pub fn summary(&self) -> Result<LogSummary, QuorumError> {
        if self.identity.cluster_id.is_none() || self.identity.has_lost_log {
            return Err(QuorumError::NothingToRecover);
        }
        let last = self.log.last_log_id().max(self.snapshot.as_ref().and_then(|snapshot| snapshot.meta.last_log_id));
        let last = last.ok_or(QuorumError::NothingToRecover)?;
        let voters = voters_of(&last_membership(&self.log, self.snapshot.as_ref())).into_iter().collect();
        Ok(LogSummary { epoch: last.leader_id.term, end_offset: last.index + 1, voters })
    }

    /// Makes this node the only voter without asking any other. That is safe only if the lost voters never return with
    /// their logs, and no node that survives has a more recent log.
    pub fn become_only_voter(mut self) -> Result<(), QuorumError> {
        let LogSummary { epoch, end_offset, .. } = self.summary()?;
        let node = self.config.node as u64;
        let vote = Vote::new(self.log.term().max(epoch) + 1, node);
        let members = last_membership(&self.log, self.snapshot.as_ref());
        let members = members.nodes().map(|(member, _)| *member);
        let payload = EntryPayload::Membership(Membership::new_with_defaults(vec![[node].into()], members));
        self.identity.may_vote = true;
        self.identity.recoveries += 1;
        let mut write = Write::value(IDENTITY, &self.identity);
        StoredLog::add_to_write(&mut write, &vote, &Entry { log_id: LogId::new(vote.leader_id, end_offset), payload });
        let written = prepare_file(self.found, &self.path, &self.identity).and_then(|mut file| file.write(&write));
        written.map_err(|cause| log_error(&self.path, cause))
    }
}

fn prepare_file(found: Found, path: &Path, identity: &Identity) -> Result<DatabaseFile, Cause> {
    let create = || DatabaseFile::create(path, &Write::value(IDENTITY, identity));
    let (mut file, pending) = match found {
        Found::File { file, pending } => (file, pending),
        Found::Nothing => {
            if identity.has_lost_log {
                tracing::warn!(file = %path.display(), "the metadata log is missing or empty, and is copied from the quorum");
            }
            (create()?, None)
        }
        Found::Damage(cause) => {
            let kept = path.with_added_extension("damaged");
            fs::rename(path, &kept)?;
            tracing::warn!(%cause, kept = %kept.display(), "the metadata log is damaged, and is copied from the quorum");
            (create()?, None)
        }
    };
    file.open()?;
    if let Some(pending) = pending {
        file.write(&pending)?;
    }
    Ok(file)
}

fn log_error(path: &Path, cause: Cause) -> QuorumError {
    QuorumError::Log { path: path.to_owned(), cause: cause.to_string() }
}

/// Returns `None` if the file holds nothing.
fn read(path: &Path) -> Result<Option<Stored>, Unreadable> {
    let contents = read_contents(path).map_err(|error| match error {
        ReadError::CannotOpen(error) => Unreadable::Refused(log_error(path, error.into())),
        ReadError::Damaged(cause) => Unreadable::Damaged(cause),
    })?;
    if contents == Contents::default() {
        return Ok(None);
    }
    let version = read_version(&contents).map_err(Unreadable::Damaged)?;
    let read = match version {
        FORMAT_1_METADATA_VERSION => format_1::read_as_current(&contents),
        METADATA_VERSION => read_current(&contents),
        newer => return Err(Unreadable::Refused(QuorumError::NewerMetadata(newer))),
    };
    let (identity, log, snapshot) = read.map_err(Unreadable::Damaged)?;
    Ok(Some(Stored { contents, is_format_1: version == FORMAT_1_METADATA_VERSION, identity, log, snapshot }))
}

fn read_version(contents: &Contents) -> Result<MetadataVersion, Cause> {
    let stored: StoredVersion = contents.value(IDENTITY)?.ok_or("it has no identity")?;
    Ok(stored.metadata_version.unwrap_or(FORMAT_1_METADATA_VERSION))
}

fn read_current(contents: &Contents) -> Result<(Identity, StoredLog, Option<ImageSnapshot>), Cause> {
    if !contents.has_checksum() {
        return Err("its rows have no checksum".into());
    }
    let identity = contents.value(IDENTITY)?.ok_or("it has no identity")?;
    Ok((identity, StoredLog::read(contents)?, ImageSnapshot::read(contents)?))
}

fn check_identity(stored: &Identity, fresh: Identity, log: &StoredLog) -> Result<Identity, QuorumError> {
    if log.is_blank() {
        // A node that has never been in a cluster may still be told of another.
        let has_lost_log = stored.has_lost_log || fresh.has_lost_log;
        Ok(Identity { directory_id: stored.directory_id, has_lost_log, ..fresh })
    } else if stored.node != fresh.node {
        Err(QuorumError::OtherNode { owner: stored.node, asked: fresh.node })
    } else {
        Ok(stored.clone())
    }
}

fn refuse_older_voters(config: &QuorumConfig, identity: &Identity) -> Result<(), QuorumError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| QuorumError::Stopped(error.to_string()))?;
    let older = format_1_voters(&runtime.block_on(send_hello_to_nodes(config, identity, config.other_listed_nodes())));
    if older.is_empty() { Ok(()) } else { Err(QuorumError::OlderVoters(older)) }
}
