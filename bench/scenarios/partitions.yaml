description: The partition count against the number of producers, with keys
keys: 100k
partitions: [1, 4, 16, 64, 256, 1024]
producers: [1, 8]
rate: [max, 50k]
duration: 2s
warmup: 500ms
