//! Prints a plan: its moves, what each broker has before and after, and what it leaves undone.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use logwheel_harness::units::{show_size, show_time};
use logwheel_report::{Column, Table, printable, units::counted};

use super::{progress::some_partitions, task::Task};
use crate::{
    cluster::flags::MoveFlags,
    output::{announce, joined, warn},
    planner::{Cluster, Plan},
};

const MOVES_SHOWN: usize = 20;

#[derive(Clone, Copy, Default)]
struct Holdings {
    replicas: usize,
    bytes: u64,
    leaders: usize,
}

pub fn print(cluster: &Cluster, plan: &Plan, tasks: &[Task], flags: &MoveFlags) -> Result<()> {
    announce(brokers_table(cluster, plan))?;
    announce("")?;
    let shown = if flags.verbose { usize::MAX } else { MOVES_SHOWN };
    let mut sorted: Vec<_> = tasks.iter().collect();
    sorted.sort_by_key(|task| (std::cmp::Reverse(task.bytes_to_copy()), &task.id));
    for task in sorted.iter().take(shown) {
        announce(describe(task))?;
    }
    if tasks.len() > shown {
        announce(format_args!("and {} more, which --verbose lists", tasks.len() - shown))?;
    }
    if tasks.is_empty() {
        announce("Nothing to move.")?;
    } else {
        announce(format_args!("\n{}", totals(tasks, flags)))?;
    }

    let name = |partition: &usize| cluster.partitions[*partition].id.name();
    let mut skipped = BTreeMap::<_, Vec<_>>::new();
    for (partition, obstacle) in &plan.skipped {
        skipped.entry(obstacle).or_default().push(name(partition));
    }
    for (obstacle, names) in skipped {
        warn(format_args!("skipping {}: {obstacle}", some_partitions(&names)));
    }
    if !plan.in_fewer_racks.is_empty() {
        let names: Vec<_> = plan.in_fewer_racks.iter().map(name).collect();
        warn(format_args!("{} will be in fewer racks, since a rack loses its last broker", some_partitions(&names)));
    }
    Ok(())
}

fn describe(task: &Task) -> String {
    let [from, to] = [&task.from, &task.to].map(|replicas| joined(replicas, ","));
    let change = match (task.was_moving, from == to) {
        (true, true) => format!("already moving to {to}"),
        (true, false) => format!("already moving to {from} -> {to}"),
        (false, true) => format!("elect {}", task.to[0]),
        (false, false) => format!("{from} -> {to}"),
    };
    let cost = if task.copies() { format!(", copying {}", show_size(task.bytes_to_copy())) } else { String::new() };
    format!("{}: {change}{cost}", printable(&task.id.name()))
}

fn totals(tasks: &[Task], flags: &MoveFlags) -> String {
    let copies = counted(tasks.iter().map(|task| task.destinations.len()).sum(), "replica");
    let bytes = show_size(tasks.iter().map(Task::bytes_to_copy).sum());
    let plan = format!("The plan changes {}, and copies {copies} with {bytes}.", counted(tasks.len(), "partition"));
    let mut sent = BTreeMap::<_, u64>::new();
    let mut fetched = BTreeMap::<_, u64>::new();
    for task in tasks {
        *sent.entry(task.source).or_default() += task.bytes_to_copy();
        for broker in &task.destinations {
            *fetched.entry(broker).or_default() += task.partition_bytes;
        }
    }
    match (flags.throttle, sent.values().chain(fetched.values()).max()) {
        (Some(rate), Some(&busiest @ 1..)) => {
            let time = show_time(Duration::from_secs(busiest.div_ceil(rate)));
            format!("{plan} At {}/s for each broker, that takes about {time}.", show_size(rate))
        }
        _ => plan,
    }
}

fn brokers_table(cluster: &Cluster, plan: &Plan) -> String {
    let targets: BTreeMap<_, _> = plan.moves.iter().map(|planned| (planned.partition, &planned.target)).collect();
    let mut brokers: BTreeMap<_, [Holdings; 2]> = cluster.brokers.keys().map(|id| (*id, Default::default())).collect();
    for (index, partition) in cluster.partitions.iter().enumerate() {
        let target = targets.get(&index).copied().unwrap_or(&partition.replicas);
        for (side, replicas) in [&partition.origin(), target].into_iter().enumerate() {
            for (place, broker) in replicas.iter().enumerate() {
                let holdings = &mut brokers.entry(*broker).or_default()[side];
                holdings.replicas += 1;
                holdings.bytes += partition.bytes;
                holdings.leaders += usize::from(place == 0);
            }
        }
    }
    let rows: Vec<_> = brokers.into_iter().collect();
    let words = |heading, cell: &dyn Fn(i32) -> Option<String>| Column {
        numeric: false,
        ..Column::figures(heading, &rows, |(id, _)| cell(*id))
    };
    let change = |heading, figure: fn(Holdings) -> String| {
        Column::figures(heading, &rows, |(_, sides)| {
            let [before, after] = sides.map(figure);
            Some(if before == after { before } else { format!("{before} -> {after}") })
        })
    };
    let state = |id| match cluster.brokers.get(&id) {
        Some(broker) if broker.is_live => "up",
        Some(_) => "down",
        None => "not registered",
    };
    let columns = [
        words("Broker", &|id| Some(id.to_string())),
        words("Rack", &|id| cluster.brokers.get(&id)?.rack.as_deref().map(printable)),
        words("State", &|id| Some(state(id).to_owned())),
        change("Replicas", |holdings| holdings.replicas.to_string()),
        change("Size", |holdings| show_size(holdings.bytes)),
        change("Preferred leaders", |holdings| holdings.leaders.to_string()),
    ];
    Table::of_filled(columns).for_terminal()
}
