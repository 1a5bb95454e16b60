description: Ack and end-to-end latency as the rate rises, with Poisson arrivals
keys: 10k
partitions: 16
consumers: 1
arrivals: poisson
rate: [5k, 20k, 100k, 300k, 1m]
linger-ms: [0, 5]
duration: 3s
