package trades;

import static trades.TradesApplication.TRADES;

import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.stereotype.Component;
import org.springframework.util.backoff.FixedBackOff;

/** A trade that keeps failing is set aside in a dead-letter topic, so that it does not block its partition. */
@Component
class Clearing {
    private static final int RETRIES = 3;
    private static final int PAUSE_MS = 100;

    @KafkaListener(id = "clearing", topics = TRADES)
    void clear(ConsumerRecord<String, Trade> record) {
        if (record.value().quantity() <= 0) {
            Console.show("clearing", "refused", record);
            throw new IllegalArgumentException("the quantity must be positive");
        }
        Console.show("clearing", "read", record);
    }

    @Bean
    static DefaultErrorHandler retryThenSetAside(KafkaTemplate<String, Trade> kafka) {
        return new DefaultErrorHandler(new DeadLetterPublishingRecoverer(kafka), new FixedBackOff(PAUSE_MS, RETRIES));
    }

    /** A dead letter keeps its partition number, so this needs as many as the trades have. */
    @Bean
    static NewTopic deadLetters() {
        return TopicBuilder.name(TRADES + "-dlt").partitions(3).build();
    }
}
