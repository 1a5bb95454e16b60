description: batch.size against linger.ms, at saturation and at a fixed rate
keys: 10k
partitions: 16
batch-size: [1k, 4k, 16k, 64k, 256k]
linger-ms: [0, 1, 5, 20]
rate: [max, 100k]
duration: 2s
warmup: 500ms
