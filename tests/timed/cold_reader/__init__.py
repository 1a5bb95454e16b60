"""What a cold reader does to the producers, beside a control and beside Apache Kafka."""
