/* The zero-overhead reference: each thread calls the tasks in a plain loop, without a pool. */
#include <pthread.h>
#include <stdlib.h>

#include "harness.h"

struct runner {
    pthread_t thread;
    task_fn task;
    size_t count;
    int64_t elapsed_ns;
};

/* Measures CPU time, because the kernel may schedule two threads on one core. */
static void *run_tasks(void *arg) {
    struct runner *runner = arg;
    int64_t start_ns = get_thread_cpu_ns();
    for (size_t i = 0; i < runner->count; i++) runner->task((void *)i);
    runner->elapsed_ns = get_thread_cpu_ns() - start_ns;
    return NULL;
}

double measure_without_pool(task_fn task, size_t tasks_per_thread, size_t thread_count) {
    struct runner *runners = allocate_array(thread_count, sizeof *runners);
    for (size_t i = 0; i < thread_count; i++) {
        runners[i] = (struct runner){.task = task, .count = tasks_per_thread};
        if (pthread_create(&runners[i].thread, NULL, run_tasks, &runners[i]) != 0)
            fail("cannot start a thread");
    }
    double tasks_per_ns = 0;
    for (size_t i = 0; i < thread_count; i++) {
        pthread_join(runners[i].thread, NULL);
        expect_range(0, tasks_per_thread);
        tasks_per_ns += (double)tasks_per_thread / (double)runners[i].elapsed_ns;
    }
    free(runners);
    return 1 / tasks_per_ns;
}
