package trades;

import org.apache.kafka.clients.admin.NewTopic;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.config.TopicBuilder;

@SpringBootApplication
public class TradesApplication {
    static final String TRADES = "trades";

    /** Runs until the console's input ends. */
    public static void main(String[] arguments) {
        SpringApplication.run(TradesApplication.class, arguments).close();
    }

    @Bean
    NewTopic trades() {
        return TopicBuilder.name(TRADES).partitions(3).build();
    }
}
