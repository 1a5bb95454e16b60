//! The security APIs at each version, on a plaintext listener where everyone is a super user.

use crate::support::*;

pub fn handshake(client: &mut Client, _: &Topic, version: i16) {
    let response = client.call_at(version, &SaslHandshakeRequest::default().with_mechanism(text("PLAIN")));
    assert_eq!((response.error_code, response.mechanisms), (IllegalSaslState.code(), Vec::new()));
}

pub fn authenticate(client: &mut Client, _: &Topic, version: i16) {
    assert_eq!(client.call_at(version, &SaslAuthenticateRequest::default()).error_code, IllegalSaslState.code());
}

pub fn manage_acls(client: &mut Client, _: &Topic, version: i16) {
    let valid = allow("a", (Operation::Read, ResourceType::Group, "g"));
    let creations = vec![valid.clone(), valid.clone(), valid.clone().with_operation(1), valid.with_resource_type(4)];
    let created = client.call_at(version, &CreateAclsRequest::default().with_creations(creations)).results;
    assert_eq!(Vec::from_iter(created.iter().map(|result| result.error_code)), [0, 0, 42, 42]);
    let described = client.call_at(version, &describe_acls_of("a")).resources;
    assert_eq!((described.len(), &*described[0].resource_name, described[0].acls.len()), (1, "g", 1));
    let deleted = client.call_at(version, &delete_acls_of("a")).filter_results.remove(0).matching_acls;
    assert_eq!(Vec::from_iter(deleted.iter().map(|acl| (&*acl.principal, acl.operation))), [("User:a", 3)]);
    assert_eq!(client.call_at(version, &describe_acls_of("a")).resources, []);
}

pub fn manage_quotas(client: &mut Client, _: &Topic, version: i16) {
    let entity = [("user", Some("a")), ("client-id", None)];
    let mut set =
        |entity: &[_], key, value| client.call_at(version, &set_quota(entity, key, value)).entries[0].error_code;
    let codes = [
        set(&entity, "producer_byte_rate", Some(1e6)),
        set(&entity, "producer_byte_rate", Some(0.5)),
        set(&entity, "request_percentage", Some(f64::NAN)),
        set(&entity, "connection_creation_rate", Some(1.0)),
        set(&[("ip", Some("host"))], "connection_creation_rate", Some(1.0)),
        set(&[], "producer_byte_rate", Some(1.0)),
    ];
    assert_eq!(codes, [0, 42, 42, 42, 42, 42]);
    let any_user =
        describe_client_quotas_request::ComponentData::default().with_entity_type(text("user")).with_match_type(2);
    let request = DescribeClientQuotasRequest::default().with_components(vec![any_user.with_match(None)]);
    let entries = client.call_at(version, &request).entries.unwrap();
    assert_eq!((entries.len(), entries[0].entity.len(), entries[0].values[0].value), (1, 2, 1e6));
    assert_eq!(client.call_at(version, &request.clone().with_strict(true)).entries, Some(Vec::new()));
    client.call_at(version, &set_quota(&entity, "producer_byte_rate", None));
    assert_eq!(client.call_at(version, &request).entries, Some(Vec::new()));
}

pub fn manage_users(client: &mut Client, _: &Topic, version: i16) {
    let hash = ScramHash::Sha512;
    let mut both = set_password("a", hash, PASSWORD, 4_096);
    both.deletions = delete_password("a", hash).deletions;
    let requests = [
        delete_password("a", hash),
        both,
        set_password("a", hash, PASSWORD, 1),
        set_password("a", hash, PASSWORD, 4_097),
    ];
    let outcomes = requests.map(|request| outcome(client.call_at(version, &request).results[0].error_code, ()));
    assert_eq!(outcomes, [Err(ResourceNotFound), Err(DuplicateResource), Err(UnacceptableCredential), Ok(())]);
    let describe = DescribeUserScramCredentialsRequest::default().with_users(None);
    let credential = client.call_at(version, &describe).results.remove(0).credential_infos.remove(0);
    assert_eq!((credential.mechanism, credential.iterations), (2, 4_097));
    client.call_at(version, &delete_password("a", hash));
    assert_eq!(client.call_at(version, &describe).results, []);
}
