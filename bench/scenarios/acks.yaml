description: The price of acks=0, 1 and all on three replicas, in throughput and in latency
brokers: 3
replication-factor: 3
topic-config:
  min.insync.replicas: 2
acks: [0, 1, all]
keys: 10k
partitions: 6
duration: 2s
warmup: 500ms
grids:
  - rate: max
  - rate: 20k
    linger-ms: 0
    consumers: 1
