//! These tests check fetch sessions (KIP-227), which name only what has changed.

use crate::support::*;

const MAX_BYTES: i32 = 1 << 20;

struct Session {
    topic: Topic,
    id: i32,
    epoch: i32,
}

/// Returns each partition that the response names, with its bytes of records.
fn named(response: &FetchResponse) -> Vec<(i32, usize)> {
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|one| (one.partition_index, one.records.as_ref().map_or(0, |records| records.len()))).collect()
}

impl Session {
    fn open(client: &mut Client, name: &str, partitions: i32) -> Self {
        let topic = client.create(name, partitions, &[]);
        let response =
            client.call(&topic.fetch((0..partitions).map(|index| (index, 0, MAX_BYTES))).with_session_epoch(0));
        assert_eq!(named(&response), Vec::from_iter((0..partitions).map(|index| (index, 0))));
        Self { topic, id: response.session_id, epoch: 0 }
    }

    fn next(&mut self, changed: &[(i32, i64)]) -> FetchRequest {
        self.epoch += 1;
        let request = self.topic.fetch(changed.iter().map(|&(index, offset)| (index, offset, MAX_BYTES)));
        request.with_session_id(self.id).with_session_epoch(self.epoch).with_max_wait_ms(0)
    }

    fn forget(&mut self, indexes: &[i32]) -> FetchRequest {
        let forgotten =
            fetch_request::ForgottenTopic::default().with_topic_id(self.topic.id).with_partitions(indexes.to_vec());
        self.next(&[]).with_forgotten_topics_data(vec![forgotten])
    }
}

#[test]
fn a_session_names_only_news_and_sends_records_until_the_client_moves_on() {
    on_each_setup(&[], |broker| {
        let client = &mut broker.connect();
        let mut session = Session::open(client, "t", 4);
        assert_ne!(session.id, 0);
        assert_eq!(named(&client.call(&session.next(&[]))), []);

        let waiting = client.send(&session.next(&[]).with_min_bytes(1).with_max_wait_ms(100_000));
        let bytes = broker.connect().append(&session.topic, 2, &batch(1, 10)).len();
        assert_eq!(named(&client.receive::<FetchRequest>(waiting)), [(2, bytes)]);
        assert_eq!(named(&broker.connect().call(&session.next(&[]))), [(2, bytes)]);
        assert_eq!(named(&client.call(&session.next(&[(2, 1)]))), []);
        assert_eq!(named(&client.call(&session.next(&[(2, 0)]))), [(2, bytes)]);

        assert_eq!(named(&client.call(&session.forget(&[2]))), []);
        client.append(&session.topic, 2, &batch(1, 10));
        assert_eq!(named(&client.call(&session.next(&[]))), []);
        assert_eq!(named(&client.call(&session.next(&[(2, 2)]))), [(2, 0)]);
        client.call(&session.topic.delete_before([(2, 1)]));
        assert_eq!(client.call(&session.next(&[])).responses[0].partitions[0].log_start_offset, 1);

        client.delete("t").unwrap();
        assert_eq!(client.fetch(&session.next(&[])), vec![Err(UnknownTopicId); 4]);
        assert_eq!(client.call(&session.forget(&[0, 1, 2, 3])).session_id, 0);
        assert_eq!(client.call(&session.next(&[])).error_code, FetchSessionIdNotFound.code());
    });
}

#[test]
fn partitions_take_turns_in_responses_that_fill_up() {
    let broker = Broker::start(&[]);
    let client = &mut broker.connect();
    let mut session = Session::open(client, "t", 3);
    for index in [0, 0, 1, 1, 2, 2] {
        client.append(&session.topic, index, &batch(1, 10));
    }
    let mut served = || {
        let response = client.call(&session.next(&[]).with_max_bytes(1));
        Vec::from_iter(named(&response).into_iter().filter(|(_, bytes)| *bytes > 0).map(|(index, _)| index))
    };
    let turns = [(); 6].map(|()| served()).concat();
    assert_eq!((turns.len(), &turns[..3]), (6, &turns[3..]));
    assert_eq!(turns.iter().sum::<i32>(), 6);
    assert_ne!(turns[0], turns[1]);
}

#[test]
fn a_wrong_epoch_or_way_of_naming_topics_is_refused_and_a_full_fetch_closes_the_session() {
    let broker = Broker::start(&[]);
    let client = &mut broker.connect();
    let mut session = Session::open(client, "t", 1);
    let request = session.next(&[]);
    let refused = client.call(&request.clone().with_session_epoch(2));
    assert_eq!(
        (refused.error_code, refused.session_id, refused.responses.len()),
        (InvalidFetchSessionEpoch.code(), 0, 0)
    );
    assert_eq!(client.call_at(12, &request).error_code, FetchSessionTopicIdError.code());
    assert_eq!(client.call(&request).error_code, 0);
    assert_eq!(client.call(&session.next(&[(0, 0)]).with_session_epoch(-1)).session_id, 0);
    assert_eq!(client.call(&request.with_session_epoch(2)).error_code, FetchSessionIdNotFound.code());
}

#[test]
fn a_client_that_finds_no_free_slot_fetches_without_a_session() {
    let broker = Broker::start(&["max.incremental.fetch.session.cache.slots=1"]);
    let client = &mut broker.connect();
    assert_eq!(["a", "b"].map(|name| Session::open(client, name, 2).id != 0), [true, false]);
}

#[test]
fn a_partition_that_is_named_many_times_takes_one_place_in_the_cache() {
    let broker = Broker::start(&[]);
    let client = &mut broker.connect();
    let topic = client.create("repeated", 1, &[]);
    let request = topic.fetch(std::iter::repeat_n((0, 0, MAX_BYTES), 90_000)).with_session_epoch(0).with_max_wait_ms(0);
    assert_eq!([(); 6].map(|()| client.call(&request).session_id != 0), [true; 6]);
}

#[test]
fn partitions_that_a_session_has_forgotten_still_count_since_their_memory_is_kept() {
    let broker = Broker::start(&[]);
    let client = &mut broker.connect();
    let indexes = Vec::from_iter(1..90_000);
    let are_accepted = ["a", "b", "c", "d", "e", "f"].map(|name| {
        let mut session = Session::open(client, name, 1);
        let added = session.topic.fetch(indexes.iter().map(|index| (*index, 0, MAX_BYTES))).topics;
        client.call(&session.forget(&indexes).with_topics(added)).error_code == 0
    });
    assert_eq!(are_accepted, [true, true, true, true, true, false]);
}
