//! Carries out a plan in rounds. Each round looks at the cluster, and then starts moves and asks for elections.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use logwheel_client::{Admin, Assignment, ClientError, ElectionType};
use logwheel_harness::units::show_time;

use super::{
    observation::{ClusterView, room_bytes},
    outages::{HOW_TO_RESUME, Outages},
    progress::{MoveProgress, reasons},
    task::{Phase, Task},
    throttle::Throttle,
};
use crate::{cluster::flags::MoveFlags, output::warn, planner::Obstacle};

/// Tasks that copy nothing do not count towards `--max-moves`, so they have this limit of their own.
const MAX_TASKS_WITHOUT_COPY: usize = 500;
/// A broker's metadata is taken to show a change within this time.
const METADATA_DELAY: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Executor<'a> {
    admin: &'a mut Admin,
    flags: &'a MoveFlags,
    throttle: Throttle,
    progress: MoveProgress,
    /// The tasks that are being worked on.
    window: Vec<Task>,
    queue: VecDeque<Task>,
    /// The brokers that were up in the last round.
    live: Option<BTreeSet<i32>>,
    failed: usize,
}

impl<'a> Executor<'a> {
    pub fn new(admin: &'a mut Admin, flags: &'a MoveFlags, tasks: Vec<Task>) -> Self {
        let progress = MoveProgress::new(&tasks);
        let (window, queue): (Vec<_>, Vec<_>) = tasks.into_iter().partition(|task| task.was_moving);
        let throttle = Throttle::new(flags.throttle);
        Self { admin, flags, throttle, progress, window, queue: queue.into(), live: None, failed: 0 }
    }

    /// Returns the number of tasks that have failed, each of which has been reported.
    pub fn run(mut self, outages: &mut Outages) -> Result<usize> {
        if self.flags.throttle.is_none() {
            outages.retry(|| self.throttle.clear(self.admin))?;
        }
        while !self.window.is_empty() || !self.queue.is_empty() {
            outages.retry(|| self.round())?;
            let unfinished = self.window.iter().chain(&self.queue);
            self.progress.report(unfinished.clone());
            let stalled_for = self.progress.stalled_for();
            if stalled_for > self.flags.stall_timeout.max(LONGEST_PAUSE) {
                bail!(
                    "no move has made progress for {}{}\n  {HOW_TO_RESUME}",
                    show_time(stalled_for),
                    reasons(unfinished)
                );
            }
            thread::sleep((self.progress.since_last_end() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
        outages.retry(|| self.throttle.clear(self.admin))?;
        Ok(self.failed)
    }

    fn round(&mut self) -> Result<(), ClientError> {
        self.fill_window();
        let topics = BTreeSet::from_iter(self.window.iter().map(|task| task.id.topic.clone()));
        let copies = self.window.iter().filter(|task| task.copies()).map(|task| (&task.id, &task.destinations[..]));
        let view = ClusterView::take(self.admin, &Vec::from_iter(topics), copies)?;
        self.live = Some(view.live.clone());
        self.follow(&view);
        let starting = self.choose_starts(&view);

        let copies = self.window.iter().filter_map(|task| {
            let sides = match (starting.contains_key(&task.id), view.active.get(&task.id)) {
                (false, active) => [active?.origin(), active?.adding.clone()],
                (true, active) => {
                    [active.map_or_else(|| task.from.clone(), |active| active.origin()), task.destinations.clone()]
                }
            };
            (!sides[1].is_empty()).then_some((&task.id, sides))
        });
        self.throttle.apply_to(self.admin, &view.live, &Vec::from_iter(copies))?;
        self.start(starting)?;
        self.elect(&view)
    }

    fn fill_window(&mut self) {
        let mut copying = self.window.iter().filter(|task| task.copies()).count();
        for _ in 0..self.queue.len() {
            if copying >= self.flags.max_moves.into() || self.window.len() - copying >= MAX_TASKS_WITHOUT_COPY {
                break;
            }
            let Some(mut task) = self.queue.pop_front() else { break };
            if let Some(down) =
                task.to.iter().find(|broker| self.live.as_ref().is_some_and(|live| !live.contains(broker)))
            {
                task.obstacle = Some(Obstacle::BrokerDown(*down).to_string());
                self.queue.push_back(task);
            } else {
                copying += usize::from(task.copies());
                self.window.push(task);
            }
        }
    }

    /// Notes how far each task has come, and takes those that have ended out of the window.
    fn follow(&mut self, view: &ClusterView) {
        for mut task in mem::take(&mut self.window) {
            let phase = task.phase(view);
            task.obstacle = None;
            let has_ended = match phase {
                Phase::Done => true,
                Phase::NotStarted | Phase::Moving => {
                    task.unexpected_since = None;
                    false
                }
                Phase::Arrived | Phase::Deleted | Phase::Diverted => {
                    self.progress.note_progress();
                    task.unexpected_since.get_or_insert_with(Instant::now).elapsed() > METADATA_DELAY
                }
            };
            if phase == Phase::Moving {
                self.follow_copy(&mut task, view);
            }
            if !has_ended {
                self.window.push(task);
                continue;
            }
            self.progress.note_end(&task);
            if phase == Phase::Arrived {
                warn(format_args!(
                    "{} has its replicas, but not all are in sync, or the first does not lead yet",
                    task.id
                ));
            } else if phase == Phase::Diverted {
                warn(format_args!("{} has been reassigned, or its move cancelled, by someone else", task.id));
                self.failed += 1;
            }
        }
    }

    fn follow_copy(&mut self, task: &mut Task, view: &ClusterView) {
        let target = view.active[&task.id].target();
        task.is_started |= target == task.to;
        task.obstacle = task.outage(view, &target);
        let lag_bytes = task.lag_bytes(view).map(|(_, bytes)| bytes).sum();
        if task.least_lag_bytes.is_none_or(|least| lag_bytes < least) {
            task.least_lag_bytes = Some(lag_bytes);
            self.progress.note_progress();
        }
    }

    /// Returns the moves that are safe to start now. The other tasks that have not started make way for those in the
    /// queue.
    fn choose_starts(&mut self, view: &ClusterView) -> Assignment {
        let mut rooms: BTreeMap<_, _> =
            view.dirs.iter().map(|(broker, dirs)| (*broker, room_bytes(dirs, self.flags.max_disk_fill))).collect();
        let take_room = |rooms: &mut BTreeMap<i32, i64>, task: &Task| {
            for (broker, bytes) in task.lag_bytes(view) {
                rooms.entry(broker).and_modify(|room| *room -= bytes as i64);
            }
        };
        for task in self.window.iter().filter(|task| task.phase(view) == Phase::Moving) {
            take_room(&mut rooms, task);
        }
        let mut starting = Assignment::new();
        for task in self.window.iter_mut().filter(|task| task.phase(view) == Phase::NotStarted) {
            let lack_of_room = task.lag_bytes(view).find_map(|(broker, bytes)| match rooms.get(&broker) {
                None => Some(format!("broker {broker} does not answer")),
                Some(room) if *room < bytes as i64 => {
                    Some(format!("broker {broker} has no room below --max-disk-fill"))
                }
                Some(_) => None,
            });
            task.obstacle = task.outage(view, &task.to).or(lack_of_room);
            if task.obstacle.is_none() {
                take_room(&mut rooms, task);
                starting.insert(task.id.clone(), task.to.clone());
            }
        }
        let is_blocked = |task: &mut Task| task.obstacle.is_some() && !view.active.contains_key(&task.id);
        self.queue.extend(self.window.extract_if(.., is_blocked));
        starting
    }

    fn start(&mut self, mut starting: Assignment) -> Result<(), ClientError> {
        if starting.is_empty() {
            return Ok(());
        }
        // Metadata that is a moment old shows a partition that has just moved with its old replicas too. A plan that
        // was made from that would raise its factor for good, unless the controller is told to refuse.
        let mut guarded = Assignment::new();
        if self.admin.can_guard_replication_factor()? {
            let keep_factor = self.window.iter().filter(|task| task.from.len() == task.to.len() && !task.replaces_move);
            guarded.extend(keep_factor.filter_map(|task| starting.remove_entry(&task.id)));
        }
        for (targets, may_change_factor) in [(guarded, false), (starting, true)] {
            if targets.is_empty() {
                continue;
            }
            let outcomes = self.admin.reassign(&targets, may_change_factor)?;
            self.window.retain_mut(|task| {
                match outcomes.get(&task.id) {
                    None => {}
                    Some(Ok(())) => task.is_started = true,
                    Some(Err(error)) if error.is_retriable() => task.obstacle = Some(error.to_string()),
                    Some(Err(error)) => {
                        warn(error);
                        self.progress.note_end(task);
                        self.failed += 1;
                        return false;
                    }
                }
                true
            });
        }
        Ok(())
    }

    /// An election that fails is asked for again in the next round, so its outcome is not looked at.
    fn elect(&mut self, view: &ClusterView) -> Result<(), ClientError> {
        let arrived = self.window.iter().filter(|task| task.phase(view) == Phase::Arrived);
        let partitions = BTreeSet::from_iter(arrived.map(|task| task.id.clone()));
        if !partitions.is_empty() {
            self.admin.elect_leaders(ElectionType::Preferred, Some(&partitions))?;
        }
        Ok(())
    }
}
