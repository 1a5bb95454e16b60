package trades;

import static trades.TradesApplication.TRADES;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.stereotype.Component;

/** A listener's id is also its group. Each group has its own offsets, so each gets every trade. */
@Component
class Readers {
    @KafkaListener(id = "risk", topics = TRADES)
    @KafkaListener(id = "positions", topics = TRADES)
    @KafkaListener(id = "compliance", topics = TRADES)
    @KafkaListener(id = "notifications", topics = TRADES, concurrency = "3")
    @KafkaListener(id = "analytics", topics = TRADES)
    void read(ConsumerRecord<String, Trade> record, @Header(KafkaHeaders.GROUP_ID) String group) {
        Console.show(group, "read", record);
    }
}
