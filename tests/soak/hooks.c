/* The pool's hooks. Each checks the thread and the state in which it is called. */
#include "task_record.h"

/* An exiting worker keeps its index until on_thread_stop returns, so an index can exceed
 * max_threads. */
enum { MAX_INDEX = 4096 };

static atomic_bool index_in_use[MAX_INDEX];
static atomic_int threads_started, threads_stopped;
static _Thread_local bool has_host_lock;
static _Thread_local int32_t worker_index = -1;

static void *on_thread_start(void *context, int32_t index) {
    CHECK(context == &lifetime && index >= 0 && index < MAX_INDEX);
    CHECK(!atomic_exchange(&index_in_use[index], true));
    CHECK_EQ(lifetime.terminated.count, 0);
    worker_index = index;
    threads_started++;
    return &index_in_use[index];
}

static void on_thread_stop(void *context, int32_t index, void *local) {
    CHECK(context == &lifetime && index == worker_index && local == &index_in_use[index]);
    CHECK(!has_host_lock);
    CHECK(atomic_exchange(&index_in_use[index], false));
    threads_stopped++;
}

static void before_task(void *context, bobbin_task_fn fn, void *arg) {
    CHECK(context == &lifetime);
    struct task_record *record = find_record(fn, arg);
    if (!record) return;
    CHECK_EQ(record->before_task_count++, record->run_count);
    CHECK_EQ(bobbin_worker_index(), worker_index);
    CHECK_EQ(bobbin_pool_get_worker_index(lifetime.pool), worker_index);
    CHECK(bobbin_worker_local() == (worker_index < 0 ? NULL : &index_in_use[worker_index]));
}

static void after_task(void *context, bobbin_task_fn fn, void *arg, bobbin_status final_status) {
    CHECK(context == &lifetime);
    struct task_record *record = find_record(fn, arg);
    if (!record) return;
    CHECK_EQ(record->active_count + record->done_count, 0);
    if (!record->is_periodic) report_final_status(record, final_status);
    CHECK_EQ(++record->after_task_count, record->run_count);
}

static void on_unrun(void *context, bobbin_task_fn fn, void *arg, bobbin_status final_status) {
    CHECK(context == &lifetime);
    struct task_record *record = find_record(fn, arg);
    if (!record) {
        if (fn == run_memory_phase_task) record_memory_phase_unrun(final_status);
        else record_throughput_unrun(fn, arg, final_status);
        return;
    }
    CHECK_EQ(record->active_count + record->done_count, 0);
    report_final_status(record, final_status);
    CHECK_EQ(record->on_unrun_count++, 0);
}

static int32_t on_reject(void *context, bobbin_task_fn fn, void *arg) {
    static _Thread_local uint64_t random;
    CHECK(context == &lifetime && fn && arg);
    return lifetime.custom_policy == BOBBIN_AUTO ? choose_policy(&random) : lifetime.custom_policy;
}

static void on_terminated(void *context) {
    CHECK(context == &lifetime && (lifetime.shutdown_started || lifetime.free_started));
    CHECK_EQ(threads_stopped, threads_started);
    /* The statistics of a pool that is being freed cannot be read after this hook. */
    lifetime.final_stats = get_stats(lifetime.pool);
    CHECK_EQ(counter_add(&lifetime.terminated, 1), 1);
}

static int32_t acquire_host_lock(void) {
    CHECK(!has_host_lock);
    has_host_lock = true;
    return worker_index;
}

static void release_host_lock(int32_t token) {
    CHECK(has_host_lock && token == worker_index);
    has_host_lock = false;
}

bool holds_host_lock(void) { return has_host_lock; }

void install_hooks(bobbin_config *config, uint64_t *random) {
    threads_started = threads_stopped = 0;
    config->context = &lifetime;
    config->on_thread_start = on_thread_start;
    config->on_thread_stop = on_thread_stop;
    config->on_unrun = on_unrun;
    config->on_terminated = on_terminated;
    if (random_chance(random, 30)) config->before_task = before_task;
    if (random_chance(random, 30)) config->after_task = after_task;
    if (random_chance(random, 25)) config->thread_factory = start_worker_or_decline;
    if (random_chance(random, 25) && lifetime.is_bounded) config->on_reject = on_reject;
    if (random_chance(random, 20)) {
        config->host_lock_task = run_task_with_host_lock;
        config->host_lock_acquire = acquire_host_lock;
        config->host_lock_release = release_host_lock;
    }
}

void verify_hooks(const bobbin_stats *final_stats) {
    CHECK_EQ(lifetime.terminated.count, 1);
    CHECK_EQ(final_stats->threads, 0);
    CHECK_EQ(final_stats->threads_started, threads_started);
    CHECK_EQ(threads_stopped, threads_started);
}
