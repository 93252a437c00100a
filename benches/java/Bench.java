import java.util.HashMap;
import java.util.Map;

/** The JDK's ThreadPoolExecutor, with the command line, methods and output of harness/. */
public final class Bench {
    static final long MILLISECOND = 1_000_000;
    private static final int RESIDENT_WARMUP_MS = 10;

    private static final Map<String, Integer> settings = new HashMap<>(
            Map.of("n", 100_000, "workers", 2, "ms", 30, "warmup_ms", 1000, "producers", 1, "window", 64));

    static {
        String zeroSettings =
            "capacity hand_off caller_runs priorities hooks option copy sample_submits work_ns ideal_ms uneven group resident"
            + " rate long_work_ns long_sleep_ns background shape";
        for (String name : zeroSettings.split(" ")) settings.put(name, 0);
    }

    record Timing(long itemCount, long elapsedNs) {}

    /** Runs up to count items. A pass that can stop early does so at the deadline. */
    interface Pass {
        Timing run(int count, long deadline) throws Exception;
    }

    static int getSetting(String name) {
        return settings.get(name);
    }

    static void reportMetric(String metric, double value) {
        System.out.println(metric + " " + value);
    }

    static void require(boolean condition, String message) {
        if (!condition) throw new IllegalStateException(message);
    }

    /** Spends half of warmup_ms on short passes, so that the JIT also compiles their setup. */
    static void warmUp(Pass pass) throws Exception {
        long halfNs = getSetting("warmup_ms") * MILLISECOND / 2, deadline = System.nanoTime() + 2 * halfNs;
        int fullCount = getSetting("n"), count = fullCount / 256 + 1;
        while (System.nanoTime() < deadline) {
            pass.run(count, deadline);
            if (System.nanoTime() > deadline - halfNs) count = Math.min(2 * count, fullCount);
        }
    }

    static double measureNsPerItem(Pass pass) throws Exception {
        long deadline = System.nanoTime() + getSetting("ms") * MILLISECOND, itemCount = 0, elapsedNs = 0;
        Timing last;
        do {
            last = pass.run(getSetting("n"), deadline);
            Checksum.checkRanOnce();
            itemCount += last.itemCount;
            elapsedNs += last.elapsedNs;
        } while (System.nanoTime() + last.elapsedNs < deadline);
        return (double) elapsedNs / itemCount;
    }

    static double warmUpAndMeasure(Pass pass) throws Exception {
        warmUp(pass);
        return measureNsPerItem(pass);
    }

    static double getQuantile(long[] samples, int count, double fraction) {
        java.util.Arrays.sort(samples, 0, count);
        return samples[(int) (fraction * count)];
    }

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        require(args.length > 0, "usage: version | WORKLOAD [SETTING=NUMBER]...");
        for (int i = 1; i < args.length; i++) {
            String[] pair = args[i].split("=");
            require(pair.length == 2 && settings.containsKey(pair[0]), "invalid setting " + args[i]);
            settings.put(pair[0], Integer.valueOf(pair[1]));
        }
        measure(args[0]);
        // A resident process keeps its compiled code. It terminates each round with an empty line,
        // and starts another for each byte on its standard input.
        settings.put("warmup_ms", RESIDENT_WARMUP_MS);
        while (getSetting("resident") != 0) {
            System.out.println();
            if (System.in.read() < 0) break;
            measure(args[0]);
        }
        Pool.join(Pool.SHARED);
        Pool.join(Pool.SCHEDULED);
        Checksum.checkRanOnce();
        if (getSetting("hooks") != 0) Checksum.checkHooks();
    }

    private static void measure(String workload) throws Exception {
        switch (workload) {
            case "version" -> System.out.println(System.getProperty("java.version"));
            case "throughput" -> Throughput.measure();
            case "latency" -> Latency.measure();
            case "graph" -> reportMetric("ns", warmUpAndMeasure(Graph::runPass));
            case "tree" -> reportMetric("ns", warmUpAndMeasure(Patterns::runTreePass));
            case "round_trip" -> reportMetric("ns", warmUpAndMeasure(Patterns::runRoundTripPass));
            case "futures" -> reportMetric("ns", warmUpAndMeasure(Patterns::runFuturesPass));
            case "completions" -> reportMetric("ns", warmUpAndMeasure(Patterns::runCompletionsPass));
            case "group" -> reportMetric("ns", warmUpAndMeasure(Patterns::runGroupPass));
            case "blocking" -> reportMetric("ns", warmUpAndMeasure(Patterns::runBlockingPass));
            case "timers" -> Patterns.runTimers();
            case "cancels" -> Patterns.runCancels();
            case "low_rate" -> Wakeup.runLowRate();
            case "bursts" -> Wakeup.runBursts();
            default -> require(false, "the JDK has no workload " + workload);
        }
    }
}
