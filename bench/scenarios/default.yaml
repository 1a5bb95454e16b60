description: Peak throughput, then latency at a fixed rate, by batch.size, linger.ms and partitions
# Without keys the producer fills one partition at a time, and the partition count changes little.
keys: 10k
partitions: [1, 16]
duration: 1s
warmup: 250ms
grids:
  - rate: max
    batch-size: [1k, 16k, 128k]
    linger-ms: [0, 5]
  - rate: 20k
    batch-size: [16k, 128k]
    linger-ms: [0, 5, 20]
