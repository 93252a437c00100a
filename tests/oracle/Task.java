import java.util.concurrent.Semaphore;

/** A task that blocks on its own latch until a step opens it. Mirrors run_task in replay.c. */
final class Task implements Runnable {
    static final char QUEUED = 'q';
    static final char RUNNING = 'R';
    static final char DONE = '.';
    static final char INTERRUPTED = 'i';
    static final char RAN_IN_CALLER = 'c';
    static final char EXITED = 'x';
    static final char REJECTED = '-';
    static final char DISCARDED = 'd';
    static final char CANCELLED = 'n';

    /** Terminates the worker's thread, as pthread_exit does. */
    static final class ThreadExit extends RuntimeException {
        private static final long serialVersionUID = 1;
    }

    final int id;
    final boolean hasFuture;
    volatile char state = QUEUED;
    volatile WorkerTracker.Worker worker;

    private final Semaphore latch = new Semaphore(0);
    private boolean open;
    private boolean exitsThread;

    Task(int id, boolean hasFuture, boolean open) {
        this.id = id;
        this.hasFuture = hasFuture;
        this.open = open;
    }

    boolean isOpen() {
        return open;
    }

    /** Opens the latch. The pool must be quiescent. */
    void release(boolean exitThread) {
        open = true;
        exitsThread = exitThread;
        if (state == RUNNING) {
            worker.setWorkerState(WorkerTracker.WorkerState.RUNNABLE);
            latch.release();
        }
    }

    @Override
    public void run() {
        if (!(Thread.currentThread() instanceof WorkerTracker.Worker)) {
            state = RAN_IN_CALLER;
            return;
        }
        worker = (WorkerTracker.Worker) Thread.currentThread();
        state = RUNNING;
        if (!open) {
            worker.setWorkerState(WorkerTracker.WorkerState.BLOCKED_ON_LATCH);
            latch.acquireUninterruptibly();
        }
        if (exitsThread) {
            state = EXITED;
            throw new ThreadExit();
        }
        state = worker.isInterrupted() ? INTERRUPTED : DONE;
    }
}
