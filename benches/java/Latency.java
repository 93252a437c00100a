import java.util.concurrent.atomic.AtomicBoolean;

/** The Java port of harness/latency.c. */
final class Latency {
    private static final int LONG_TASK_INTERVAL = 100;
    private static final long[] latenciesNs = new long[Bench.getSetting("n")];
    private static long shortStepCount, longStepCount, longSleepNs;

    private static void runTimedTask(int index) {
        latenciesNs[index] = System.nanoTime() - latenciesNs[index];
        boolean isLong = (Checksum.mixBits(index + 1) >>> 32) % LONG_TASK_INTERVAL == 0;
        Checksum.consumeResult(Throughput.burnCpu(index, isLong ? longStepCount : shortStepCount));
        if (isLong && longSleepNs != 0) Wakeup.sleep(longSleepNs);
        Checksum.countTask(index);
    }

    private static Bench.Timing submitOnSchedule(int count, double meanIntervalNs) {
        long startNs = System.nanoTime();
        double offsetNs = 0;
        for (int i = 0; i < count; i++) {
            long random = Checksum.mixBits(Checksum.mixBits(i + 1)) >>> 11, nowNs;
            offsetNs -= meanIntervalNs * Math.log1p(-random * 0x1p-53);
            do nowNs = System.nanoTime();
            while (nowNs - startNs < offsetNs);
            int index = i;
            latenciesNs[index] = nowNs;
            Pool.SHARED.execute(() -> runTimedTask(index));
        }
        Checksum.expectRange(0, count);
        Checksum.waitForExpectedTasks(startNs);
        return new Bench.Timing(count, 0);
    }

    static void measure() throws Exception {
        int count = latenciesNs.length;
        longSleepNs = Bench.getSetting("long_sleep_ns");
        // A high arrival rate makes enough calls to trigger the JIT.
        Wakeup.warmUp((passSize, deadline) -> submitOnSchedule(Math.min(passSize, 2000), 2000));
        shortStepCount = Throughput.calibrateStepCount(Bench.getSetting("work_ns"));
        longStepCount = Throughput.calibrateStepCount(Bench.getSetting("long_work_ns"));

        AtomicBoolean isStopped = new AtomicBoolean();
        Thread background = new Thread(() -> {
            while (!isStopped.get()) Throughput.burnCpu(1, 1000);
        });
        if (Bench.getSetting("background") != 0) background.start();
        long cpuNs = Wakeup.getWorkerCpuNs();
        submitOnSchedule(count, 1e9 / Bench.getSetting("rate"));
        cpuNs = Wakeup.getWorkerCpuNs() - cpuNs;
        isStopped.set(true);
        background.join();

        Bench.reportMetric("p50_ns", Bench.getQuantile(latenciesNs, count, 0.5));
        Bench.reportMetric("p99_ns", Bench.getQuantile(latenciesNs, count, 0.99));
        Bench.reportMetric("worker_cpu_ns", (double) cpuNs / count);
    }
}
