package trades;

import static trades.TradesApplication.TRADES;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.stereotype.Component;

/** One group with several consumers, which share the partitions. Each has a client id such as main-0. */
@Component
class Settlement {
    @KafkaListener(id = "settlement", topics = TRADES, concurrency = "${trades.settlers}",
        clientIdPrefix = "${trades.instance}")
    void settle(ConsumerRecord<String, Trade> record) {
        Console.show("settlement", "read", record);
    }
}
