import java.io.BufferedOutputStream;
import java.io.PrintStream;

/**
 * Prints a trace of the JDK's pool in seeded scenarios. replay.c compares bobbin with that trace.
 */
public final class Oracle {
    private Oracle() {}

    public static void main(String[] arguments) {
        if (arguments.length != 2) {
            System.err.println("usage: java Oracle FIRST_SEED COUNT");
            System.exit(2);
        }
        long firstSeed = Long.parseLong(arguments[0]);
        long count = Long.parseLong(arguments[1]);
        PrintStream trace = new PrintStream(new BufferedOutputStream(System.out));
        // checkError flushes, and returns true after the reader has exited at a mismatch.
        for (long seed = firstSeed; seed < firstSeed + count && !trace.checkError(); seed++) {
            new Scenario(seed, trace).run();
        }
        trace.println("end");
        trace.flush();
    }
}
