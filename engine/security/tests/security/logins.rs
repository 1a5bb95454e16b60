//! The mechanisms' messages.

use std::time::{Duration, Instant};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use fastrand::Rng;
use logwheel_security::{
    PendingLogins, Secret,
    sasl::{LoginFailure::*, *},
};
use ring::{
    digest, hmac,
    signature::{Ed25519KeyPair, KeyPair},
};
use serde_json::{Value, json};

use crate::awkward_text;

/// Logs in to a server that knows one user. `alter` may change each message on its way.
fn log_in(login: &OwnLogin, known: (&str, &str), mut alter: impl FnMut(&mut Vec<u8>)) -> Result<String, LoginFailure> {
    let mut settings = SaslSettings::default();
    settings.plain_users.add(known.0, known.1);
    let find = |user: &str, hash| (user == known.0).then(|| ScramCredential::from_password(hash, known.1));
    let (mut client, first) = login.begin();
    let (mut server, mut message) = (ServerExchange::new(login.mechanism()), first.into_bytes());
    loop {
        alter(&mut message);
        match server.step(&settings, &message, &DecoyKey::random(), find)? {
            Step::Continue { challenge, exchange } => {
                let answer = client.step(challenge.as_bytes()).map_err(|_| Malformed)?;
                (server, message) = (exchange, answer.unwrap().into_bytes());
            }
            Step::Complete { reply, user, .. } => {
                assert_eq!(client.step(reply.as_bytes()), Ok(None));
                return Ok(user);
            }
        }
    }
}

#[test]
fn only_the_right_password_in_unchanged_messages_logs_in() {
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let [user, password] = [(); 2].map(|()| format!("x{}", awkward_text(rng, 8).replace('\0', "")));
        let scram = [None, Some(ScramHash::Sha256), Some(ScramHash::Sha512)][seed as usize % 3];
        let login = OwnLogin { scram, user: user.clone(), password: Secret::new(&password) };
        assert_eq!(log_in(&login, (&user, &password), |_| {}), Ok(user.clone()), "seed {seed}");
        assert_eq!(log_in(&login, (&user, "other"), |_| {}), Err(WrongPassword(user.clone())), "seed {seed}");
        assert_eq!(log_in(&login, ("other", &password), |_| {}), Err(UnknownUser), "seed {seed}");
        let mut turns = (0..).map(|turn| turn == seed % 2 || scram.is_none());
        let change_a_byte = |message: &mut Vec<u8>| {
            let place = rng.usize(..message.len());
            message[place] ^= 0x40 * u8::from(turns.next().unwrap());
        };
        assert!(log_in(&login, (&user, &password), change_a_byte).is_err(), "seed {seed}");
    }
}

#[test]
fn plain_takes_no_other_authorization_id() {
    let mut users = PlainUsers::default();
    users.add("a", "p");
    let outcomes = ["a\0a\0p", "root\0a\0p", "\0a\0p\0", "a\0p", "\0a\0"].map(|message| users.verify(message));
    assert_eq!(
        outcomes,
        [Ok("a".into()), Err(OtherAuthorizationId), Err(Malformed), Err(Malformed), Err(WrongPassword("a".into()))]
    );
}

/// The proof is computed here from the RFC's formulas, so that it does not share a mistake with the crate's client.
#[test]
fn scram_takes_a_nonce_that_old_librdkafka_has_doubled_and_no_other() {
    let hash = ScramHash::Sha256;
    let salted = hash.salt_password("pencil", b"salt", 4_096);
    let mac = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes());
    let settings = SaslSettings::default();
    let decoy_key = DecoyKey::random();
    let find = |_: &str, _| Some(ScramCredential::from_salted_password(hash, &salted, b"salt".to_vec(), 4_096));
    let gets_in = |before: &str, after: &str| {
        let first = ServerExchange::new(Mechanism::Scram(hash)).step(&settings, b"n,,n=user,r=abc", &decoy_key, find);
        let Ok(Step::Continue { challenge, exchange }) = first else { panic!("there is no challenge") };
        let last = format!("c=biws,r={before}{}{after}", &challenge.split(',').next().unwrap()[2..]);
        let client_key = mac(&salted, "Client Key");
        let signature = mac(
            digest::digest(&digest::SHA256, client_key.as_ref()).as_ref(),
            &format!("n=user,r=abc,{challenge},{last}"),
        );
        let proof =
            Vec::from_iter(client_key.as_ref().iter().zip(signature.as_ref()).map(|(key, signed)| key ^ signed));
        exchange
            .step(&settings, format!("{last},p={}", BASE64_STANDARD.encode(proof)).as_bytes(), &decoy_key, find)
            .is_ok()
    };
    assert_eq!([gets_in("", ""), gets_in("abc", ""), gets_in("", "x")], [true, true, false]);
}

#[test]
fn only_a_signed_and_current_token_for_this_audience_logs_in() {
    let [own, other] = [1, 2].map(|seed| Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap());
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let public = json!({"kty": "OKP", "crv": "Ed25519", "kid": "1", "x": encode(own.public_key().as_ref())});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"keys": [{"kty": "oct", "kid": "1", "k": encode(b"shared")}, public]}).to_string())
        .unwrap();
    let tokens = TokenValidator {
        keys: KeySet::fetch(&format!("file://{}", file.path().display()), Duration::MAX).unwrap(),
        audiences: vec!["kafka".into()],
        issuer: Some("idp".into()),
        user_claim: "sub".into(),
        clock_skew: Duration::from_secs(30),
    };
    let settings = SaslSettings { tokens: Some(tokens), ..SaslSettings::default() };
    let now = jsonwebtoken::get_current_timestamp();
    let present = |algorithm: &str, (claim, value): (&str, Value), sign: &dyn Fn(&[u8]) -> Vec<u8>| {
        let mut claims = json!({"sub": "carol", "aud": ["kafka"], "iss": "idp", "iat": now, "exp": now + 3_600});
        claims[claim] = value;
        let signed =
            [json!({"alg": algorithm, "kid": "1"}), claims].map(|part| encode(part.to_string().as_bytes())).join(".");
        let message = format!("n,,\x01auth=Bearer {signed}.{}\x01\x01", encode(&sign(signed.as_bytes())));
        let exchange = ServerExchange::new(Mechanism::OAuthBearer);
        match exchange.step(&settings, message.as_bytes(), &DecoyKey::random(), |_, _| None).unwrap() {
            Step::Complete { user, .. } => user,
            Step::Continue { exchange, .. } => exchange.failure().unwrap().to_string(),
        }
    };
    let claims = [
        (("scope", json!("any")), "carol"),
        (("exp", json!(now - 60)), "the token has expired"),
        (("nbf", json!(now + 3_000)), "the token is not valid yet"),
        (("aud", json!("mail")), "the token is for another audience"),
        (("iss", json!("stranger")), "the token is from another issuer"),
        (("aud", Value::Null), "the token lacks its expiry, audience or issuer"),
        (("exp", Value::Null), "the token lacks its expiry, audience or issuer"),
        (("iat", Value::Null), "the token lacks the time of its issue"),
        (("sub", json!(" ")), "the token lacks the claim that names its user"),
    ];
    for (claim, outcome) in claims {
        assert_eq!(present("EdDSA", claim, &|text| own.sign(text).as_ref().to_vec()), outcome);
    }
    let same = || ("sub", json!("carol"));
    assert_eq!(present("none", same(), &|_| Vec::new()), "the token is malformed or unsigned");
    assert_eq!(
        present("EdDSA", same(), &|text| other.sign(text).as_ref().to_vec()),
        "the token is not signed by a key of the key set"
    );
    for secret in [own.public_key().as_ref(), b"shared"] {
        let sign = |text: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), text).as_ref().to_vec();
        assert_eq!(present("HS256", same(), &sign), "the token is not signed by a key of the key set");
    }
}

#[test]
fn a_pending_login_gives_way_to_another_address_at_once_and_to_its_own_after_a_second() {
    let (all, start) = (PendingLogins::new(3), Instant::now());
    let admit = |host, milliseconds| all.admit([10, 0, 0, host].into(), start + Duration::from_millis(milliseconds));
    let _crowd = [0, 500, 500].map(|milliseconds| admit(1, milliseconds).unwrap());
    assert!(admit(1, 999).is_none());
    let _later = admit(1, 1_000).unwrap();
    let other = admit(2, 1_000).unwrap();
    assert!(admit(1, 1_000).is_none());
    drop(other);
    assert!(admit(1, 1_000).is_some());
}
