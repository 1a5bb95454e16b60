package trades;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.boot.CommandLineRunner;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.stereotype.Component;

/** Takes the tutorial's steps from standard input, and prints what the listeners do. */
@Component
class Console implements CommandLineRunner {
    private static final String HELP = "type: send COUNT | poison | start LISTENER... | ack-modes";

    private final Exchange exchange;
    private final AckModes ackModes;
    private final KafkaListenerEndpointRegistry listeners;

    Console(Exchange exchange, AckModes ackModes, KafkaListenerEndpointRegistry listeners) {
        this.exchange = exchange;
        this.ackModes = ackModes;
        this.listeners = listeners;
    }

    static void show(String who, String did, ConsumerRecord<String, Trade> record) {
        System.out.println("%s %s id=%s key=%s partition=%d offset=%d"
            .formatted(who, did, record.value().id(), record.key(), record.partition(), record.offset()));
    }

    @Override
    public void run(String... arguments) {
        System.out.println("ready pid=" + ProcessHandle.current().pid());
        new BufferedReader(new InputStreamReader(System.in)).lines().map(String::strip).forEach(this::obey);
    }

    private void obey(String line) {
        String[] words = line.split("\\s+");
        if (line.matches("send\\s+\\d{1,6}")) {
            exchange.send(Integer.parseInt(words[1]));
        } else if (line.equals("poison")) {
            exchange.sendPoison();
        } else if (words[0].equals("start") && words.length > 1) {
            for (int index = 1; index < words.length; index++) {
                start(words[index]);
            }
        } else if (line.equals("ack-modes")) {
            ackModes.show();
        } else {
            System.out.println(HELP);
        }
    }

    private void start(String id) {
        var listener = listeners.getListenerContainer(id);
        if (listener == null) {
            System.out.println("no listener is called " + id + "; there are " + listeners.getListenerContainerIds());
        } else {
            listener.start();
        }
    }
}
