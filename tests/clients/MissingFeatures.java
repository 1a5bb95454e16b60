import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.function.Consumer;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Asks for what the broker lacks, and prints as JSON what each call throws. */
public class MissingFeatures {
    private static final int POLLS = 200;

    private final ObjectNode outcomes = new ObjectMapper().createObjectNode();
    private final String address;
    private final String topic;

    /** Takes --bootstrap-server ADDRESS TOPIC. */
    public static void main(String[] arguments) {
        var client = new MissingFeatures(arguments[1], arguments[2]);
        client.attempt("delegation tokens", client::describeDelegationTokens);
        client.attempt("share groups", client::share);
        System.out.println(client.outcomes);
    }

    private MissingFeatures(String address, String topic) {
        this.address = address;
        this.topic = topic;
    }

    private void attempt(String feature, Callable<?> call) {
        try {
            call.call();
            outcomes.put(feature, "no error");
        } catch (Exception error) {
            Throwable cause = error instanceof ExecutionException ? error.getCause() : error;
            outcomes.put(feature, cause.getClass().getSimpleName() + ": " + cause.getMessage());
        }
    }

    private Map<String, Object> config(Map<String, String> settings) {
        Map<String, Object> config = new HashMap<>(settings);
        config.put("bootstrap.servers", address);
        return config;
    }

    private Object describeDelegationTokens() throws Exception {
        try (Admin admin = Admin.create(config(Map.of()))) {
            return admin.describeDelegationToken().delegationTokens().get();
        }
    }

    private Void share() {
        var text = new StringDeserializer();
        try (var consumer = new KafkaShareConsumer<>(config(Map.of("group.id", topic)), text, text)) {
            consumer.subscribe(List.of(topic));
            return keepPolling(consumer::poll);
        }
    }

    /** An error that comes during a poll may be thrown only once it ends. */
    private static Void keepPolling(Consumer<Duration> poll) {
        for (int count = 0; count < POLLS; count++) {
            poll.accept(Duration.ofMillis(100));
        }
        return null;
    }
}
