import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorCompletionService;
import java.util.concurrent.Future;
import java.util.concurrent.Phaser;
import java.util.concurrent.TimeUnit;
import java.util.function.IntFunction;

/** The Java port of harness/patterns.c, and of the timer workloads in harness/footprint.c. */
final class Patterns {
    private static final Pool pool = Pool.SHARED;
    private static final Runnable CANCELLED_TASK = () -> Checksum.countTask(0);

    static Bench.Timing finishPass(int count, long startNs) {
        long elapsedNs = System.nanoTime() - startNs;
        Checksum.expectRange(0, count);
        return new Bench.Timing(count, elapsedNs);
    }

    private static Bench.Timing waitAndFinishPass(int count, long startNs) {
        Checksum.expectRange(0, count);
        Checksum.waitForExpectedTasks(startNs);
        return new Bench.Timing(count, System.nanoTime() - startNs);
    }

    private static void runTreeNode(int index, int count) {
        int left = 2 * index + 1;
        if (left < count) pool.execute(() -> runTreeNode(left, count));
        if (left + 1 < count) pool.execute(() -> runTreeNode(left + 1, count));
        Checksum.countTask(index);
    }

    static Bench.Timing runTreePass(int count, long deadline) {
        long startNs = System.nanoTime();
        pool.execute(() -> runTreeNode(0, count));
        return waitAndFinishPass(count, startNs);
    }

    /** With an unbounded queue, the JDK grows from zero threads only through core threads. */
    static Bench.Timing runBlockingPass(int count, long deadline) throws InterruptedException {
        long startNs = System.nanoTime();
        Pool elastic = new Pool();
        elastic.allowCoreThreadTimeOut(true);
        for (int i = 0; i < count; i++) {
            int index = i;
            elastic.execute(() -> {
                Wakeup.sleep(Bench.MILLISECOND);
                Checksum.countTask(index);
            });
        }
        Bench.Timing timing = waitAndFinishPass(count, startNs);
        Pool.join(elastic);
        Checksum.removeTerminatedWorkers();
        return timing;
    }

    private static Callable<Integer> makeSuccessorTask(int index) {
        return () -> {
            Checksum.countTask(index);
            return index + 1;
        };
    }

    private static Future<Integer> submit(int index) {
        return pool.submit(makeSuccessorTask(index));
    }

    private static Bench.Timing finishWithSum(long sum, int count, long startNs) {
        Bench.require(sum == count * (count + 1L) / 2, "wrong sum " + sum);
        return finishPass(count, startNs);
    }

    static Bench.Timing runRoundTripPass(int count, long deadline) throws Exception {
        long startNs = System.nanoTime();
        int completedCount = 0;
        do {
            Bench.require(submit(completedCount).get() == completedCount + 1,
                "a task returned the wrong value");
        } while (++completedCount < count && (completedCount % 64 != 0 || System.nanoTime() < deadline));
        return finishPass(completedCount, startNs);
    }

    static Bench.Timing runFuturesPass(int count, long deadline) throws Exception {
        long startNs = System.nanoTime(), sum = 0;
        List<Future<Integer>> futures = new ArrayList<>(count);
        for (int i = 0; i < count; i++) futures.add(submit(i));
        for (Future<Integer> future : futures) sum += future.get();
        return finishWithSum(sum, count, startNs);
    }

    static Bench.Timing runCompletionsPass(int count, long deadline) throws Exception {
        int window = Math.min(Bench.getSetting("window"), count);
        long startNs = System.nanoTime(), sum = 0;
        var queue = new ExecutorCompletionService<Integer>(pool);
        for (int i = 0; i < count + window; i++) {
            if (i >= window) sum += queue.take().get();
            if (i < count) queue.submit(makeSuccessorTask(i));
        }
        return finishWithSum(sum, count, startNs);
    }

    static Bench.Timing runGroupPass(int count, long deadline) throws InterruptedException {
        long startNs = System.nanoTime();
        CountDownLatch latch = new CountDownLatch(count);
        for (int i = 0; i < count; i++) {
            int index = i;
            pool.execute(() -> {
                Checksum.countTask(index);
                latch.countDown();
            });
        }
        latch.await();
        return finishPass(count, startNs);
    }

    static Future<?> schedule(Runnable task, long index, long minDelayNs) {
        long delay = minDelayNs + (Checksum.mixBits(index) >>> 1) % minDelayNs;
        return Pool.SCHEDULED.schedule(task, delay, TimeUnit.NANOSECONDS);
    }

    /** A cancelled task stays in an executor's queue until a purge. */
    private static void submitAndCancel(IntFunction<Future<?>> submit) throws Exception {
        Bench.reportMetric("ns", Bench.warmUpAndMeasure((count, deadline) -> {
            long startNs = System.nanoTime();
            List<Future<?>> futures = new ArrayList<>(count);
            for (int i = 0; i < count; i++) futures.add(submit.apply(i));
            for (Future<?> future : futures) Bench.require(future.cancel(false), "a cancel failed");
            pool.purge();
            return new Bench.Timing(count, System.nanoTime() - startNs);
        }));
    }

    static void runTimers() throws Exception {
        submitAndCancel(index -> schedule(CANCELLED_TASK, index, TimeUnit.HOURS.toNanos(1)));
    }

    static void runCancels() throws Exception {
        Phaser barrier = new Phaser(pool.getCorePoolSize() + 1);
        for (int i = 0; i < pool.getCorePoolSize(); i++) {
            pool.execute(() -> {
                barrier.arriveAndAwaitAdvance();
                barrier.arriveAndAwaitAdvance();
            });
        }
        barrier.arriveAndAwaitAdvance();
        submitAndCancel(index -> pool.submit(CANCELLED_TASK));
        barrier.arriveAndAwaitAdvance();
    }
}
