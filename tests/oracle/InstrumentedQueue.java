import java.util.AbstractQueue;
import java.util.Collection;
import java.util.Iterator;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeUnit;

/** Delegates to a JDK queue, and reports waiting workers and queued tasks to WorkerTracker. */
final class InstrumentedQueue extends AbstractQueue<Runnable> implements BlockingQueue<Runnable> {
    private final BlockingQueue<Runnable> queue;
    private final WorkerTracker tracker;

    InstrumentedQueue(BlockingQueue<Runnable> queue, WorkerTracker tracker) {
        this.queue = queue;
        this.tracker = tracker;
    }

    private interface BlockingCall {
        Runnable get() throws InterruptedException;
    }

    private Runnable callWhileIdle(BlockingCall call) throws InterruptedException {
        WorkerTracker.Worker worker = (WorkerTracker.Worker) Thread.currentThread();
        Runnable task;
        worker.setWorkerState(WorkerTracker.WorkerState.IDLE);
        try {
            task = call.get();
        } finally {
            worker.setWorkerState(WorkerTracker.WorkerState.RUNNABLE);
        }
        return recordDelivery(task);
    }

    private Runnable recordDelivery(Runnable task) {
        tracker.addUndeliveredCount(task == null ? 0 : -1);
        return task;
    }

    @Override
    public Runnable take() throws InterruptedException {
        return callWhileIdle(queue::take);
    }

    /** A worker with a short keep-alive stays RUNNABLE, so quiescence follows its expiry. */
    @Override
    public Runnable poll(long timeout, TimeUnit unit) throws InterruptedException {
        BlockingCall call = () -> queue.poll(timeout, unit);
        return unit.toNanos(timeout) == Scenario.SHORT_KEEP_ALIVE_NANOS
                ? recordDelivery(call.get())
                : callWhileIdle(call);
    }

    @Override
    public Runnable poll() {
        return recordDelivery(queue.poll());
    }

    @Override
    public boolean offer(Runnable task) {
        boolean accepted = queue.offer(task);
        tracker.addUndeliveredCount(accepted ? 1 : 0);
        return accepted;
    }

    @Override
    public boolean remove(Object task) {
        boolean removed = queue.remove(task);
        tracker.addUndeliveredCount(removed ? -1 : 0);
        return removed;
    }

    @Override
    public int drainTo(Collection<? super Runnable> sink, int maxElements) {
        int drained = queue.drainTo(sink, maxElements);
        tracker.addUndeliveredCount(-drained);
        return drained;
    }

    @Override
    public int drainTo(Collection<? super Runnable> sink) {
        return drainTo(sink, Integer.MAX_VALUE);
    }

    @Override
    public Runnable peek() {
        return queue.peek();
    }

    @Override
    public Iterator<Runnable> iterator() {
        return queue.iterator();
    }

    @Override
    public int size() {
        return queue.size();
    }

    @Override
    public int remainingCapacity() {
        return queue.remainingCapacity();
    }

    @Override
    public void put(Runnable task) {
        throw new UnsupportedOperationException("the pool never blocks on a full queue");
    }

    @Override
    public boolean offer(Runnable task, long timeout, TimeUnit unit) {
        throw new UnsupportedOperationException("the pool never blocks on a full queue");
    }
}
