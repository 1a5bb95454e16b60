//! How the admin APIs have their changes made.

use logwheel_cluster::{Command, Rejection};

use super::context::Services;

/// Has the controller decide the commands that were not rejected already, or only tries them out, and returns what became
/// of each. By then this broker has opened the partitions that they create, and removed the files of those that they delete.
pub(super) async fn submit(
    services: &Services,
    plans: Vec<Result<Command, Rejection>>,
    validate_only: bool,
) -> Vec<Result<Command, Rejection>> {
    let commands: Vec<_> = plans.iter().flatten().cloned().collect();
    let outcomes = if validate_only || commands.is_empty() {
        services.controller.validate(&commands)
    } else {
        services.controller.submit(commands).await
    };
    let mut outcomes = outcomes.into_iter();
    let mut with_outcome = |command| outcomes.next().expect("each command has an outcome").map(|_| command);
    let results: Vec<_> = plans.into_iter().map(|plan| plan.and_then(&mut with_outcome)).collect();
    if !validate_only {
        let log_dirs = &services.replicas.log_dirs;
        for command in results.iter().flatten() {
            match command {
                Command::CreateTopic(topic) => log_dirs.opening.until_finished(&topic.name).await,
                Command::CreatePartitions { name, .. } => log_dirs.opening.until_finished(name).await,
                Command::DeleteTopic { name, .. } => log_dirs.deleting.until_finished(name).await,
                _ => {}
            }
        }
    }
    results
}
