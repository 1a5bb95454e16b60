//! The tools over TLS and SASL, and the users and quotas of `logwheel configs`.

use std::{fs, io::Write};

use crate::secured::{PASSWORD, SecuredBroker};

#[test]
fn a_scram_user_is_made_from_a_file_logs_in_and_is_deleted() {
    let secured = SecuredBroker::start(&["super.users=User:admin;User:bob"]);
    let password = format!("{PASSWORD},=]");
    let file = format!("SCRAM-SHA-256=[password={password}]\nSCRAM-SHA-512=iterations=8192,password={password}\n");
    let added = secured.feed("admin", "configs --alter --user bob --add-config-file /dev/stdin", &file);
    assert_eq!(added.ok(), "Completed updating config for user bob.\n");
    assert_eq!(
        secured.run("admin", "configs --describe --entity-type users").ok(),
        "SCRAM credential configs for user-principal 'bob' are SCRAM-SHA-256=iterations=4096, SCRAM-SHA-512=iterations=8192\n"
    );
    for mechanism in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
        secured.add_login("bob", mechanism, "bob", PASSWORD);
        secured.run("bob", "topics --list").fails(1, "does not accept this user name and password");
        secured.add_login("bob", mechanism, "bob", &password);
        assert_eq!(secured.run("bob", "topics --list").ok(), "t\n");
    }
    secured.run("admin", "configs --alter --user bob --delete-config SCRAM-SHA-256,SCRAM-SHA-512").ok();
    secured.run("bob", "topics --list").fails(1, "does not accept this user name and password");
    assert_eq!(secured.run("admin", "configs --describe --user bob").ok(), "");
    for (setting, words) in [("[iterations=1,password=hunter2]", "from 4096"), ("hunter2", "[password=PASSWORD]")] {
        secured
            .run("admin", &format!("configs --alter --user bob --add-config SCRAM-SHA-256={setting}"))
            .fails(2, words);
    }
}

#[test]
fn what_was_meant_as_another_setting_does_not_become_part_of_a_password() {
    let secured = SecuredBroker::start(&[]);
    for (line, words) in [
        ("SCRAM-SHA-256=[password=hunter2, iterations=8192]", "iterations must come before"),
        ("SCRAM-SHA-256=[password=hunter2],SCRAM-SHA-512=[password=hunter2]", "a line of its own"),
    ] {
        secured.feed("admin", "configs --alter --user bob --add-config-file /dev/stdin", line).fails(2, words);
    }
}

#[test]
fn quotas_are_set_shown_and_deleted() {
    let secured = SecuredBroker::start(&[]);
    for (entity, key, shown) in [
        ("--user ann", "producer_byte_rate", "user-principal 'ann'"),
        ("--user-defaults", "consumer_byte_rate", "the default user-principal"),
        ("--user ann --client-defaults", "request_percentage", "user-principal 'ann', the default client-id"),
        ("--entity-type clients --entity-name app", "producer_byte_rate", "client-id 'app'"),
        ("--ip 10.0.0.1", "connection_creation_rate", "ip '10.0.0.1'"),
    ] {
        let configs = |flags: &str| secured.run("admin", &format!("configs {entity} {flags}")).ok();
        configs(&format!("--alter --add-config {key}=1024"));
        assert_eq!(configs("--describe"), format!("Quota configs for {shown} are {key}=1024.0\n"));
        configs(&format!("--alter --delete-config {key}"));
        assert_eq!(configs("--describe"), "");
    }
}

#[test]
fn a_token_is_read_from_a_file() {
    let secured = SecuredBroker::start(&[]);
    secured.add_token("valid", "admin", 600);
    assert_eq!(secured.run("valid", "topics --list").ok(), "t\n");
    let token = secured.file("valid.jwt");
    fs::write(&token, format!("\u{feff}{}\r\n\r\n", fs::read_to_string(&token).unwrap().trim())).unwrap();
    assert_eq!(secured.run("valid", "topics --list").ok(), "t\n");
    secured.add_token("expired", "admin", -600);
    secured.run("expired", "topics --list").fails(1, "does not accept the token in");
}

#[test]
fn sessions_are_renewed_on_open_connections() {
    let secured = SecuredBroker::start(&["connections.max.reauth.ms=2000"]);
    let credential = format!("SCRAM-SHA-256=[password={PASSWORD}]");
    secured.run("admin", &format!("configs --alter --user admin --add-config {credential}")).ok();
    secured.add_login("scram", "SCRAM-SHA-256", "admin", PASSWORD);
    let consumer = secured.spawn("scram", "consumer-perf-test --topic t --num-records 1000");
    // The run outlasts two sessions. Without retries, a connection that the broker closes fails its records.
    let flags = "--topic t --num-records 1000 --record-size 10 --throughput 200 --command-property retries=0";
    let produced = secured.run("scram", &format!("producer-perf-test {flags}"));
    assert_eq!((produced.status, produced.errors.as_str()), (Some(0), ""));
    let consumed = consumer.end();
    assert_eq!((consumed.status, consumed.errors.as_str()), (Some(0), ""));
}

#[test]
fn a_throttled_producer_waits_without_timing_out() {
    let secured = SecuredBroker::start(&["quota.window.num=2"]);
    secured.run("admin", "configs --alter --user admin --add-config producer_byte_rate=10000").ok();
    let mut producer = secured
        .spawn("admin", "console-producer --topic t --sync --command-property retries=0 request.timeout.ms=1500");
    let lines = format!("{}\nsmall\n", "x".repeat(50_000));
    producer.child().stdin.as_ref().unwrap().write_all(lines.as_bytes()).unwrap();
    producer.end().ok();
}
