//! What the broker does around a replica: it registers, opens the log, hands over metadata, and carries out effects.

use std::{rc::Rc, time::Duration};

use logwheel_cluster::{Command, MetadataImage, NodeId, min_isr};
use logwheel_protocol::ErrorCode;
use logwheel_replica::{
    CheckpointReason, Effects, FetchPosition, Fetcher, FollowerFetch, LeaderResponse, LocalBroker, Repair, Replica,
    ReplicaMetadata, repair_for, report_command, report_for_open_error,
};
use logwheel_storage::{CloseOutcome, LogError};
use uuid::Uuid;

use crate::{
    journals::{Journals, PARTITION_DIRECTORY},
    network::{Message, TICK, Tick},
    node::{Event, LogState, Process},
    producer::RequestId,
    records::read_range,
    world::{World, partition_id, partition_in, registration_of, topic_in},
};

const MAX_FOLLOWER_LAG: Duration = Duration::from_millis(2_500);
const FETCH_TIMEOUT: Tick = 8;

fn metadata_for(node: NodeId, image: &MetadataImage) -> ReplicaMetadata {
    let state = partition_in(image).clone();
    ReplicaMetadata { min_isr: min_isr(image, topic_in(image), &state, node), state }
}

impl World {
    pub fn process(&mut self, place: usize) -> &mut Process {
        self.nodes[place].process.as_mut().unwrap()
    }

    fn local_broker(&self, place: usize) -> LocalBroker {
        let node = &self.nodes[place];
        LocalBroker { node: node.id, epoch: node.epoch().unwrap(), max_follower_lag: MAX_FOLLOWER_LAG }
    }

    /// A broker's lease lets it know, with some delay, that it may have missed a change. Here it knows at once.
    pub fn may_be_stale(&self, place: usize) -> bool {
        self.nodes[place]
            .image()
            .is_none_or(|image| partition_in(image).leader_epoch < partition_in(self.image()).leader_epoch)
    }

    pub fn run_process(&mut self, place: usize) {
        if self.nodes[place].process.is_none() {
            let incarnation_id = Uuid::from_u128(self.rng.u128(..));
            self.nodes[place].process = Some(Process { incarnation_id, ..Process::default() });
        }
        self.take_an_image(place);
        let steps: [fn(&mut Self, usize); 9] = [
            Self::delete_log,
            Self::repair_log,
            Self::open_log,
            Self::send_commands,
            Self::start_due_work,
            Self::fetch_from_leader,
            Self::start_cleanup,
            Self::stop_if_fenced,
            Self::run_tasks,
        ];
        for step in steps {
            if self.nodes[place].process.is_some() {
                step(self, place);
            }
        }
    }

    fn take_an_image(&mut self, place: usize) {
        let node = &self.nodes[place];
        let Some((_, first)) = node.process.as_ref().unwrap().registered else { return };
        let unseen = &self.images[node.image().map_or(first, |image| image.offset + 1) as usize..];
        // Any number of images may be skipped, and the latest may not have arrived.
        let Some(image) = unseen.get(self.rng.usize(..=unseen.len())).cloned() else { return };
        if self.now < node.without_metadata_until {
            return;
        }
        if !node.is_known_to(&image) {
            // A late registration of an earlier process has superseded this one.
            self.nodes[place].process = None;
            return;
        }
        self.process(place).image = Some(image);
        self.apply_metadata(place);
    }

    pub fn apply_metadata(&mut self, place: usize) {
        let node = &self.nodes[place];
        let (Some(replica), Some(image)) = (node.replica(), node.image()) else { return };
        if !partition_in(image).replicas.contains(&node.id) {
            self.run_effects(place, replica.stop(ErrorCode::NotLeaderOrFollower, self.now_ms()));
            self.process(place).log = LogState::Deleting;
        } else {
            self.run_effects(
                place,
                replica.apply_metadata(metadata_for(node.id, image), self.scenario.config, self.now_ms()),
            );
        }
    }

    fn open_log(&mut self, place: usize) {
        let node = &self.nodes[place];
        let (Some(image), LogState::Unopened) = (node.image(), &node.process.as_ref().unwrap().log) else { return };
        if !partition_in(image).replicas.contains(&node.id) {
            return;
        }
        let Some(logs) = node.process.as_ref().unwrap().journals.as_ref().map(|journals| journals.logs.clone()) else {
            let checkpoint_bytes = self.rng.choice([0, 4_000, u64::MAX]).unwrap();
            let start = Journals::replay_and_start(
                node.disk.clone(),
                self.rng.usize(..2),
                self.scenario.journal,
                checkpoint_bytes,
            );
            self.process(place).log = LogState::Opening;
            return self.process(place).spawn(async { Event::Replayed(start.await) });
        };
        let metadata = metadata_for(node.id, image);
        let broker = self.local_broker(place);
        let config = self.scenario.config;
        let now_ms = self.now_ms();
        self.process(place).log = LogState::Opening;
        self.process(place).spawn(async move {
            let open =
                Replica::open(&logs, PARTITION_DIRECTORY.into(), partition_id(), broker, metadata, config, now_ms);
            Event::Opened(Box::new(open.await))
        });
    }

    fn repair_log(&mut self, place: usize) {
        let node = &self.nodes[place];
        let process = node.process.as_ref().unwrap();
        let fault = match &process.log {
            LogState::Online(replica) => replica.fault(),
            LogState::Offline(fault) => Some(fault.clone()),
            LogState::Repairing(repair, replica) if process.tasks.is_empty() => {
                let (repair, replica) = (*repair, replica.clone());
                let logs = process.journals.as_ref().unwrap().logs.clone();
                return self.process(place).spawn(async move {
                    if let Some(replica) = replica {
                        replica.close_without_flush().await;
                    }
                    Event::Released(repair, logs.release_closed_logs().await)
                });
            }
            _ => None,
        };
        let repair = fault.and_then(|fault| repair_for(&fault, partition_in(node.image()?), node.id));
        if let Some(repair) = repair
            && self.rng.u8(..4) == 0
        {
            let replica = node.replica().cloned();
            if let Some(replica) = &replica {
                self.run_effects(place, replica.stop(ErrorCode::NotLeaderOrFollower, self.now_ms()));
            }
            self.process(place).log = LogState::Repairing(repair, replica);
        }
    }

    fn finish_repair(&mut self, place: usize, repair: Repair) {
        let Process { incarnation_id, registered, image, mut journals, stopping_until, .. } =
            std::mem::take(self.process(place));
        if repair == Repair::CopyFromLeader {
            self.statistics.copied += 1;
            self.empty_disk(place);
            journals = None;
        }
        *self.process(place) =
            Process { incarnation_id, registered, image, journals, stopping_until, ..Process::default() };
    }

    fn send_commands(&mut self, place: usize) {
        if self.rng.u8(..3) > 0 {
            return;
        }
        let node = &self.nodes[place];
        let process = node.process.as_ref().unwrap();
        let mut commands = Vec::new();
        match (node.epoch(), node.image()) {
            (None, _) => commands.push(registration_of(node, process)),
            (Some(epoch), _) if process.stopping_until.is_some() => {
                commands.push(Command::FenceBroker { node: node.id, epoch })
            }
            (Some(_), None) => {}
            (Some(epoch), Some(image)) => {
                match &process.log {
                    LogState::Online(replica) if process.may_have_command => {
                        commands.extend(replica.controller_command())
                    }
                    LogState::Online(_) => {}
                    LogState::Offline(fault) => commands.extend(report_command(
                        &partition_id(),
                        partition_in(image),
                        self.local_broker(place),
                        fault.clone(),
                    )),
                    _ if partition_in(image).replicas.contains(&node.id) => return,
                    _ => {}
                }
                let has_command = !commands.is_empty();
                if !image.is_active(node.id) {
                    commands.push(Command::UnfenceBroker { node: node.id, epoch });
                }
                self.process(place).may_have_command = has_command;
            }
        }
        if !commands.is_empty() {
            self.network.send(Message::Proposal(commands));
        }
    }

    pub fn run_effects(&mut self, place: usize, effects: Effects<RequestId>) {
        let Some(replica) = self.nodes[place].replica().cloned() else { return };
        if self.nodes[place].image().is_some_and(|image| replica.is_leader_in(partition_in(image).leader_epoch)) {
            self.history.record_high_watermark(&replica);
        }
        let Effects {
            replies,
            append,
            await_journal,
            flush,
            flush_timer,
            checkpoint,
            follow_log_start,
            probe,
            check_whole_log,
            tick,
            controller_command,
            ..
        } = effects;
        for (request, result) in replies {
            self.complete_request(place, request, result);
        }
        let now = self.now;
        let process = self.process(place);
        process.is_append_due |= append;
        process.awaits_journal |= await_journal;
        process.is_tick_due |= tick;
        process.may_have_command |= controller_command;
        process.flush_timers.extend(flush_timer.map(|delay| (now + delay.div_duration_f32(TICK) as Tick, delay)));
        if flush {
            process.spawn_operation(&replica, async |replica| replica.flush().await);
        }
        if check_whole_log {
            process.spawn_operation(&replica, async |replica| replica.check_whole_log().await);
        }
        if probe {
            process.spawn_operation(&replica, async |replica| replica.probe().await);
        }
        if checkpoint {
            process.spawn_operation(&replica, async |replica| replica.checkpoint(CheckpointReason::SegmentRoll).await);
        }
        if follow_log_start {
            process.spawn_operation(&replica, async |replica| replica.follow_log_start().await);
        }
    }

    fn start_due_work(&mut self, place: usize) {
        let Some(replica) = self.nodes[place].replica().cloned() else { return };
        let now = self.now;
        let now_ms = self.now_ms();
        let may_be_stale = self.may_be_stale(place);
        if self.rng.u8(..4) > 0 && std::mem::take(&mut self.process(place).is_append_due) {
            self.process(place).spawn_operation(&replica, async move |replica| {
                replica.until_journal_has_room(replica.queued_bytes()).await;
                replica.append_queued(now_ms, || may_be_stale).await
            });
        }
        if self.rng.u8(..10) == 0 {
            self.process(place).journals.as_ref().unwrap().logs.do_upkeep();
        }
        let timers: Vec<_> = self.process(place).flush_timers.extract_if(.., |(due, _)| *due <= now).collect();
        for (_, delay) in timers {
            self.process(place).spawn_operation(&replica, async move |replica| replica.flush_on_timer(delay).await);
        }
        // A read returns no effects, so the host must look for damage that one has found.
        if replica.is_damaged() {
            self.run_effects(place, replica.after_log_error());
        }
        if self.rng.bool() && std::mem::take(&mut self.process(place).is_tick_due) {
            self.run_effects(place, replica.tick(self.instant()));
        }
    }

    fn start_cleanup(&mut self, place: usize) {
        let Some(replica) = self.nodes[place].replica().cloned() else { return };
        if self.rng.u8(..5) > 0 || self.process(place).is_cleaning_up {
            return;
        }
        let now_ms = self.now_ms();
        let leader_epoch = partition_in(self.nodes[place].image().unwrap()).leader_epoch;
        let keep = self.rng.choice([0, 1, 10]).unwrap();
        let choice =
            if self.scenario.deletes_records && self.scenario.produce_rate > 0.0 { self.rng.u8(..4) } else { 0 };
        self.process(place).is_cleaning_up = true;
        if self.rng.bool() {
            let position = self.process(place).scrub_position;
            return self.process(place).spawn(async move {
                let (step, effects) = replica.scrub(position, 5_000).await;
                Event::Scrubbed(step.next, effects)
            });
        }
        self.process(place).spawn(async move {
            Event::CleanedUp(match choice {
                1 => replica.enforce_retention(now_ms).await,
                2 => replica.delete_records(leader_epoch, Some(replica.high_watermark() - keep)).await.1,
                _ => replica.checkpoint(CheckpointReason::PeriodicRound).await,
            })
        });
    }

    fn fetch_from_leader(&mut self, place: usize) {
        let node = &self.nodes[place];
        let (Some(replica), Some(image)) = (node.replica(), node.image()) else { return };
        let state = partition_in(image);
        let leader_epoch = state.leader_epoch;
        let (Some(to), Some(position)) = (state.leader, replica.fetch_position(leader_epoch)) else { return };
        let fetch = FollowerFetch {
            node: node.id,
            broker_epoch: node.epoch().unwrap(),
            last_fetched_epoch: position.last_epoch,
            log_start_offset: replica.durable_log_start_offset(),
        };
        if self.now >= self.process(place).next_fetch {
            self.process(place).next_fetch = self.now + FETCH_TIMEOUT;
            self.network.send(Message::Fetch { to, leader_epoch, position, fetch });
        }
    }

    pub fn deliver(&mut self, message: Message) {
        let place_of = |id: NodeId| id as usize - 1;
        match message {
            Message::Proposal(commands) => self.decide(&commands),
            Message::Registered { to, incarnation_id, epoch, offset } => {
                if let Some(process) = &mut self.nodes[place_of(to)].process
                    && process.incarnation_id == incarnation_id
                {
                    process.registered.get_or_insert((epoch, offset));
                }
            }
            Message::Fetch { to, .. } | Message::Fetched { to, .. }
                if self.now < self.nodes[place_of(to)].paused_until => {}
            Message::Fetch { to, leader_epoch, position, fetch } => {
                self.answer_follower(place_of(to), leader_epoch, position, fetch)
            }
            Message::Fetched { to, leader_epoch, position, response } => {
                let place = place_of(to);
                let Some(replica) = self.nodes[place].replica().cloned() else { return };
                let Some(response) = response else { return self.process(place).next_fetch = 0 };
                let truncates = response.divergence.is_some() && replica.fetch_position(leader_epoch) == Some(position);
                self.statistics.truncations += usize::from(truncates);
                let now_ms = self.now_ms();
                self.process(place).spawn(async move {
                    replica.until_journal_has_room(response.records.len()).await;
                    match replica.process_leader_response(leader_epoch, position, &response, now_ms).await {
                        (true, effects) => Event::FollowerDone(effects),
                        (false, effects) => Event::Effects(effects),
                    }
                });
            }
        }
    }

    fn answer_follower(&mut self, place: usize, leader_epoch: i32, position: FetchPosition, fetch: FollowerFetch) {
        let node = &self.nodes[place];
        let (Some(replica), Some(image)) = (node.replica().cloned(), node.image()) else { return };
        let (plan, effects) =
            replica
                .plan_fetch(leader_epoch, position.offset, Fetcher::Follower(fetch), image, self.instant(), || false);
        self.run_effects(place, effects);
        let max_bytes = self.rng.choice([0, 400, 4_000]).unwrap();
        self.process(place).spawn(async move {
            let respond = async {
                let plan = plan.ok()?;
                let records = read_range(replica.read(plan, max_bytes).await.ok()?).await?;
                let (high_watermark, log_start_offset) = (plan.high_watermark, plan.log_start_offset);
                let offset_on_all_replicas = replica.offset_on_all_replicas();
                Some(LeaderResponse {
                    high_watermark,
                    log_start_offset,
                    offset_on_all_replicas,
                    divergence: plan.divergence,
                    records,
                })
            };
            Event::Send(Message::Fetched { to: fetch.node, leader_epoch, position, response: respond.await })
        });
    }

    /// A controlled shutdown waits to be fenced, finishes the writes in hand, and closes the log.
    fn stop_if_fenced(&mut self, place: usize) {
        let node = &self.nodes[place];
        let process = node.process.as_ref().unwrap();
        let is_fenced = node.image().is_some_and(|image| !image.is_active(node.id));
        if !process.stopping_until.is_some_and(|deadline| is_fenced || deadline <= self.now) {
            return;
        }
        match &process.log {
            LogState::Online(replica) if replica.is_idle() => {
                let replica = replica.clone();
                self.run_effects(place, replica.stop(ErrorCode::NotLeaderOrFollower, self.now_ms()));
                self.process(place).log = LogState::Closing;
                let logs = self.process(place).journals.as_ref().unwrap().logs.clone();
                self.process(place).spawn(async move {
                    let closed = replica.close().await;
                    Event::Closed(logs.close().await.and(closed))
                });
            }
            LogState::Online(_)
            | LogState::Opening
            | LogState::Repairing(..)
            | LogState::Closing
            | LogState::Deleting => {}
            LogState::Unopened | LogState::Offline(_) => self.nodes[place].process = None,
        }
    }

    fn run_tasks(&mut self, place: usize) {
        for _ in 0..self.scenario.disk_speed {
            let calls_before = self.nodes[place].disk.0.borrow().random.get_seed();
            self.run_journal_tasks(place);
            let mut task = 0;
            while self.nodes[place].process.as_ref().is_some_and(|process| task < process.tasks.len()) {
                match self.process(place).poll_task(task) {
                    Some(event) => self.handle_event(place, event),
                    None => task += 1,
                }
            }
            // Each poll of a call to the disk draws a random number.
            let is_disk_idle = self.nodes[place].disk.0.borrow().random.get_seed() == calls_before;
            if self.nodes[place].process.is_none() || (task == 0 && is_disk_idle) {
                return;
            }
        }
    }

    fn run_journal_tasks(&mut self, place: usize) {
        let Some(journals) = &mut self.process(place).journals else { return };
        let ended = journals.poll();
        let has_failed_log = !journals.logs.take_failed_logs().is_empty();
        self.statistics.journal_writes += ended.writes;
        self.statistics.checkpoints += ended.checkpoints;
        let Some(replica) = self.nodes[place].replica().cloned() else { return };
        if ended.writes > 0 && std::mem::take(&mut self.process(place).awaits_journal) {
            self.run_effects(place, replica.on_journal_write());
        }
        if has_failed_log {
            self.run_effects(place, replica.after_log_error());
        }
    }

    fn handle_event(&mut self, place: usize, event: Event) {
        match event {
            Event::Replayed(Ok(journals)) => {
                self.statistics.replays += usize::from(journals.replayed_bytes > 0);
                self.process(place).journals = Some(journals);
                self.process(place).log = LogState::Unopened;
            }
            // The broker exits. After damage, its operator gives it an empty disk.
            Event::Replayed(Err(error)) => {
                if matches!(error, LogError::Damaged { .. }) {
                    assert!(self.nodes[place].may_have_lost_records, "{error}");
                    self.empty_disk(place);
                }
                self.nodes[place].process = None;
            }
            Event::Released(repair, Ok(())) => self.finish_repair(place, repair),
            Event::Released(_, Err(_)) => {}
            Event::Opened(opened) => {
                self.process(place).log = match *opened {
                    Ok(replica) => LogState::Online(Rc::new(replica)),
                    Err(error) => {
                        let is_damaged = matches!(error, LogError::Damaged { .. });
                        let node = &self.nodes[place];
                        let may_be_unrecorded = node.may_have_failed && error.to_string().contains("first segments");
                        assert!(!is_damaged || node.may_have_lost_records || may_be_unrecorded, "{error}");
                        self.statistics.damaged += usize::from(is_damaged);
                        LogState::Offline(report_for_open_error(&error))
                    }
                };
                self.apply_metadata(place);
            }
            Event::Effects(effects) => self.run_effects(place, effects),
            Event::CleanedUp(effects) => {
                self.process(place).is_cleaning_up = false;
                self.run_effects(place, effects);
            }
            Event::Scrubbed(next, effects) => {
                self.process(place).scrub_position = next;
                self.handle_event(place, Event::CleanedUp(effects));
            }
            Event::FollowerDone(effects) => {
                self.process(place).next_fetch = 0;
                self.run_effects(place, effects);
            }
            Event::Send(message) => self.network.send(message),
            Event::Consumed { records, latest_offset } => {
                self.history.record_promised(records);
                if let Some((leader_epoch, offset)) = latest_offset {
                    self.history.record_latest_offset(leader_epoch, offset);
                }
            }
            Event::Closed(closed) => {
                let node = &mut self.nodes[place];
                if matches!(closed, Ok(CloseOutcome::Clean)) {
                    node.clean_shutdown_epoch = node.epoch();
                }
                node.process = None;
            }
        }
    }
}
