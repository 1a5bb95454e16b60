//! `logwheel acls`: Kafka's tool of that name.

mod binding;
mod flags;
mod selection;

use std::{
    collections::BTreeSet,
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Result, ensure};
pub use flags::Args;
use logwheel_client::Admin;
use logwheel_security::acl::Acl;

use self::binding::{EVERY_ACL, Entry, Resource};
use crate::{
    failure::{CommandResult, usage_error},
    output::{joined, notice, warn},
};

pub fn execute(args: &Args) -> CommandResult {
    if args.list {
        let resources = args.resources().map_err(usage_error)?;
        list(&mut args.connection.connect()?, &resources, &args.principal)?;
        return Ok(ExitCode::SUCCESS);
    }
    let changes = args.changes().map_err(usage_error)?;
    let admin = &mut args.connection.connect()?;
    for (resource, entries) in &changes {
        if args.add {
            add(admin, resource, entries)?;
        } else if args.force || confirm_removal(resource, entries)? {
            remove(admin, resource, entries)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(admin: &mut Admin, resources: &[Resource], principals: &[String]) -> Result<()> {
    let mut acls = if resources.is_empty() { admin.describe_acls(&EVERY_ACL)? } else { BTreeSet::new() };
    for resource in resources {
        acls.extend(admin.describe_acls(&resource.filter(None))?);
    }
    if principals.is_empty() {
        return print_by_resource(acls.iter().collect());
    }
    for principal in BTreeSet::from_iter(principals) {
        writeln!(io::stdout(), "ACLs for principal `{principal}`")?;
        print_by_resource(acls.iter().filter(|acl| *acl.principal == **principal).collect())?;
    }
    Ok(())
}

fn print_by_resource(sorted: Vec<&Acl>) -> Result<()> {
    let resource_of = |acl: &Acl| (acl.resource_type, acl.pattern_type, acl.name.clone());
    for acls in sorted.chunk_by(|one, next| resource_of(one) == resource_of(next)) {
        let entries = indented(acls.iter().map(|acl| Entry::of(acl)));
        writeln!(io::stdout(), "Current ACLs for resource `{}`:\n{entries}\n", Resource::of(acls[0]))?;
    }
    Ok(())
}

fn add(admin: &mut Admin, resource: &Resource, entries: &BTreeSet<Entry>) -> Result<()> {
    let existing = admin.describe_acls(&resource.filter(None))?;
    let (old, new): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| existing.contains(&resource.bind(entry)));
    let mut report: String =
        old.iter().map(|entry| format!("Acl (pattern={resource}, entry={entry}) already exists.\n")).collect();
    if !new.is_empty() {
        admin.create_acls(&Vec::from_iter(new.iter().map(|entry| resource.bind(entry))), &resource.filter(None))?;
        report += &format!("Adding ACLs for resource `{resource}`: \n {}\n\n", indented(new));
    }
    // A failed write is ignored, since a closed pipe would otherwise leave the other resources without their ACLs.
    let _ = io::stdout().write_all(report.as_bytes());
    Ok(())
}

fn confirm_removal(resource: &Resource, entries: &BTreeSet<Entry>) -> Result<bool> {
    let question = if entries.is_empty() {
        format!("delete all ACLs for resource filter `{resource}`")
    } else {
        format!("remove ACLs: \n {}\n from resource filter `{resource}`", indented(entries))
    };
    let mut answer = String::new();
    let is_answered = writeln!(io::stdout(), "Are you sure you want to {question}? (y/n)").is_ok()
        && io::stdin().read_line(&mut answer)? > 0;
    ensure!(is_answered, "there was no answer, so these ACLs stay: give --force to remove without asking");
    let is_confirmed = ["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str());
    if !is_confirmed {
        notice(format_args!("Nothing was removed from `{resource}`."));
    }
    Ok(is_confirmed)
}

fn remove(admin: &mut Admin, resource: &Resource, entries: &BTreeSet<Entry>) -> Result<()> {
    let mut filters: Vec<_> = entries.iter().map(|entry| resource.filter(Some(entry))).collect();
    if filters.is_empty() {
        filters.push(resource.filter(None));
    }
    if admin.delete_acls(&filters)? == 0 {
        warn(format_args!("no ACL of `{resource}` matches, so none was removed"));
    }
    Ok(())
}

fn indented(entries: impl IntoIterator<Item = impl Display>) -> String {
    joined(entries.into_iter().map(|entry| format!("\t{entry}")), "\n")
}
