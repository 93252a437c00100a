import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.locks.LockSupport;

/** Verifies that each task ran exactly once, by the method of harness/checksum.c. */
final class Checksum {
    /** The counters are in the middle of an array, whose padding prevents false sharing. */
    private static final int LENGTH = 40, COUNT = 18, CHECKSUM = 19, HOOKS = 20;
    private static final VarHandle ELEMENT = MethodHandles.arrayElementVarHandle(long[].class);
    private static final long[] expected = new long[LENGTH];
    /** Counters for the tasks that the single producer runs itself. */
    private static final long[] producerCounters = new long[LENGTH];
    static final Queue<Worker> workers = new ConcurrentLinkedQueue<>();
    private static final Queue<long[]> forkJoinCounters = new ConcurrentLinkedQueue<>();

    static final class ForkJoinWorker extends ForkJoinWorkerThread {
        private final long[] counters = new long[LENGTH];

        ForkJoinWorker(ForkJoinPool pool) {
            super(pool);
            forkJoinCounters.add(counters);
        }
    }

    static final class Worker extends Thread {
        private final long[] counters = new long[LENGTH];

        Worker(Runnable loop) {
            super(loop);
            workers.add(this);
        }
    }

    static long mixBits(long x) {
        return (x ^ x >>> 29) * 0x9E3779B97F4A7C15L;
    }

    private static long[] getLocalCounters() {
        Thread thread = Thread.currentThread();
        if (thread instanceof Worker worker) return worker.counters;
        return thread instanceof ForkJoinWorker worker ? worker.counters : producerCounters;
    }

    private static void addRange(long[] counters, long begin, long end) {
        counters[CHECKSUM] += mixBits(mixBits(end)) - mixBits(mixBits(begin));
        ELEMENT.setRelease(counters, COUNT, counters[COUNT] + end - begin);
    }

    private static long sumCounter(int index) {
        long total = producerCounters[index];
        for (Worker worker : workers) total += (long) ELEMENT.getAcquire(worker.counters, index);
        for (long[] counters : forkJoinCounters) total += (long) ELEMENT.getAcquire(counters, index);
        return total;
    }

    static void countTask(long index) {
        addRange(getLocalCounters(), index, index + 1);
    }

    static void countHook() {
        getLocalCounters()[HOOKS]++;
    }

    /** Stores a result, so that the JIT cannot eliminate its computation. */
    static void consumeResult(long result) {
        getLocalCounters()[HOOKS + 1] = result;
    }

    static void expectRange(long begin, long end) {
        addRange(expected, begin, end);
    }

    static void waitForExpectedTasks(long startNs) {
        long deadline = System.nanoTime() + 60_000 * Bench.MILLISECOND, lastPollNs = 0;
        double maxRate = 0;
        for (long completed, previous = 0; (completed = sumCounter(COUNT)) < expected[COUNT];
            previous = completed) {
            long now = System.nanoTime();
            if (now > deadline) break;
            if (lastPollNs != 0)
                maxRate = Math.max(maxRate, (double) (completed - previous) / (now - lastPollNs));
            double elapsedNs = now - startNs,
                   remainingNs = maxRate > 0 ? (expected[COUNT] - completed) / maxRate : 0;
            LockSupport.parkNanos(1 + (long) Math.max(Math.min(remainingNs, elapsedNs) / 4, elapsedNs / 100));
            lastPollNs = now;
        }
    }

    static void checkRanOnce() {
        Bench.require(sumCounter(COUNT) == expected[COUNT] && sumCounter(CHECKSUM) == expected[CHECKSUM],
                "not every task ran once");
    }

    /** Subtracts terminated workers from the actual and expected totals, to keep polling cheap. */
    static void removeTerminatedWorkers() {
        workers.removeIf(worker -> {
            if (worker.getState() != Thread.State.TERMINATED) return false;
            expected[COUNT] -= worker.counters[COUNT];
            expected[CHECKSUM] -= worker.counters[CHECKSUM];
            return true;
        });
    }

    static void checkHooks() {
        Bench.require(sumCounter(HOOKS) == 2 * expected[COUNT], "the hooks did not run twice for each task");
    }
}
