description: Kills a leader under load, times the gap in acknowledgements and checks every record
brokers: 3
replication-factor: 3
topic-config:
  min.insync.replicas: 2
failover: [kill, kill-controller]
acks: all
rate: 10k
linger-ms: 1
keys: 10k
partitions: 6
consumers: 1
duration: 6s
