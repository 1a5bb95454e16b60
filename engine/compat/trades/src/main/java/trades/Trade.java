package trades;

import java.util.List;

/** The event. It travels as JSON, with its symbol as the key. */
public record Trade(String id, String symbol, int quantity) {
    private static final List<String> SYMBOLS = List.of("ACME", "BOLT", "CORK", "DUNE", "ECHO", "FERN");

    static Trade numbered(int number, int quantity) {
        return new Trade("T-" + number, SYMBOLS.get(number % SYMBOLS.size()), quantity);
    }
}
