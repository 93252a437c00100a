import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/**
 * Tracks each worker's state to detect when the pool is quiescent.
 *
 * <p>Thread.getState() is insufficient, because it still returns WAITING after a wake-up. The
 * waking thread therefore marks the worker RUNNABLE before it continues. This object's monitor
 * guards every field.
 */
final class WorkerTracker {
    private static final long TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(30);

    enum WorkerState { RUNNABLE, BLOCKED_ON_LATCH, IDLE }

    private final List<Worker> workers = new ArrayList<>();
    private int startedThreadCount;
    /**
     * The number of tasks that the queue has accepted and not yet returned, including hand-offs.
     */
    private int undeliveredCount;
    private boolean anyInterrupted;

    final class Worker extends Thread {
        private WorkerState state = WorkerState.RUNNABLE;
        private final int id;

        /**
         * Registers the worker here, because newer JDKs start pool threads without calling start().
         */
        Worker(Runnable workerLoop) {
            super(workerLoop);
            setDaemon(true);
            synchronized (WorkerTracker.this) {
                id = startedThreadCount++;
                workers.add(this);
            }
        }

        int getWorkerId() {
            return id;
        }

        @Override
        public void run() {
            try {
                super.run();
            } catch (Task.ThreadExit expected) {
                // The pool has already replaced this worker.
            } finally {
                synchronized (WorkerTracker.this) {
                    workers.remove(this);
                    WorkerTracker.this.notifyAll();
                }
            }
        }

        @Override
        public void interrupt() {
            synchronized (WorkerTracker.this) {
                super.interrupt();
                anyInterrupted = true;
                if (state == WorkerState.IDLE) {
                    state = WorkerState.RUNNABLE;
                }
            }
        }

        void setWorkerState(WorkerState next) {
            synchronized (WorkerTracker.this) {
                state = next == WorkerState.IDLE && isInterrupted() ? WorkerState.RUNNABLE : next;
                WorkerTracker.this.notifyAll();
            }
        }
    }

    synchronized int getStartedThreadCount() {
        return startedThreadCount;
    }

    synchronized boolean wasAnyInterrupted() {
        return anyInterrupted;
    }

    synchronized void addUndeliveredCount(int count) {
        undeliveredCount += count;
    }

    synchronized void awaitQuiescence() {
        long deadline = System.nanoTime() + TIMEOUT_NANOS;
        try {
            while (!allWorkersAreBlocked() || !idleWorkersAreParked()) {
                if (System.nanoTime() - deadline > 0) {
                    throw new IllegalStateException("timed out waiting for the JDK's pool to become quiescent");
                }
                if (allWorkersAreBlocked()) {
                    LockSupport.parkNanos(1);
                } else {
                    wait(1000);
                }
            }
        } catch (InterruptedException unexpected) {
            throw new IllegalStateException(unexpected);
        }
    }

    private boolean allWorkersAreBlocked() {
        return workers.stream().allMatch(
                worker -> worker.state == WorkerState.BLOCKED_ON_LATCH
                        || worker.state == WorkerState.IDLE && undeliveredCount == 0);
    }

    /** A hand-off succeeds only if the receiving worker is parked inside the queue. */
    private boolean idleWorkersAreParked() {
        return workers.stream()
                .filter(worker -> worker.state == WorkerState.IDLE)
                .map(Thread::getState)
                .allMatch(state -> state == Thread.State.WAITING || state == Thread.State.TIMED_WAITING);
    }
}
