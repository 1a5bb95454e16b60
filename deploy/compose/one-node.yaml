# One node, at localhost:9092 for the host and at logwheel:19092 for other containers.
services:
  logwheel:
    image: logwheel
    security_opt:
      - seccomp=../seccomp.json
    ulimits:
      memlock: 67108864
    stop_grace_period: 2m
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - data:/var/lib/kafka/data
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@logwheel:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INTERNAL://logwheel:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_METRICS_LISTEN: 0.0.0.0:9404

volumes:
  data:
