import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ForkJoinPool;
import java.util.stream.IntStream;

/** The graphs of harness/composition.c, as CompletableFutures on a ForkJoinPool. */
final class Graph {
    private static final int CHAIN = 0, WAVEFRONT = 1, MAX_DEPENDENCIES = 4, RANDOM_WINDOW = 1000;
    private static final int SHAPE = Bench.getSetting("shape");
    private static final ForkJoinPool pool =
            new ForkJoinPool(Bench.getSetting("workers"), Checksum.ForkJoinWorker::new, null, true);

    private static int[] generateDependencies(int index, int width) {
        if (index == 0) return new int[0];
        if (SHAPE == CHAIN) return new int[] {index - 1};
        if (SHAPE == WAVEFRONT) {
            int left = index % width != 0 ? index - 1 : -1, above = index - width;
            return IntStream.of(left, above).filter(each -> each >= 0).toArray();
        }
        long random = Checksum.mixBits(Checksum.mixBits(index));
        int[] dependencies = new int[(int) ((random >>> 32) % (MAX_DEPENDENCIES + 1))];
        for (int i = 0; i < dependencies.length; i++) {
            random = Checksum.mixBits(random);
            dependencies[i] = index - 1 - (int) ((random >>> 32) % Math.min(index, RANDOM_WINDOW));
        }
        return Arrays.stream(dependencies).distinct().toArray();
    }

    private static CompletableFuture<?> submit(Runnable task, int[] indices, CompletableFuture<?>[] futures) {
        if (indices.length == 0) return CompletableFuture.runAsync(task, pool);
        if (indices.length == 1) return futures[indices[0]].thenRunAsync(task, pool);
        if (indices.length == 2)
            return futures[indices[0]].runAfterBothAsync(futures[indices[1]], task, pool);
        var dependencies = new CompletableFuture<?>[indices.length];
        for (int i = 0; i < indices.length; i++) dependencies[i] = futures[indices[i]];
        return CompletableFuture.allOf(dependencies).thenRunAsync(task, pool);
    }

    static Bench.Timing runPass(int count, long deadline) {
        int width = (int) Math.ceil(Math.sqrt(count));
        int[][] dependencies = new int[count][];
        boolean[] hasDependents = new boolean[count], isCompleted = new boolean[count];
        for (int i = 0; i < count; i++) {
            dependencies[i] = generateDependencies(i, width);
            for (int dependency : dependencies[i]) hasDependents[dependency] = true;
        }
        long startNs = System.nanoTime();
        var futures = new CompletableFuture<?>[count];
        for (int i = 0; i < count; i++) {
            int index = i;
            Runnable task = () -> {
                for (int dependency : dependencies[index]) {
                    Bench.require(isCompleted[dependency], "a task ran before its dependency");
                }
                isCompleted[index] = true;
                Checksum.countTask(index);
            };
            futures[i] = submit(task, dependencies[i], futures);
        }
        for (int i = 0; i < count; i++) {
            if (!hasDependents[i]) futures[i].join();
        }
        return Patterns.finishPass(count, startNs);
    }
}
