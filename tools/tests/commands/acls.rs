//! `logwheel acls`.

use crate::{secured::SecuredBroker, shell::broker};

const TOPIC: &str = "ResourcePattern(resourceType=TOPIC, name=t, patternType=LITERAL)";
const READ: &str = "(principal=User:ann, host=*, operation=READ, permissionType=ALLOW)";

#[test]
fn acls_are_added_listed_and_removed_in_kafkas_words() {
    let secured = SecuredBroker::start(&[]);
    let acls = |flags: &str| secured.run("admin", &format!("acls {flags}"));
    let read = "--topic t --allow-principal User:ann --operation read";
    assert_eq!(acls(&format!("--add {read}")).ok(), format!("Adding ACLs for resource `{TOPIC}`: \n \t{READ}\n\n"));
    assert_eq!(acls(&format!("--add {read}")).ok(), format!("Acl (pattern={TOPIC}, entry={READ}) already exists.\n"));
    acls("--add --topic t --resource-pattern-type prefixed --deny-principal User:bob --deny-host 10.0.0.1").ok();

    let listed = format!("Current ACLs for resource `{TOPIC}`:\n\t{READ}\n\n");
    assert_eq!(acls("--list --topic t").ok(), listed);
    assert_eq!(acls("--list --principal User:ann").ok(), format!("ACLs for principal `User:ann`\n{listed}"));
    assert_eq!(
        acls("--list --topic trades --resource-pattern-type match").rows()[1..],
        ["(principal=User:bob, host=10.0.0.1, operation=ALL, permissionType=DENY)"]
    );

    let remove = format!("acls --remove {read}");
    secured.run("admin", &remove).fails(1, "give --force");
    let declined = secured.feed("admin", &remove, "n\n");
    assert!(declined.ok().ends_with(&format!(" from resource filter `{TOPIC}`? (y/n)\n")));
    declined.fails(0, "Nothing was removed");
    assert_eq!(acls("--list --topic t").ok(), listed);
    for answer in ["y\n", "Yes\r\n"] {
        acls(&format!("--add {read}")).ok();
        secured.feed("admin", &remove, answer).ok();
        assert_eq!(acls("--list --topic t").ok(), "");
    }
    acls("--remove --topic t --force").fails(0, "none was removed");
    acls("--remove --topic t --resource-pattern-type any --force").ok();
    assert_eq!(acls("--list").ok(), "");
}

#[test]
fn the_two_roles_give_what_the_tools_need() {
    let secured = SecuredBroker::start(&[]);
    let produce = || secured.feed("ann", "console-producer --topic t", "hello\n");
    let consume =
        |group| secured.run("ann", &format!("console-consumer --topic t --from-beginning --max-messages 1{group}"));
    secured.run("ann", "acls --list").fails(1, "CLUSTER_AUTHORIZATION_FAILED");
    produce().fails(1, "TOPIC_AUTHORIZATION_FAILED");
    secured.run("admin", "acls --add --allow-principal User:ann --producer --topic t").ok();
    produce().ok();
    consume("").fails(1, "TOPIC_AUTHORIZATION_FAILED");
    secured.run("admin", "acls --add --allow-principal User:ann --consumer --topic t --group g").ok();
    consume(" --group other").fails(1, "GROUP_AUTHORIZATION_FAILED");
    assert_eq!(consume(" --group g").ok(), "hello\n");
}

#[test]
fn a_member_that_may_not_read_its_topic_still_leaves_its_group() {
    let secured = SecuredBroker::start(&[]);
    secured.run("admin", "acls --add --allow-principal User:ann --operation Describe --topic t").ok();
    secured.run("admin", "acls --add --allow-principal User:ann --operation Read --group g").ok();
    secured.run("ann", "console-consumer --topic t --group g").fails(1, "TOPIC_AUTHORIZATION_FAILED");
    assert_eq!(secured.run("admin", "consumer-groups --list --state Empty").rows()[1..], ["g Empty"]);
}

#[test]
fn a_broker_without_an_authorizer_says_so() {
    broker().run("acls --list").fails(1, "SECURITY_DISABLED");
}
