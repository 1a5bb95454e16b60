spring:
  main.banner-mode: "off"
  kafka:
    bootstrap-servers: 127.0.0.1:9092
    producer:
      value-serializer: org.springframework.kafka.support.serializer.JsonSerializer
    consumer:
      auto-offset-reset: earliest
      value-deserializer: org.springframework.kafka.support.serializer.JsonDeserializer
      heartbeat-interval: 1s
      properties:
        spring.json.trusted.packages: trades
        # A dead consumer is noticed after this long. The default is 45 s.
        session.timeout.ms: 6000
    listener:
      # Each step of the tutorial starts its own listeners.
      auto-startup: false

logging.level.root: warn

trades:
  instance: main
  settlers: 3
  stall-on: none
  ledgers: ledgers

---
# A second instance, there to be killed.
spring.config.activate.on-profile: doomed
trades:
  instance: doomed
  settlers: 1
  stall-on: T-5
