package trades;

import static org.springframework.kafka.listener.ContainerProperties.AckMode.*;

import jakarta.annotation.PreDestroy;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.AcknowledgingConsumerAwareMessageListener;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.ContainerProperties.AckMode;
import org.springframework.kafka.listener.KafkaMessageListenerContainer;
import org.springframework.kafka.support.Acknowledgment;
import org.springframework.stereotype.Component;

/**
 * When each way of committing commits. A group for each reads twelve records, four to a poll, and at every record asks
 * the broker for the group's offset.
 */
@Component
class AckModes {
    private static final TopicPartition SAMPLE = new TopicPartition("ack-modes", 0);
    private static final int RECORDS = 12;
    private static final int RECORDS_PER_POLL = 4;
    private static final int SOON_MS = 200;
    private static final int NEVER = Integer.MAX_VALUE;

    private final KafkaTemplate<String, Trade> kafka;
    private final ConsumerFactory<String, Trade> consumers;
    private final List<KafkaMessageListenerContainer<String, Trade>> containers = new ArrayList<>();

    AckModes(KafkaTemplate<String, Trade> kafka, ConsumerFactory<String, Trade> consumers) {
        this.kafka = kafka;
        this.consumers = consumers;
    }

    void show() {
        if (!containers.isEmpty()) {
            System.out.println("ack-modes runs once");
            return;
        }
        for (int number = 1; number <= RECORDS; number++) {
            kafka.send(SAMPLE.topic(), Trade.numbered(number, 100)).join();
        }
        start("record", committing(RECORD, NEVER, NEVER));
        start("batch", committing(BATCH, NEVER, NEVER));
        start("count", committing(COUNT, 5, NEVER));
        start("time-soon", committing(TIME, NEVER, SOON_MS));
        start("time-never", committing(TIME, NEVER, NEVER));
        start("count-time-by-count", committing(COUNT_TIME, 5, NEVER));
        start("count-time-by-time", committing(COUNT_TIME, NEVER, SOON_MS));
        start("manual", committing(MANUAL, NEVER, NEVER));
        start("manual-immediate", committing(MANUAL_IMMEDIATE, NEVER, NEVER));
        start("auto-commit", autoCommitting());
    }

    private static ContainerProperties committing(AckMode mode, int count, int timeMs) {
        var properties = new ContainerProperties(SAMPLE.topic());
        properties.setAckMode(mode);
        properties.setAckCount(count);
        properties.setAckTime(timeMs);
        return properties;
    }

    /** Spring then commits nothing, and Kafka's client does it from within poll(). */
    private static ContainerProperties autoCommitting() {
        var properties = new ContainerProperties(SAMPLE.topic());
        properties.getKafkaConsumerProperties().setProperty("enable.auto.commit", "true");
        properties.getKafkaConsumerProperties().setProperty("auto.commit.interval.ms", String.valueOf(SOON_MS));
        return properties;
    }

    private void start(String group, ContainerProperties properties) {
        properties.setGroupId(group);
        properties.setPollTimeout(SOON_MS);
        properties.getKafkaConsumerProperties().setProperty("max.poll.records", String.valueOf(RECORDS_PER_POLL));
        properties.setMessageListener(new Watcher(group));
        var container = new KafkaMessageListenerContainer<>(consumers, properties);
        containers.add(container);
        container.start();
    }

    private record Watcher(String group, List<String> seen)
            implements AcknowledgingConsumerAwareMessageListener<String, Trade> {
        Watcher(String group) {
            this(group, new ArrayList<>());
        }

        @Override
        public void onMessage(ConsumerRecord<String, Trade> record, Acknowledgment manual, Consumer<?, ?> consumer) {
            OffsetAndMetadata committed = consumer.committed(Set.of(SAMPLE)).get(SAMPLE);
            seen.add(String.valueOf(committed == null ? 0 : committed.offset()));
            // Only the manual modes hand over an Acknowledgment. They use it on the second record of each poll.
            if (manual != null && record.offset() % RECORDS_PER_POLL == 1) {
                manual.acknowledge();
            }
            if (seen.size() == RECORDS) {
                System.out.println(group + " saw committed=" + String.join(",", seen));
            }
        }
    }

    @PreDestroy
    void stop() {
        containers.forEach(KafkaMessageListenerContainer::stop);
    }

    @Bean
    static NewTopic sample() {
        return TopicBuilder.name(SAMPLE.topic()).partitions(1).build();
    }
}
