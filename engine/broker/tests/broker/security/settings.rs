//! A security setting that is unknown, unsupported or incomplete stops the start.

use crate::support::*;

#[test]
fn the_start_fails_and_names_the_key_but_no_secret() {
    let authority = Authority::new();
    let [key_store, _] = authority.stores_for("broker");
    let (ssl, sasl) = ("listeners=SSL://127.0.0.1:0", "listeners=SASL_PLAINTEXT://127.0.0.1:0");
    let (plain, oauth) = ("sasl.enabled.mechanisms=PLAIN", "sasl.enabled.mechanisms=OAUTHBEARER");
    let line = |text: &str| format!("listener.name.sasl_plaintext.plain.sasl.jaas.config={text}");
    let users = line(&format!("{PLAIN_MODULE} user_a={PASSWORD};"));
    let oauth_trust = format!(
        "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config=\
         org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required ssl.truststore.password={PASSWORD};"
    );
    let voters = "controller.quorum.voters=1@127.0.0.1:1";
    let cases: &[(&[&str], &str)] = &[
        (&[ssl], "listener.name.ssl.ssl.keystore.location: the listener SSL has TLS, and needs a key store"),
        (&[ssl, "ssl.keystore.location=missing.jks"], "ssl.keystore: cannot read missing.jks"),
        (
            &[ssl, &format!("ssl.keystore.location={}", authority.certificate().display())],
            "the key store has no private key",
        ),
        (&[ssl, &key_store, "ssl.client.auth=true"], "ssl.client.auth: must be one of"),
        (&[ssl, &key_store, "ssl.clientauth=required"], "ssl.clientauth: this security setting is unknown"),
        (
            &[ssl, &key_store, "listener.name.SSL.ssl.client.auth=required"],
            "listener.name.SSL.ssl.client.auth: this security",
        ),
        (&[ssl, &key_store, "listener.name.tls.ssl.client.auth=required"], "no listener has this name"),
        (&[ssl, &key_store, "ssl.enabled.protocols=TLSv1.1"], "ssl.enabled.protocols: no cipher suite is left"),
        (&[ssl, &key_store, "ssl.principal.mapping.rules=RULE:a"], "ssl.principal.mapping.rules: rule 1"),
        (&[ssl, &key_store, &format!("ssl.truststore.password={PASSWORD}")], "ssl.truststore.location is not set"),
        (&[ssl, &key_store, voters], "must give the protocol of the listener CONTROLLER"),
        (&["listeners=SSL://127.0.0.1:0,OUT://127.0.0.1:0", &key_store], "must give the protocol of the listener OUT"),
        (&["listener.security.protocol.map=PLAINTEXT:TLS"], "listener.security.protocol.map: "),
        (&[&key_store], "ssl.keystore.location: no listener has TLS"),
        (&[ssl, &key_store, plain], "sasl.enabled.mechanisms: no listener has SASL"),
        (&[ssl, &key_store, "listener.name.ssl.sasl.enabled.mechanisms=PLAIN"], "this listener has no SASL"),
        (&[sasl, plain, &users, "listener.name.ssl.ssl.client.auth=required"], "no listener has this name"),
        (&["security.inter.broker.protocol=SSL"], "security.inter.broker.protocol: no listener has this protocol"),
        (&[sasl], "GSSAPI is not supported"),
        (&[sasl, plain], "PLAIN needs an entry"),
        (
            &[sasl, plain, &format!("sasl.jaas.config={PLAIN_MODULE} user_a={PASSWORD};")],
            "a broker reads it only as listener.name.",
        ),
        (&[sasl, plain, &line(&format!("{PLAIN_MODULE} user_a=\"{PASSWORD};"))], "a quote in line 1 is not closed"),
        (&[sasl, plain, &line(&format!("com.example.Ldap required user_a={PASSWORD};"))], "it must have one entry, of"),
        (
            &[sasl, plain, &users, "sasl.server.callback.handler.class=com.example.Ldap"],
            "sasl.server.callback.handler.class: ",
        ),
        (&[sasl, plain, &users, "config.providers=file"], "config.providers: this security setting"),
        (
            &[sasl, plain, &users, voters, "listener.security.protocol.map=CONTROLLER:PLAINTEXT"],
            "sasl.mechanism.inter.broker.protocol: ",
        ),
        (&[sasl, oauth, &oauth_trust], "ssl. options are not supported"),
        (&[sasl, oauth], "OAUTHBEARER takes only signed tokens"),
        (
            &[sasl, oauth, "sasl.oauthbearer.jwks.endpoint.url=file:keys.json"],
            "sasl.oauthbearer.expected.audience: set it",
        ),
        (&["authorizer.class.name=kafka.security.authorizer.AclAuthorizer"], "authorizer.class.name: must be one of"),
        (&["authoriser.class.name=any"], "authoriser.class.name: this security setting"),
        (&["super.users=User:a"], "super.users: authorizer.class.name is not set"),
        (&[AUTHORIZER, "super.users=User:a,User:b"], "is not of the form User:NAME;User:NAME"),
    ];
    let home = tempfile::tempdir().unwrap();
    for (settings, phrase) in cases {
        let mut command = serve(home.path());
        command
            .args(["--override", "listeners=PLAINTEXT://127.0.0.1:0"])
            .args(settings.iter().flat_map(|setting| ["--override", setting]));
        assert_fails_to_start(&mut command, 2, &[phrase]);
        assert!(!String::from_utf8(command.output().unwrap().stderr).unwrap().contains(PASSWORD), "{phrase}");
    }
}

#[test]
fn a_jaas_file_that_kafkas_environment_names_gives_the_users() {
    let broker = Broker::start_with(|home| {
        let entry =
            |section, user| format!("{section} {{\r\n  {PLAIN_MODULE}\r\n  user_{user}=\"{PASSWORD}\";\r\n}};\r\n");
        let text = format!("\u{feff}{}{}", entry("KafkaServer", "other"), entry("sasl_plaintext.KafkaServer", "alice"));
        std::fs::write(home.join("jaas.conf"), text).unwrap();
        let mut command = serve(home);
        command.env("KAFKA_OPTS", "-Xmx1G -Djava.security.auth.login.config=jaas.conf");
        command.arg("--override=listener.name.sasl_plaintext.num.network.threads=3");
        command.args(["--override=listeners=SASL_PLAINTEXT://127.0.0.1:0", "--override=sasl.enabled.mechanisms=PLAIN"]);
        command
    });
    assert_eq!(["alice", "other"].map(|user| broker.connect().log_in(None, user, PASSWORD).is_ok()), [true, false]);
}
