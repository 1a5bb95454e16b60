# Three nodes, at localhost:9092, 9192 and 9292 for the host, and at logwheel-1:19092 and so on for other containers.
x-node: &node
  image: logwheel
  security_opt:
    - seccomp=../seccomp.json
  ulimits:
    memlock: 67108864
  stop_grace_period: 2m

x-environment: &environment
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@logwheel-1:9093,2@logwheel-2:9093,3@logwheel-3:9093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_METRICS_LISTEN: 0.0.0.0:9404

services:
  logwheel-1:
    <<: *node
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - data-1:/var/lib/kafka/data
    environment:
      <<: *environment
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://logwheel-1:19092

  logwheel-2:
    <<: *node
    ports:
      - 127.0.0.1:9192:9092
    volumes:
      - data-2:/var/lib/kafka/data
    environment:
      <<: *environment
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9192,INTERNAL://logwheel-2:19092

  logwheel-3:
    <<: *node
    ports:
      - 127.0.0.1:9292:9092
    volumes:
      - data-3:/var/lib/kafka/data
    environment:
      <<: *environment
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9292,INTERNAL://logwheel-3:19092

volumes:
  data-1:
  data-2:
  data-3:
