description: A first look, with a consumer that checks every record
keys: 10k
partitions: 16
consumers: 1
duration: 1s
warmup: 250ms
repeats: 1
max-bytes: 512MiB
grids:
  - rate: max
    batch-size: [1k, 128k]
  - rate: 20k
    linger-ms: [0, 5]
