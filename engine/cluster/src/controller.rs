//! Applies commands to the image, and makes them durable before anyone sees their effect. Its calls block.

use std::{collections::HashSet, path::Path, sync::Arc};

use uuid::Uuid;

use crate::{Applied, Command, CommandLogError, Image, Rejection, command_log::CommandLog};

pub struct Controller {
    log: CommandLog,
    length: u64,
    image: Arc<Image>,
}

impl Controller {
    /// Also returns the ids of the deleted topics, whose files a crash may have left behind.
    pub fn open(path: &Path) -> Result<(Self, HashSet<Uuid>), CommandLogError> {
        let mut log = CommandLog::at(path);
        let (commands, mut image, mut deleted) = (log.read()?, Image::default(), HashSet::new());
        for command in &commands {
            image.apply(command).expect("only commands that apply are logged");
            if let Command::DeleteTopic { id, .. } = command {
                deleted.insert(*id);
            }
        }
        let mut controller = Self { log, length: commands.len() as u64, image: Arc::new(image) };
        if commands.is_empty() {
            controller.propose(&[Command::FoundCluster { id: Uuid::new_v4() }])?;
        }
        Ok((controller, deleted))
    }

    pub fn image(&self) -> Arc<Image> {
        self.image.clone()
    }

    /// Each command is applied or rejected on its own. After an error, none has been applied.
    pub fn propose(&mut self, commands: &[Command]) -> Result<Vec<Result<Applied, Rejection>>, CommandLogError> {
        let mut image = Image::clone(&self.image);
        let results: Vec<_> = commands.iter().map(|command| image.apply(command)).collect();
        let accepted: Vec<_> =
            commands.iter().zip(&results).filter_map(|(command, result)| result.is_ok().then_some(command)).collect();
        if !accepted.is_empty() {
            self.log.write(self.length, &accepted)?;
            self.length += accepted.len() as u64;
            self.image = Arc::new(image);
        }
        Ok(results)
    }
}

#[cfg(test)]
mod tests {
    use logwheel_protocol::ErrorCode;

    use super::*;
    use crate::{Partition, Topic};

    fn topic(name: &str) -> Arc<Topic> {
        let partitions = vec![Partition::on(vec![1]); 2];
        Arc::new(Topic { name: name.into(), id: Uuid::new_v4(), partitions, configs: Default::default() })
    }

    #[test]
    fn a_restart_replays_to_the_same_image_and_reuses_no_producer_id() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let (mut controller, _) = Controller::open(&path).unwrap();
        let (kept, dropped) = (topic("kept"), topic("dropped"));
        let commands = [
            Command::CreateTopic(kept),
            Command::CreateTopic(dropped.clone()),
            Command::ReserveProducerIds { count: 10 },
            Command::DeleteTopic { name: dropped.name.clone(), id: dropped.id },
        ];
        assert!(controller.propose(&commands).unwrap().iter().all(Result::is_ok));
        let image = controller.image();
        drop(controller);

        let (mut controller, deleted) = Controller::open(&path).unwrap();
        assert_eq!(controller.image(), image);
        assert_eq!(deleted, [dropped.id].into());
        let reserved = controller.propose(&[Command::ReserveProducerIds { count: 5 }]).unwrap();
        assert_eq!(reserved, [Ok(Applied::ProducerIds(10..15))]);
    }

    #[test]
    fn a_rejected_command_leaves_its_neighbours_alone() {
        let folder = tempfile::tempdir().unwrap();
        let (mut controller, _) = Controller::open(&folder.path().join("log")).unwrap();
        let commands = ["a.b", "a.b", "a_b", "../up", "..", "c"].map(|name| Command::CreateTopic(topic(name)));
        let codes: Vec<_> =
            controller.propose(&commands).unwrap().into_iter().map(|result| result.err().map(|no| no.code)).collect();
        let invalid = Some(ErrorCode::InvalidTopicException);
        assert_eq!(codes, [None, Some(ErrorCode::TopicAlreadyExists), invalid, invalid, invalid, None]);
        assert_eq!(controller.image().topics.keys().map(|name| &**name).collect::<Vec<_>>(), ["a.b", "c"]);
    }
}
