//! The console consumer behind a proxy that keeps back one of the coordinator's responses.

use std::{
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use bytes::Bytes;
use kafka_protocol::protocol::Decodable;

use crate::support::*;

/// A frame's length, the correlation id and the header's empty tagged fields come before a response's body.
const BODY_START: usize = 9;

fn read_frame(mut socket: &TcpStream) -> io::Result<Bytes> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut rest = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut rest)?;
    Ok([&length[..], &rest].concat().into())
}

fn assigns_three_partitions(request: &Bytes, response: &Bytes) -> bool {
    let [key, version] = [4, 6].map(|place| i16::from_be_bytes([request[place], request[place + 1]]));
    if key != ApiKey::ConsumerGroupHeartbeat as i16 {
        return false;
    }
    let heartbeat = ConsumerGroupHeartbeatResponse::decode(&mut response.slice(BODY_START..), version).unwrap();
    heartbeat.assignment.iter().flat_map(|assigned| &assigned.topic_partitions).any(|topic| topic.partitions.len() == 3)
}

fn forward(mut client: &TcpStream, broker: &str, has_kept_one: &AtomicBool) -> io::Result<()> {
    let mut broker = TcpStream::connect(broker)?;
    loop {
        let request = read_frame(client)?;
        broker.write_all(&request)?;
        let response = read_frame(&broker)?;
        if !assigns_three_partitions(&request, &response) || has_kept_one.swap(true, Ordering::Relaxed) {
            client.write_all(&response)?;
        }
    }
}

#[test]
fn a_member_asks_again_for_an_assignment_whose_response_never_came() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let broker = Broker::start(&[
        &format!("advertised.listeners=PLAINTEXT://{}", proxy.local_addr().unwrap()),
        "group.consumer.min.heartbeat.interval.ms=50",
        "group.consumer.heartbeat.interval.ms=50",
        FEW_OFFSET_PARTITIONS,
    ]);
    let has_kept_one = Arc::new(AtomicBool::new(false));
    let shared = (broker.address.clone(), has_kept_one.clone());
    thread::spawn(move || {
        for client in proxy.incoming() {
            let (broker, has_kept_one) = shared.clone();
            thread::spawn(move || forward(&client.unwrap(), &broker, &has_kept_one));
        }
    });
    let mut client = broker.connect();
    let topic = client.create("t", 2, &[]);
    client.append(&topic, 0, &batch(1, 1));
    let mut member = broker.spawn(
        "console-consumer --topic t --group g --from-beginning --max-messages 2 \
         --property print.partition=true print.value=false \
         --command-property group.protocol=consumer request.timeout.ms=2000",
    );
    assert_eq!(member.read_line(), "Partition:0\n");
    assert_eq!(client.call(&topic.grow_to(3)).results[0].error_code, 0);
    client.append(&topic, 2, &batch(1, 1));
    assert_eq!(member.end().ok(), "Partition:2\n");
    assert!(has_kept_one.load(Ordering::Relaxed));
}
