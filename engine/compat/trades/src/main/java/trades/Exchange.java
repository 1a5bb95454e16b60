package trades;

import static java.nio.charset.StandardCharsets.UTF_8;
import static trades.TradesApplication.TRADES;

import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.stereotype.Component;

/** The producer. A key always goes to the same partition, which keeps each symbol's trades in order. */
@Component
class Exchange {
    private final KafkaTemplate<String, Trade> kafka;
    private int sent;

    Exchange(KafkaTemplate<String, Trade> kafka) {
        this.kafka = kafka;
    }

    void send(int count) {
        for (int index = 0; index < count; index++) {
            publish(Trade.numbered(++sent, 100));
        }
    }

    /** A trade that Clearing can never accept. */
    void sendPoison() {
        publish(Trade.numbered(++sent, -1));
    }

    private void publish(Trade trade) {
        var record = new ProducerRecord<>(TRADES, trade.symbol(), trade);
        record.headers().add("venue", "floor".getBytes(UTF_8));
        RecordMetadata stored = kafka.send(record).join().getRecordMetadata();
        System.out.println("exchange sent id=%s key=%s partition=%d offset=%d"
            .formatted(trade.id(), trade.symbol(), stored.partition(), stored.offset()));
    }
}
