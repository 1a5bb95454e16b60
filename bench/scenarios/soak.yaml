description: Half an hour at 50 MB/s with retention deleting, and a cold reader in every other minute
keys: 10k
partitions: 16
record-size: 1k
linger-ms: 1
rate: 50k
consumers: 1
cold-reader: true
topic-config:
  retention.bytes: 268435456
  segment.bytes: 134217728
warmup: 1m
duration: 30m
repeats: 1
max-bytes: 128GiB
