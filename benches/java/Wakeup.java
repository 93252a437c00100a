import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.concurrent.locks.LockSupport;

/** The Java port of harness/wakeup.c. The warm-up omits the idle periods, to trigger the JIT. */
final class Wakeup {
    private static final long BURST_INTERVAL_NS = 2 * Bench.MILLISECOND;
    private static final ThreadMXBean threads = ManagementFactory.getThreadMXBean();

    /** Sleeps for `duration` ns. Loops, because a stale permit makes parkNanos return early. */
    static void sleep(long duration) {
        long end = System.nanoTime() + duration;
        for (long left = duration; left > 0; left = end - System.nanoTime()) {
            LockSupport.parkNanos(left);
        }
    }

    /** Returns the CPU time of the workers, which excludes the JIT and the collector. */
    @SuppressWarnings("deprecation") // JDK 17 has no threadId
    static long getWorkerCpuNs() {
        long total = 0;
        for (Thread worker : Checksum.workers) total += threads.getThreadCpuTime(worker.getId());
        return total;
    }

    private static long getCpuNs() {
        return threads.getCurrentThreadCpuTime() + getWorkerCpuNs();
    }

    static void warmUp(Bench.Pass pass) throws Exception {
        Bench.warmUp(pass);
        getCpuNs();
        sleep(10 * Bench.MILLISECOND); // lets the JIT finish
    }

    private static Bench.Timing submitPeriodically(long[] latenciesNs, int count, long intervalNs) {
        for (int i = 0; i < count; i++) {
            int index = i;
            latenciesNs[index] = System.nanoTime();
            Pool.SHARED.execute(() -> {
                latenciesNs[index] = System.nanoTime() - latenciesNs[index];
                Checksum.countTask(index);
            });
            sleep(intervalNs);
        }
        Checksum.expectRange(0, count);
        Checksum.waitForExpectedTasks(System.nanoTime());
        return new Bench.Timing(count, 0);
    }

    static void runLowRate() throws Exception {
        int count = Bench.getSetting("n");
        long[] latenciesNs = new long[count];
        warmUp((passSize, deadline) -> submitPeriodically(latenciesNs, passSize, 0));
        long cpu = getCpuNs();
        submitPeriodically(latenciesNs, count, Bench.MILLISECOND);
        Bench.reportMetric("cpu_ns", (double) (getCpuNs() - cpu) / count);
        Bench.reportMetric("wake_ns", Bench.getQuantile(latenciesNs, count, 0.5));
    }

    static void runBursts() throws Exception {
        int count = Bench.getSetting("n"), completedCount = 0;
        long duration = Bench.getSetting("ms") * Bench.MILLISECOND;
        long[] durationsNs = new long[(int) (duration / BURST_INTERVAL_NS) + 1];
        warmUp(Patterns::runGroupPass);
        long cpu = getCpuNs(), deadline = System.nanoTime() + duration;
        do {
            durationsNs[completedCount++] = Patterns.runGroupPass(count, deadline).elapsedNs();
            sleep(BURST_INTERVAL_NS);
        } while (completedCount < durationsNs.length && System.nanoTime() < deadline);
        Bench.reportMetric("cpu_ns", (double) (getCpuNs() - cpu) / completedCount / count);
        Bench.reportMetric("ns", Bench.getQuantile(durationsNs, completedCount, 0.5) / count);
    }
}
