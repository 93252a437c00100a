import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.PriorityBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** A fixed-size executor, with the queue that the JDK offers for the workload's feature. */
final class Pool extends ThreadPoolExecutor {
    private static final boolean HOOKS = Bench.getSetting("hooks") != 0;
    static final Pool SHARED = new Pool();
    static final ScheduledThreadPoolExecutor SCHEDULED =
            new ScheduledThreadPoolExecutor(Bench.getSetting("workers"), Checksum.Worker::new);

    static {
        SCHEDULED.setRemoveOnCancelPolicy(true); // otherwise a cancelled timer stays queued
    }

    Pool() {
        super(Bench.getSetting("workers"), Bench.getSetting("workers"), 60, TimeUnit.SECONDS,
            createQueue(), Checksum.Worker::new,
            Bench.getSetting("caller_runs") != 0 ? new CallerRunsPolicy() : Pool::putBlocking);
    }

    private static BlockingQueue<Runnable> createQueue() {
        if (Bench.getSetting("capacity") != 0) return new ArrayBlockingQueue<>(Bench.getSetting("capacity"));
        if (Bench.getSetting("hand_off") != 0) return new SynchronousQueue<>();
        if (Bench.getSetting("priorities") != 0) return new PriorityBlockingQueue<>();
        return new LinkedBlockingQueue<>();
    }

    private static void putBlocking(Runnable task, ThreadPoolExecutor pool) {
        try {
            pool.getQueue().put(task);
        } catch (InterruptedException interrupt) {
            throw new RejectedExecutionException(interrupt);
        }
    }

    @Override
    protected void beforeExecute(Thread worker, Runnable task) {
        if (HOOKS) Checksum.countHook();
    }

    @Override
    protected void afterExecute(Runnable task, Throwable error) {
        if (HOOKS) Checksum.countHook();
    }

    static void join(ExecutorService pool) throws InterruptedException {
        pool.shutdown();
        Bench.require(pool.awaitTermination(60, TimeUnit.SECONDS), "the pool did not terminate within 60 s");
    }
}
