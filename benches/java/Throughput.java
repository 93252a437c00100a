import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.concurrent.Phaser;
import java.util.concurrent.atomic.DoubleAdder;

/** The Java port of harness/throughput.c. */
final class Throughput {
    private static final int DEADLINE_CHECK_INTERVAL = 64, SAMPLE_INTERVAL = 7, MAX_SAMPLES = 1 << 16;
    private static final boolean UNEVEN = Bench.getSetting("uneven") != 0;
    private static final boolean USES_PRIORITIES = Bench.getSetting("priorities") != 0;
    private static final boolean DELAYED = Bench.getSetting("option") == 3;
    private static final boolean SAMPLE_SUBMITS = Bench.getSetting("sample_submits") != 0;
    private static final int WORK_NS = Bench.getSetting("work_ns"), COPY = Bench.getSetting("copy");
    private static final int IDEAL_MS = Bench.getSetting("ideal_ms");
    private static final Producer[] producers = new Producer[Bench.getSetting("producers")];
    private static final Pool pool = Pool.SHARED;
    private static long stepCount, calibrationResult;

    /** Tasks of one priority keep their order, as they do in the other pools. */
    private record PriorityTask(int priority, long index) implements Runnable, Comparable<PriorityTask> {
        public void run() {
            Checksum.countTask(index);
        }

        public int compareTo(PriorityTask other) {
            int byPriority = other.priority - priority;
            return byPriority != 0 ? byPriority : Long.compare(index, other.index);
        }
    }

    static long burnCpu(long x, long count) {
        for (long i = 0; i < count; i++) x = Checksum.mixBits(x);
        return x;
    }

    static long calibrateStepCount(long durationNs) {
        if (durationNs == 0) return 0;
        final long trialSteps = 50_000;
        long minNs = Long.MAX_VALUE;
        for (int i = 0; i < 30; i++) {
            long startNs = System.nanoTime();
            calibrationResult += burnCpu(startNs, trialSteps);
            minNs = Math.min(minNs, System.nanoTime() - startNs);
        }
        return (durationNs * trialSteps + minNs / 2) / minNs;
    }

    private static void runWork(long index) {
        Checksum.consumeResult(
            burnCpu(index, UNEVEN ? stepCount * (index % 16 == 5 ? 17 : 1) / 2 : stepCount));
        Checksum.countTask(index);
    }

    private static Runnable makeTask(long index) {
        if (USES_PRIORITIES) return new PriorityTask((int) (index % 3), index);
        if (WORK_NS != 0) return () -> runWork(index);
        if (COPY == 0) return () -> Checksum.countTask(index);
        long a = index, b = index, c = index, d = index, e = index, f = index, g = index;
        if (COPY == 24) return () -> Checksum.countTask(index & a & b);
        return () -> Checksum.countTask(index & a & b & c & d & e & f & g);
    }

    private static final class Producer {
        final long[] samples = new long[SAMPLE_SUBMITS ? MAX_SAMPLES : 0];
        int sampleCount;
        long begin, end;

        void submit(long from, long to) {
            for (long i = from; i < to; i++) {
                boolean isSampled = SAMPLE_SUBMITS && i % SAMPLE_INTERVAL == 0 && sampleCount < MAX_SAMPLES;
                long startNs = isSampled ? System.nanoTime() : 0;
                if (DELAYED) Patterns.schedule(makeTask(i), i, Bench.MILLISECOND);
                else pool.execute(makeTask(i));
                if (isSampled) samples[sampleCount++] = System.nanoTime() - startNs;
            }
        }

        void submitRange(long deadline) {
            for (long next = begin; next < end; ) {
                long chunkEnd = Math.min(next + DEADLINE_CHECK_INTERVAL, end);
                submit(next, chunkEnd);
                next = chunkEnd;
                if (System.nanoTime() > deadline) end = next;
            }
        }
    }

    private static Bench.Timing runPass(int count, long deadline) throws InterruptedException {
        Phaser barrier = new Phaser(producers.length);
        Thread[] threads = new Thread[producers.length];
        for (int i = 0; i < producers.length; i++) {
            Producer producer = producers[i];
            producer.begin = (long) count * i / producers.length;
            producer.end = (long) count * (i + 1) / producers.length;
            if (i == 0) continue;
            threads[i] = new Thread(() -> {
                barrier.arriveAndAwaitAdvance();
                barrier.arriveAndAwaitAdvance();
                producer.submitRange(deadline);
            });
            threads[i].start();
        }
        barrier.arriveAndAwaitAdvance();
        long startNs = System.nanoTime(), submitted = 0;
        barrier.arriveAndAwaitAdvance();
        producers[0].submitRange(deadline);
        for (int i = 0; i < producers.length; i++) {
            if (i > 0) threads[i].join();
            Checksum.expectRange(producers[i].begin, producers[i].end);
            submitted += producers[i].end - producers[i].begin;
        }
        Checksum.waitForExpectedTasks(startNs);
        return new Bench.Timing(submitted, System.nanoTime() - startNs);
    }

    private static double getSubmitP999Ns() {
        long[] all = new long[producers.length * MAX_SAMPLES];
        int count = 0;
        for (Producer producer : producers) {
            System.arraycopy(producer.samples, 0, all, count, producer.sampleCount);
            count += producer.sampleCount;
        }
        return Bench.getQuantile(all, count, 0.999);
    }

    /** The Java port of harness/ideal.c. */
    private static double measureIdealNs() throws InterruptedException {
        int cores = Math.min(Runtime.getRuntime().availableProcessors(), pool.getCorePoolSize());
        long count = 1 + IDEAL_MS * Bench.MILLISECOND / WORK_NS;
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        DoubleAdder tasksPerNs = new DoubleAdder();
        Thread[] threads = new Thread[cores];
        java.util.Arrays.setAll(threads, unused -> new Checksum.Worker(() -> {
            long startNs = clock.getCurrentThreadCpuTime();
            for (long i = 0; i < count; i++) runWork(i);
            tasksPerNs.add((double) count / (clock.getCurrentThreadCpuTime() - startNs));
        }));
        for (Thread thread : threads) thread.start();
        for (Thread thread : threads) {
            thread.join();
            Checksum.expectRange(0, count);
        }
        Checksum.removeTerminatedWorkers();
        return 1 / tasksPerNs.sum();
    }

    static void measure() throws Exception {
        Bench.require(DELAYED || Bench.getSetting("option") == 0, "the JDK does not support this option");
        java.util.Arrays.setAll(producers, i -> new Producer());
        stepCount = calibrateStepCount(WORK_NS);
        Bench.warmUp(Throughput::runPass);
        stepCount = calibrateStepCount(WORK_NS); // again, now that the loop is compiled
        for (Producer producer : producers) producer.sampleCount = 0;
        double idealBeforeNs = IDEAL_MS != 0 ? measureIdealNs() : 0;
        double elapsedNs = Bench.measureNsPerItem(Throughput::runPass);
        Bench.reportMetric("ns", elapsedNs);
        if (IDEAL_MS != 0)
            Bench.reportMetric("overhead_ns", elapsedNs - (idealBeforeNs + measureIdealNs()) / 2);
        if (SAMPLE_SUBMITS) Bench.reportMetric("submit_p999_ns", getSubmitP999Ns());
    }
}
