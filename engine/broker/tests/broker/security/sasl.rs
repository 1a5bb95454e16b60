//! Logins, and what a connection may cost before its own.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const SHA_256: Option<ScramHash> = Some(ScramHash::Sha256);

#[test]
fn a_wrong_password_and_an_unknown_user_are_told_the_same_and_closed() {
    let broker = start_with_sasl(&[], &[]);
    logged_in(&broker.address, "admin").call(&set_password("admin", ScramHash::Sha256, PASSWORD, 4_096));
    assert_eq!(broker.connect().log_in(SHA_256, "admin", PASSWORD), Ok(0));
    let attempts = [
        (None, "admin"),
        (None, "nobody"),
        (SHA_256, "admin"),
        (SHA_256, "nobody"),
        (Some(ScramHash::Sha512), "admin"),
    ];
    let outcomes = attempts.map(|(scram, user)| {
        let mut client = broker.connect();
        (client.log_in(scram, user, "mistyped").unwrap_err(), client.is_closed())
    });
    assert!(
        outcomes.iter().all(|outcome| *outcome == ((SaslAuthenticationFailed, outcomes[0].0.1.clone()), true)),
        "{outcomes:?}"
    );

    let mut client = broker.connect();
    let response = client.call(&SaslHandshakeRequest::default().with_mechanism(text("GSSAPI")));
    assert_eq!(
        (response.error_code, response.mechanisms.len(), client.is_closed()),
        (UnsupportedSaslMechanism.code(), 3, true)
    );
    assert_eq!(broker.metric("logwheel_failed_logins_total"), 6.0);
    let log = broker.log();
    assert!(
        log.contains(r#"the password of "admin" is wrong"#) && !log.contains("mistyped") && !log.contains(PASSWORD)
    );
}

#[test]
fn an_unknown_user_keeps_a_salt_that_no_other_cluster_gives() {
    let mut broker = start_with_sasl(&[], &["sasl.scram.initial.user=first", "sasl.scram.initial.password=secret"]);
    let [real, decoy, other] = ["first", "nobody", "other"].map(|user| broker.connect().salt_of(user));
    assert!(decoy != other && decoy.len() == real.len());
    assert_eq!(broker.restart(Stop::Kill).salt_of("nobody"), decoy);
    drop(broker);
    assert_ne!(start_with_sasl(&[], &[]).connect().salt_of("nobody"), decoy);
}

#[test]
fn after_the_first_version_of_the_handshake_tokens_are_bare_frames() {
    let broker = start_with_sasl(&[], &[]);
    let send_password = |password: &str| {
        let mut client = broker.connect();
        assert_eq!(client.call_at(0, &SaslHandshakeRequest::default().with_mechanism(text("PLAIN"))).error_code, 0);
        let token = format!("\0admin\0{password}");
        client.write(&[&(token.len() as u32).to_be_bytes(), token.as_bytes()].concat());
        client
    };
    assert!(send_password("mistyped").is_closed());
    let mut client = send_password(PASSWORD);
    assert_eq!((client.read_frame().len(), client.topic_names().len()), (0, 0));
}

#[test]
fn a_session_ends_unless_the_same_user_logs_in_again() {
    let broker =
        start_with_sasl(&["alice".to_owned()], &["listener.name.sasl_plaintext.plain.connections.max.reauth.ms=1"]);
    let [mut renewing, mut changing] = [(); 2].map(|()| logged_in(&broker.address, "alice"));
    let mut idle = logged_in(&broker.address, "alice");
    wait_until(|| idle.is_session_over());
    assert_eq!(renewing.log_in(None, "alice", PASSWORD), Ok(1));
    assert_eq!(
        (changing.log_in(None, "admin", PASSWORD).unwrap_err().0, changing.is_closed()),
        (SaslAuthenticationFailed, true)
    );
}

#[test]
fn the_initial_user_is_created_once_in_a_file_that_only_its_owner_reads() {
    let mut broker =
        start_with_sasl(&[], &["sasl.scram.initial.user=first", "sasl.scram.initial.password=initial-secret"]);
    let mut client = broker.connect();
    client.log_in(Some(ScramHash::Sha512), "first", "initial-secret").unwrap();
    let configs = format!("{:?}", client.call(&Resource(4, "1").describe(&[]).with_include_synonyms(true)));
    assert!(configs.contains("SCRAM-SHA-512") && !configs.contains("initial-secret") && !configs.contains(PASSWORD));
    client.call(&delete_password("first", ScramHash::Sha512));
    client.call(&set_password("first", ScramHash::Sha256, "changed", 4_096));

    assert!(broker.restart(Stop::Kill).log_in(Some(ScramHash::Sha512), "first", "initial-secret").is_err());
    assert_eq!(broker.connect().log_in(SHA_256, "first", "changed"), Ok(0));
    assert_eq!(broker.data().join("metadata.redb").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn strangers_can_neither_send_large_frames_nor_keep_others_out() {
    let broker = start_with_sasl(&[], &["max.connections.before.login=2", "connections.max.login.ms=600000"]);
    let mut admin = logged_in(&broker.address, "admin");
    let large = broker.connect();
    large.write(&65_537_u32.to_be_bytes());
    assert!(large.is_closed());
    wait_until(|| broker.metric("logwheel_connections") == 1.0);
    let silent = [broker.connect(), broker.connect()];
    wait_until(|| {
        let mut client = Client::without_api_versions(&broker.address);
        client.send_at(0, &ApiVersionsRequest::default());
        !client.is_closed()
    });
    assert!(silent[0].is_closed() && silent[1].is_silent());
    let topic = admin.create("t", 1, &[]);
    assert_eq!(admin.produce(&topic, 0, &batch(1, 100_000)), Ok(0));
}

#[test]
fn a_connection_that_does_not_log_in_is_closed() {
    let broker = start_with_sasl(&[], &["connections.max.login.ms=50"]);
    assert!(Client::without_api_versions(&broker.address).is_closed());
    assert!(broker.log().contains("it took longer than connections.max.login.ms"));
}
