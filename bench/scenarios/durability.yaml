description: The price of syncing before each acknowledgement, in throughput and in latency
topic-config:
  flush.messages: [9223372036854775807, 1]
keys: 10k
record-size: 1k
partitions: [1, 16]
duration: 2s
warmup: 500ms
grids:
  - rate: max
    batch-size: [16k, 256k]
  - rate: 5k
    linger-ms: 0
