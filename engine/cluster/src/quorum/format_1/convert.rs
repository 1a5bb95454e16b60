//! Turns format 1's snapshot into an image, and its commands into records.

use std::sync::Arc;

use openraft::{Entry, EntryPayload};
use uuid::Uuid;

use super::schema;
use crate::{
    controller::Controller,
    image::{FORMAT_1_METADATA_VERSION, METADATA_VERSION, MetadataImage, MetadataRecord},
    quorum::{
        database::{Cause, Contents, IDENTITY, Identity},
        entry::Decisions,
        raft_log::StoredLog,
        state_machine::{ImageSnapshot, SNAPSHOT},
    },
};

/// Reads a log of format 1.
pub(in crate::quorum) fn read_as_current(
    file: &Contents,
) -> Result<(Identity, StoredLog, Option<ImageSnapshot>), Cause> {
    let schema::Identity { node, voters, folder_id, cluster_id, may_vote } =
        file.value(IDENTITY)?.ok_or("it has no identity")?;
    let identity = Identity {
        node,
        voters,
        directory_id: folder_id,
        cluster_id,
        founding_id: None,
        may_vote,
        has_lost_log: false,
        recoveries: 0,
        metadata_version: METADATA_VERSION,
    };
    let snapshot = file.value::<schema::Snapshot>(SNAPSHOT)?;
    let snapshot = snapshot.map(|old| ImageSnapshot { meta: old.meta, image: Arc::new(convert_image(old.image)) });

    let mut log = StoredLog::read_without_entries(file)?;
    let mut image = snapshot.as_ref().map(|snapshot| MetadataImage::clone(&snapshot.image)).unwrap_or_default();
    // The entries that the snapshot covers cannot be decided again, so a follower that needs them gets the snapshot.
    let covered = snapshot.as_ref().and_then(|snapshot| snapshot.meta.last_log_id);
    log.purged = log.purged.max(covered);
    for schema::Entry { log_id, payload } in file.entries()? {
        if covered.is_some_and(|covered| log_id.index <= covered.index) {
            continue;
        }
        let payload = match payload {
            schema::Payload::Blank => EntryPayload::Blank,
            schema::Payload::Membership(members) => EntryPayload::Membership(members),
            schema::Payload::Normal(commands) => EntryPayload::Normal(decide(&mut image, commands)),
        };
        image.offset = log_id.index;
        log.entries.insert(log_id.index, Entry { log_id, payload });
    }
    Ok((identity, log, snapshot))
}

/// Moves `image` on by the commands, and returns their records.
fn decide(image: &mut MetadataImage, commands: Vec<schema::Command>) -> Decisions {
    let mut controller = Controller::new(image);
    for command in commands {
        match command.into_current() {
            // Format 1 logged the commands that were rejected too, and they changed nothing.
            Ok(command) => drop(controller.decide(&command)),
            Err(cluster_id) => assign_cluster_id(&mut controller, cluster_id),
        }
    }
    image.clone_from(controller.image());
    Decisions { based_on: image.offset, records: controller.into_records().into() }
}

fn assign_cluster_id(controller: &mut Controller, id: Uuid) {
    if controller.image().cluster_id.is_nil() && !id.is_nil() {
        controller.emit(MetadataRecord::ClusterId(id));
        controller.emit(MetadataRecord::MetadataVersion(FORMAT_1_METADATA_VERSION));
    }
}

fn convert_image(old: schema::Image) -> MetadataImage {
    let mut controller = Controller::new(&MetadataImage::default());
    assign_cluster_id(&mut controller, old.cluster_id);
    let mut image = controller.image().clone();
    for topic in old.topics.into_values() {
        image.replay(&MetadataRecord::Topic(topic.into_current()));
    }
    image.offset = old.version;
    image.brokers = old.brokers.into_iter().map(|(node, broker)| (node, broker.into_current())).collect();
    image.deleted_topics = Arc::new(old.deleted_topics);
    image.cluster_configs = old.cluster_configs;
    image.node_configs = old.node_configs;
    image.next_producer_id = old.next_producer_id;
    image.last_broker_epoch = old.last_broker_epoch;
    image
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    /// The release of format 1 applied these seeded random commands, and this is the image that it had after them.
    #[derive(Deserialize)]
    struct Step {
        commands: Vec<schema::Command>,
        image: schema::Image,
    }

    #[test]
    fn commands_lead_to_the_very_images_that_the_release_of_format_1_computed() {
        let recorded =
            zstd::decode_all(&include_bytes!("../../../tests/fixtures/format-1-decisions.json.zst")[..]).unwrap();
        let histories: Vec<Vec<Step>> = serde_json::from_slice(&recorded).unwrap();
        assert!(histories.iter().flatten().map(|step| step.commands.len()).sum::<usize>() > 5_000);
        for history in histories {
            let mut replayed = MetadataImage::default();
            for step in history {
                for record in decide(&mut replayed.clone(), step.commands).records.iter() {
                    replayed.replay(&serde_json::from_str(&serde_json::to_string(record).unwrap()).unwrap());
                }
                assert_eq!(replayed, convert_image(step.image));
            }
        }
    }
}
