//! This target sends a server two messages of a login. It knows no password, so it must never get in.

#![no_main]

use std::{sync::LazyLock, time::Duration};

use libfuzzer_sys::fuzz_target;
use logwheel_security::sasl::{
    DecoyKey, KeySet, Mechanism, SaslSettings, ScramCredential, ServerExchange, Step, TokenValidator,
};

const KEYS: &str = r#"{"keys":[{"kty":"OKP","crv":"Ed25519","x":"WGZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmY"}]}"#;

static SETTINGS: LazyLock<SaslSettings> = LazyLock::new(|| {
    let path = std::env::temp_dir().join(format!("logwheel-fuzz-{}.json", std::process::id()));
    std::fs::write(&path, KEYS).unwrap();
    let keys = KeySet::fetch(&format!("file:{}", path.display()), Duration::MAX).unwrap();
    std::fs::remove_file(path).unwrap();
    let tokens = TokenValidator {
        keys,
        audiences: Vec::new(),
        issuer: None,
        user_claim: "sub".into(),
        clock_skew: Duration::ZERO,
    };
    let mut settings = SaslSettings { tokens: Some(tokens), ..SaslSettings::default() };
    settings.plain_users.add("a", &uuid::Uuid::new_v4().to_string());
    settings
});

fuzz_target!(|messages: [&[u8]; 2]| {
    for mechanism in Mechanism::ALL {
        let mut exchange = ServerExchange::new(mechanism);
        for message in messages {
            let find = |user: &str, hash| {
                (user == "a")
                    .then(|| ScramCredential::from_salted_password(hash, &ScramCredential::new_salt(), vec![1], 4_096))
            };
            match exchange.step(&SETTINGS, message, &DecoyKey::random(), find) {
                Ok(Step::Continue { exchange: next, .. }) => exchange = next,
                Ok(Step::Complete { user, .. }) => panic!("{user} got in"),
                Err(_) => break,
            }
        }
    }
});
