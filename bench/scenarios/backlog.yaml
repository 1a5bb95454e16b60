description: Consumers catching up under load, from the page cache and from disk
keys: 10k
partitions: 16
record-size: 1k
rate: 100k
consumers: 1
consumer-sets: [1, 3]
backlog: 512MiB
cold-reads: [false, true]
