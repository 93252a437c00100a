import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.RejectedExecutionHandler;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.stream.Collectors;

/**
 * The lifetime of one ThreadPoolExecutor. Each step is chosen from the seed and the quiescent
 * state, and printed as "STEP => OBSERVED STATE".
 *
 * <p>A comment that starts with "Differs" marks a difference listed in docs/java.md. One that
 * starts with "Races" marks a step whose result in Java depends on timing.
 */
final class Scenario {
    static final long SHORT_KEEP_ALIVE_NANOS = TimeUnit.MICROSECONDS.toNanos(100);
    private static final int UNBOUNDED = -1;
    private static final int[] CAPACITIES = {UNBOUNDED, UNBOUNDED, 0, 0, 1, 1, 2, 2, 3, 5};

    private enum Policy {
        ABORT(new ThreadPoolExecutor.AbortPolicy()),
        CALLER_RUNS(new ThreadPoolExecutor.CallerRunsPolicy()),
        DISCARD(new ThreadPoolExecutor.DiscardPolicy()),
        DISCARD_OLDEST(new ThreadPoolExecutor.DiscardOldestPolicy());

        final RejectedExecutionHandler handler;

        Policy(RejectedExecutionHandler handler) {
            this.handler = handler;
        }
    }

    private final long seed;
    private final PrintStream trace;
    private final SplittableRandom random;
    private final WorkerTracker tracker = new WorkerTracker();
    private final List<Task> tasks = new ArrayList<>();
    private final int capacity;
    private final boolean wakesInFifoOrder;
    private final boolean hasFactory;
    private final ThreadPoolExecutor pool;

    private Policy policy;
    private int rejectedCount;
    private volatile boolean factoryDeclines;
    private volatile int terminationCount;
    /**
     * True until several workers become idle concurrently, which makes their order
     * nondeterministic.
     */
    private boolean workerOrderIsKnown = true;

    Scenario(long seed, PrintStream trace) {
        this.seed = seed;
        this.trace = trace;
        random = new SplittableRandom(seed);
        capacity = CAPACITIES[random.nextInt(CAPACITIES.length)];
        wakesInFifoOrder = capacity != 0 || random.nextBoolean();
        hasFactory = randomChance(30);
        policy = choosePolicy();
        int core = random.nextInt(5);
        int max = Math.max(1, core + random.nextInt(4));
        pool = new ThreadPoolExecutor(core, max, chooseKeepAlive(), TimeUnit.NANOSECONDS,
                new InstrumentedQueue(createQueue(), tracker),
                workerLoop -> factoryDeclines ? null : tracker.new Worker(workerLoop), this::reject) {
            @Override
            protected void terminated() {
                terminationCount++;
            }
        };
        pool.allowCoreThreadTimeOut(randomChance(20));
    }

    void run() {
        printStep("ok", "pool", seed, pool.getCorePoolSize(), pool.getMaximumPoolSize(), capacity,
                pool.getKeepAliveTime(TimeUnit.NANOSECONDS), pool.allowsCoreThreadTimeOut(),
                policy.ordinal(), wakesInFifoOrder, hasFactory);
        // Alternating submit-heavy and release-heavy phases reach both of the pool's size limits.
        for (int phases = 1 + random.nextInt(4); phases > 0; phases--) {
            int submitPercent = 20 + random.nextInt(75);
            for (int steps = 4 + random.nextInt(14); steps > 0; steps--) {
                runStep(submitPercent);
            }
        }
        shutDown();
        while (countTasks(Task.RUNNING) > 0) {
            runStep(10);
        }
        runStep(100);
        if (!pool.isTerminated()) {
            throw new IllegalStateException("scenario " + seed + " ended before the JDK's pool terminated");
        }
    }

    private void runStep(int submitPercent) {
        if (randomChance(20)) {
            runControlStep();
        } else if (randomChance(submitPercent)) {
            submit();
        } else {
            release();
        }
    }

    private void runControlStep() {
        // Differs: in bobbin, any reconfiguration retries failed thread starts for queued tasks.
        boolean isBelowCoreWithBacklog = pool.getPoolSize() < pool.getCorePoolSize() && !pool.getQueue().isEmpty();
        switch (random.nextInt(isBelowCoreWithBacklog ? 11 : 0, 16)) {
            case 0, 1, 2 -> setCore();
            case 3, 4, 5 -> setMax();
            case 6, 7 -> setKeepAlive();
            case 8 -> setCoreTimeout();
            case 9, 10 -> setPolicy();
            case 11 -> prestart();
            case 12, 13, 14 -> cancel();
            default -> {
                if (pool.isShutdown() || randomChance(30)) {
                    shutDown();
                }
            }
        }
    }

    private void submit() {
        // Differs: tasks on workers above the maximum count against the queue's capacity.
        int unfinishedCount = pool.getActiveCount() + pool.getQueue().size();
        if (!pool.isShutdown() && pool.getQueue().size() < capacity
                && unfinishedCount >= pool.getMaximumPoolSize() + capacity) {
            return;
        }
        Task task = new Task(tasks.size(), randomChance(40), randomChance(15));
        tasks.add(task);
        // Differs: with no worker and a declining factory, Java queues a task that never runs.
        factoryDeclines = hasFactory && pool.getPoolSize() > 0 && randomChance(20);
        String result = "ok";
        try {
            pool.execute(task);
        } catch (RejectedExecutionException exception) {
            task.state = Task.REJECTED;
            result = pool.isShutdown() ? "shutdown" : "full";
            rejectedCount++;
        }
        printStep(result, "submit", task.id, task.hasFuture, task.isOpen(), factoryDeclines);
        factoryDeclines = false;
    }

    /** Records the discarded task, which Java's discard policies do not report. */
    private void reject(Runnable task, ThreadPoolExecutor executor) {
        // Differs: after shutdown bobbin rejects under every policy.
        Policy applied = executor.isShutdown() ? Policy.ABORT : policy;
        // Differs: with an empty queue, Java's DiscardOldest recurses indefinitely.
        if (applied == Policy.DISCARD_OLDEST && capacity == 0) {
            applied = Policy.DISCARD;
        }
        if (applied == Policy.DISCARD) {
            ((Task) task).state = Task.DISCARDED;
        } else if (applied == Policy.DISCARD_OLDEST) {
            ((Task) executor.getQueue().element()).state = Task.DISCARDED;
        }
        applied.handler.rejectedExecution(task, executor);
    }

    private void release() {
        char state = randomChance(90) ? Task.RUNNING : Task.QUEUED;
        Task task = chooseTask(candidate -> candidate.state == state && !candidate.isOpen());
        if (task != null) {
            boolean exitsThread = state == Task.RUNNING && randomChance(8);
            task.release(exitsThread);
            printStep("ok", "release", task.id, exitsThread);
        }
    }

    /** Differs: bobbin's cancel releases queue capacity, like Java's remove. */
    private void cancel() {
        boolean onlyQueued = randomChance(70);
        Task task = chooseTask(candidate -> candidate.hasFuture
                && (onlyQueued ? candidate.state == Task.QUEUED : candidate.state != Task.REJECTED));
        if (task != null) {
            boolean removed = pool.remove(task);
            if (removed) {
                task.state = Task.CANCELLED;
            }
            printStep(removed ? "ok" : "started", "cancel", task.id);
        }
    }

    private void setCore() {
        int core = random.nextInt(-1, pool.getMaximumPoolSize() + 2);
        // Races: Java stops adding workers when it sees the queue empty.
        if (core <= pool.getCorePoolSize() || allQueuedTasksWillBlock()) {
            applyChange("core", core, () -> pool.setCorePoolSize(core));
        }
    }

    private void setMax() {
        int max = random.nextInt(pool.getCorePoolSize() - 1, pool.getCorePoolSize() + 5);
        applyChange("max", max, () -> pool.setMaximumPoolSize(max));
    }

    private void setKeepAlive() {
        long nanos = chooseKeepAlive();
        applyChange("keep_alive", nanos, () -> pool.setKeepAliveTime(nanos, TimeUnit.NANOSECONDS));
    }

    private void setCoreTimeout() {
        boolean allowed = !pool.allowsCoreThreadTimeOut();
        applyChange("core_timeout", allowed, () -> pool.allowCoreThreadTimeOut(allowed));
    }

    private void setPolicy() {
        policy = choosePolicy();
        printStep("ok", "policy", policy.ordinal());
    }

    private void applyChange(String setting, Object value, Runnable setter) {
        int threadsBefore = tracker.getStartedThreadCount();
        String result = "ok";
        try {
            setter.run();
        } catch (IllegalArgumentException exception) {
            result = "invalid";
        }
        workerOrderIsKnown &= tracker.getStartedThreadCount() <= threadsBefore + 1;
        printStep(result, setting, value);
    }

    private void prestart() {
        // Races: Java keeps replacing workers that time out during the call.
        boolean workersExitImmediately =
                pool.allowsCoreThreadTimeOut() && pool.getKeepAliveTime(TimeUnit.NANOSECONDS) == SHORT_KEEP_ALIVE_NANOS;
        // Differs: after shutdown bobbin returns an error, and Java starts no thread.
        if (!workersExitImmediately && !pool.isShutdown()) {
            applyChange("prestart", 0, pool::prestartAllCoreThreads);
        }
    }

    private void shutDown() {
        if (randomChance(65)) {
            pool.shutdown();
            printStep("ok", "shutdown");
        } else {
            List<Runnable> unrun = pool.shutdownNow();
            unrun.forEach(task -> ((Task) task).state = Task.CANCELLED);
            String order = unrun.stream().map(task -> "," + ((Task) task).id).collect(Collectors.joining());
            printStep("unrun:" + unrun.size() + order, "shutdown_now");
        }
    }

    private void printStep(String result, String operation, Object... operands) {
        tracker.awaitQuiescence();
        StringBuilder line = new StringBuilder(operation);
        for (Object operand : operands) {
            line.append(' ').append(operand instanceof Boolean flag ? (flag ? 1 : 0) : operand);
        }
        // Differs: bobbin counts a caller-run task like any other.
        long runCount = pool.getCompletedTaskCount() + countTasks(Task.RAN_IN_CALLER);
        line.append(" => ").append(result)
                .append(" state=").append(pool.isTerminated() ? "terminated" : pool.isShutdown() ? "closed" : "open")
                .append(" core=").append(pool.getCorePoolSize())
                .append(" max=").append(pool.getMaximumPoolSize())
                .append(" threads=").append(pool.getPoolSize())
                .append(" largest=").append(pool.getLargestPoolSize())
                .append(" started=").append(tracker.getStartedThreadCount())
                .append(" active=").append(pool.getActiveCount())
                .append(" queued=").append(pool.getQueue().size())
                .append(" ran=").append(runCount)
                .append(" rejected=").append(rejectedCount)
                .append(" discarded=").append(countTasks(Task.DISCARDED))
                .append(" cancelled=").append(countTasks(Task.CANCELLED))
                .append(" terminations=").append(terminationCount)
                .append(" tasks=");
        tasks.forEach(task -> line.append(task.state));
        line.append(" workers=");
        workerOrderIsKnown &= !tracker.wasAnyInterrupted();
        tasks.forEach(task -> line.append(getWorkerLetter(task)));
        trace.println(line);
    }

    /** Returns the worker's letter, assigned in start order. replay.c treats '?' as a wildcard. */
    private char getWorkerLetter(Task task) {
        if (task.worker == null) {
            return '-';
        }
        return workerOrderIsKnown ? (char) ('a' + task.worker.getWorkerId() % 26) : '?';
    }

    private BlockingQueue<Runnable> createQueue() {
        if (capacity == UNBOUNDED) {
            return new LinkedBlockingQueue<>();
        }
        if (capacity == 0) {
            return new SynchronousQueue<>(wakesInFifoOrder);
        }
        return random.nextBoolean() ? new ArrayBlockingQueue<>(capacity) : new LinkedBlockingQueue<>(capacity);
    }

    /** Differs: with an unbounded queue, bobbin accepts only the ABORT policy. */
    private Policy choosePolicy() {
        return capacity == UNBOUNDED ? Policy.ABORT : Policy.values()[random.nextInt(Policy.values().length)];
    }

    private long chooseKeepAlive() {
        return randomChance(35) ? SHORT_KEEP_ALIVE_NANOS : Long.MAX_VALUE;
    }

    private Task chooseTask(Predicate<Task> filter) {
        List<Task> matches = tasks.stream().filter(filter).toList();
        return matches.isEmpty() ? null : matches.get(random.nextInt(matches.size()));
    }

    private boolean allQueuedTasksWillBlock() {
        return tasks.stream().noneMatch(task -> task.state == Task.QUEUED && task.isOpen());
    }

    private long countTasks(char state) {
        return tasks.stream().filter(task -> task.state == state).count();
    }

    private boolean randomChance(int percent) {
        return random.nextInt(100) < percent;
    }
}
