//! These tests give a broker several directories, make one of them fail, and move replicas between them.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use tempfile::TempDir;

use crate::support::*;

struct TwoDisks {
    broker: Broker,
    home: TempDir,
}

impl TwoDisks {
    fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut broker = Broker::start(&[&log_dirs(home.path()), METRICS]);
        broker.may_log_errors = true;
        Self { broker, home }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Returns each directory's error code, and its logs.
    fn described(&self) -> Vec<(i16, String)> {
        let results = self.broker.connect().call(&DescribeLogDirsRequest::default().with_topics(None)).results;
        let describe = |result: describe_log_dirs_response::DescribeLogDirsResult| {
            let mut logs = Vec::new();
            for topic in result.topics {
                let mark = |is_future| if is_future { "-future" } else { "" };
                logs.extend(topic.partitions.iter().map(|one| format!("{}{}", &*topic.name, mark(one.is_future_key))));
            }
            (result.error_code, logs.join(" "))
        };
        results.into_iter().map(describe).collect()
    }

    fn await_logs(&self, in_a: &str, in_b: &str) {
        wait_until(|| self.described() == [(0, in_a.to_owned()), (0, in_b.to_owned())]);
    }

    fn start_move(&self, topic: &Topic, directory: &str) {
        let request = topic.move_to(self.path(directory).to_str().unwrap());
        wait_until(|| self.broker.connect().call(&request).results[0].partitions[0].error_code == 0);
    }

    /// A file stands where directory `b` was, so that it cannot be made again.
    fn fail_b(&self) {
        fs::rename(self.path("b"), self.path("away")).unwrap();
        fs::write(self.path("b"), "").unwrap();
    }

    fn mend_b(&self) {
        fs::remove_file(self.path("b")).unwrap();
        fs::rename(self.path("away"), self.path("b")).unwrap();
    }

    fn assert_start_fails(&self, phrase: &str) {
        assert_fails_to_start(
            serve(self.home.path()).args(["--listen", "127.0.0.1:0", "--override", &log_dirs(self.home.path())]),
            1,
            &[phrase],
        );
    }
}

fn log_dirs(home: &Path) -> String {
    format!("log.dirs={0}/a,{0}/b", home.display())
}

fn await_log(broker: &Broker, topic: &Topic, batches: &[u8]) {
    wait_until(|| broker.connect().offset_at(topic, 0, LATEST).is_ok());
    assert!(broker.connect().read_all(topic, 0) == batches);
}

#[test]
fn partitions_are_spread_and_each_directory_replays_its_own_journal() {
    let mut disks = TwoDisks::start();
    let client = &mut disks.broker.connect();
    let topics = ["p", "q", "r", "s"].map(|name| client.create(name, 1, &[]));
    let written = topics.each_ref().map(|topic| client.append(topic, 0, &batch(2, 10)));
    disks.broker.restart(Stop::Kill);
    disks.await_logs("p r", "q s");
    for (topic, batches) in topics.iter().zip(written) {
        await_log(&disks.broker, topic, &batches);
    }
}

#[test]
fn a_directory_that_fails_takes_only_its_own_replicas_offline_until_it_works_again() {
    let disks = TwoDisks::start();
    let client = &mut disks.broker.connect();
    let [in_a, in_b] = ["p", "q"].map(|name| client.create(name, 1, &[]));
    let written = client.append(&in_b, 0, &batch(2, 10));
    disks.fail_b();
    wait_until(|| client.offset_at(&in_b, 0, LATEST) == Err(KafkaStorageError));
    client.append(&in_a, 0, &batch(1, 10));
    for name in ["r", "s"] {
        client.create(name, 1, &[]);
    }
    assert_eq!(disks.described(), [(0, "p r s".to_owned()), (KafkaStorageError.code(), String::new())]);
    assert_eq!(disks.broker.metric("logwheel_offline_log_directories"), 1.0);
    disks.mend_b();
    await_log(&disks.broker, &in_b, &written);
}

#[test]
fn a_log_that_was_deleted_while_its_directory_had_failed_goes_when_that_works_again() {
    let disks = TwoDisks::start();
    let client = &mut disks.broker.connect();
    let [_, in_b] = ["p", "q"].map(|name| client.create(name, 1, &[]));
    disks.fail_b();
    wait_until(|| client.offset_at(&in_b, 0, LATEST) == Err(KafkaStorageError));
    client.delete("q").unwrap();
    let again = client.create("q", 1, &[]);
    client.append(&again, 0, &batch(1, 10));
    disks.mend_b();
    wait_until(|| !disks.path("b/q-0").exists());
    assert!(disks.path("a/q-0").exists());
}

#[test]
fn a_partition_in_a_directory_that_is_offline_at_the_start_is_not_made_again() {
    let mut disks = TwoDisks::start();
    let client = &mut disks.broker.connect();
    let [in_a, in_b] = ["p", "q"].map(|name| client.create(name, 1, &[]));
    let written = client.append(&in_b, 0, &batch(2, 10));
    disks.broker.stop(Stop::Kill);
    disks.fail_b();
    let client = &mut disks.broker.start_again();
    assert_eq!([&in_a, &in_b].map(|topic| client.produce(topic, 0, &batch(1, 10))), [Ok(0), Err(KafkaStorageError)]);
    disks.broker.stop(Stop::Clean);
    assert!(!disks.path("a/q-0").exists());
    disks.mend_b();
    disks.broker.start_again();
    await_log(&disks.broker, &in_b, &written);
}

#[test]
fn a_replica_moves_under_load_and_loses_nothing_also_in_a_crash_right_after() {
    let mut disks = TwoDisks::start();
    let topic = disks.broker.connect().create("t", 1, &[SMALL_SEGMENTS]);
    let is_done = AtomicBool::new(false);
    let written = std::thread::scope(|scope| {
        let mut client = disks.broker.connect();
        let (topic, is_done) = (&topic, &is_done);
        let producer = scope.spawn(move || {
            let id = client.new_producer_id();
            let mut sequence = 0;
            let start = Instant::now();
            while !is_done.load(Ordering::Relaxed) && start.elapsed() < TEST_TIMEOUT {
                sequence += i32::from(client.produce(topic, 0, &sequenced(id, 0, sequence, 1)).is_ok());
            }
            sequence
        });
        for (directory, in_a, in_b) in [("b", "", "t"), ("a", "t", ""), ("b", "", "t")] {
            disks.broker.connect().produce(topic, 0, &batch(1, 600_000)).unwrap();
            disks.start_move(topic, directory);
            disks.await_logs(in_a, in_b);
        }
        is_done.store(true, Ordering::Relaxed);
        producer.join().unwrap()
    });
    let before = disks.broker.connect().read_all(&topic, 0);
    disks.broker.restart(Stop::Kill);
    await_log(&disks.broker, &topic, &before);
    assert_eq!(disks.broker.connect().end_offset(&topic, 0), i64::from(written) + 3);
    assert!(!disks.path("a/t-0").exists());
}

#[test]
fn a_throttled_move_shows_as_a_future_log_and_is_cancelled_by_a_move_back_or_a_restart() {
    let mut disks = TwoDisks::start();
    let client = &mut disks.broker.connect();
    let topic = client.create("t", 1, &[]);
    let written = client.append(&topic, 0, &batch(1, 100_000));
    client.edit(Resource(4, "1"), &["replica.alter.log.dirs.io.max.bytes.per.second=10"]).unwrap();
    let has_copy = |disks: &TwoDisks| {
        fs::read_dir(disks.path("b"))
            .unwrap()
            .flatten()
            .any(|entry| entry.path().to_string_lossy().ends_with("-future"))
    };
    disks.start_move(&topic, "b");
    disks.await_logs("t", "t-future");
    wait_until(|| has_copy(&disks));
    disks.start_move(&topic, "a");
    wait_until(|| !has_copy(&disks));

    disks.start_move(&topic, "b");
    wait_until(|| has_copy(&disks));
    disks.broker.restart(Stop::Kill);
    assert!(!has_copy(&disks));
    await_log(&disks.broker, &topic, &written);
}

#[test]
fn a_crash_in_the_middle_of_a_swap_leaves_one_whole_log() {
    let mut disks = TwoDisks::start();
    let topic = disks.broker.connect().create("t", 1, &[]);
    let written = disks.broker.connect().append(&topic, 0, &batch(2, 10));
    let moved = disks.path(&format!("a/{}.0-moved", topic.id.simple()));
    for (has_new_name, in_a, in_b) in [(false, "t", ""), (true, "", "t")] {
        disks.broker.stop(Stop::Clean);
        if has_new_name {
            copy_partition(&disks.path("a/t-0"), &disks.path("b/t-0"));
        }
        fs::rename(disks.path("a/t-0"), &moved).unwrap();
        disks.broker.start_again();
        disks.await_logs(in_a, in_b);
        await_log(&disks.broker, &topic, &written);
        assert!(!moved.exists());
    }
}

fn copy_partition(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().flatten() {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

#[test]
fn a_partition_in_two_directories_and_a_directory_of_another_cluster_stop_the_start() {
    let TwoDisks { broker, home: of_other_cluster } = TwoDisks::start();
    drop(broker);
    let mut disks = TwoDisks::start();
    let topic = disks.broker.connect().create("t", 1, &[]);
    disks.broker.connect().append(&topic, 0, &batch(1, 10));
    disks.broker.stop(Stop::Clean);
    copy_partition(&disks.path("a/t-0"), &disks.path("b/t-0"));
    disks.assert_start_fails("partitions are in two places");

    fs::remove_dir_all(disks.path("b")).unwrap();
    fs::rename(of_other_cluster.path().join("b"), disks.path("b")).unwrap();
    disks.assert_start_fails("belongs to another cluster");
}

#[test]
fn a_directory_for_metadata_alone_gets_no_partitions() {
    let home = tempfile::tempdir().unwrap();
    let broker = Broker::start(&[&format!("metadata.log.dir={}", home.path().display())]);
    broker.connect().create("t", 2, &[]);
    assert!(
        home.path().join("metadata.redb").exists()
            && broker.data().join("t-0").exists()
            && broker.data().join("t-1").exists()
    );
}

#[test]
fn a_disk_that_was_not_mounted_for_one_start_gets_its_partitions_back() {
    let mut disks = TwoDisks::start();
    let client = &mut disks.broker.connect();
    let [in_a, in_b] = ["p", "q"].map(|name| client.create(name, 1, &[]));
    let written = client.append(&in_b, 0, &batch(2, 10));
    client.delete(&in_a.name).unwrap();
    disks.broker.stop(Stop::Clean);
    fs::rename(disks.path("b"), disks.path("away")).unwrap();
    disks.broker.start_again();
    disks.broker.stop(Stop::Clean);
    assert!(disks.path("a/q-0").exists());

    fs::remove_dir_all(disks.path("b")).unwrap();
    fs::rename(disks.path("away"), disks.path("b")).unwrap();
    let client = &mut disks.broker.start_again();
    assert_eq!(elections(&client.call(&in_b.elect(UNCLEAN, &[0]))), [Ok(())]);
    await_log(&disks.broker, &in_b, &written);
}
