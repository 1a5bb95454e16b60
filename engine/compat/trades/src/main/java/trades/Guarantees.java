package trades;

import static trades.TradesApplication.TRADES;

import java.nio.file.Path;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.kafka.ConcurrentKafkaListenerContainerFactoryConfigurer;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.listener.ContainerProperties.AckMode;
import org.springframework.kafka.support.Acknowledgment;
import org.springframework.stereotype.Component;

/** Booking a trade and committing its offset are two steps. Their order decides what a crash between them does. */
@Component
class Guarantees {
    private final Path ledgers;
    private final String stallOn;

    Guarantees(@Value("${trades.ledgers}") String ledgers, @Value("${trades.stall-on}") String stallOn) {
        this.ledgers = Path.of(ledgers);
        this.stallOn = stallOn;
    }

    @KafkaListener(id = "at-most-once", topics = TRADES, containerFactory = "committingByHand")
    void atMostOnce(ConsumerRecord<String, Trade> record, Acknowledgment offset) throws Exception {
        offset.acknowledge();
        mayCrashHere("at-most-once", record);
        ledger("at-most-once").book(record.value());
    }

    @KafkaListener(id = "at-least-once", topics = TRADES, containerFactory = "committingByHand")
    void atLeastOnce(ConsumerRecord<String, Trade> record, Acknowledgment offset) throws Exception {
        ledger("at-least-once").book(record.value());
        mayCrashHere("at-least-once", record);
        offset.acknowledge();
    }

    @KafkaListener(id = "exactly-once", topics = TRADES, containerFactory = "committingByHand")
    void exactlyOnce(ConsumerRecord<String, Trade> record, Acknowledgment offset) throws Exception {
        Ledger ledger = ledger("exactly-once");
        if (ledger.holds(record.value())) {
            Console.show("exactly-once", "skipped", record);
        } else {
            ledger.book(record.value());
        }
        mayCrashHere("exactly-once", record);
        offset.acknowledge();
    }

    private Ledger ledger(String name) {
        return new Ledger(ledgers.resolve(name));
    }

    /** Holds the worst moment open, so that kill -9 can hit it. */
    private void mayCrashHere(String group, ConsumerRecord<String, Trade> record) throws InterruptedException {
        if (record.value().id().equals(stallOn)) {
            Console.show(group, "stalled", record);
            Thread.sleep(Long.MAX_VALUE);
        }
    }

    /** With it, acknowledge() returns once the broker has the offset. */
    @Bean
    static ConcurrentKafkaListenerContainerFactory<Object, Object> committingByHand(
            ConcurrentKafkaListenerContainerFactoryConfigurer defaults, ConsumerFactory<Object, Object> consumers) {
        var factory = new ConcurrentKafkaListenerContainerFactory<>();
        defaults.configure(factory, consumers);
        factory.getContainerProperties().setAckMode(AckMode.MANUAL_IMMEDIATE);
        return factory;
    }
}
