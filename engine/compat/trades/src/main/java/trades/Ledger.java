package trades;

import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.DSYNC;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Stands in for a database table: a file with a line for each trade that was booked. */
record Ledger(Path file) {
    void book(Trade trade) throws IOException {
        Files.createDirectories(file.getParent());
        Files.writeString(file, trade.id() + "\n", CREATE, APPEND, DSYNC);
    }

    boolean holds(Trade trade) throws IOException {
        return Files.exists(file) && Files.readAllLines(file).contains(trade.id());
    }
}
