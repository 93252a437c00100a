/* Hosts that restrict the CPU affinity, nice value or scheduling policy of their threads. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "pools.h"
#include "smoke_test.h"

enum { WORKER_COUNT = 256, PRODUCER_COUNT = 8, TASKS_PER_PRODUCER = 5000 };

static atomic_int run_count;

static void run_producer(void *pool) {
    for (int i = 1; i <= TASKS_PER_PRODUCER; i++)
        if (i % 100) CHECK_OK(bobbin_execute(pool, increment_atomic, &run_count));
        else CHECK_OK(submit_and_wait(pool, increment_atomic, &run_count));
}

static void oversubscribe_one_cpu(bobbin_config config) {
    pin_to_cpu(get_allowed_cpu(0));
    bobbin_pool *pool = create_pool(config);
    check_concurrency(pool, WORKER_COUNT);
    pthread_t producers[PRODUCER_COUNT];
    for (int i = 0; i < PRODUCER_COUNT; i++) producers[i] = start_thread(run_producer, pool);
    for (int i = 0; i < PRODUCER_COUNT; i++) join_thread(producers[i]);
    CHECK_EQ(get_stats(pool).largest, WORKER_COUNT);
    verify_and_free_pool(pool);
    CHECK_EQ(run_count, PRODUCER_COUNT * TASKS_PER_PRODUCER);
}

TEST(oversubscribed_pool_runs_every_task) {
    oversubscribe_one_cpu(make_sized_config(WORKER_COUNT, WORKER_COUNT, BOBBIN_UNBOUNDED));
}

TEST(oversubscribed_pool_with_small_queue_runs_every_task) {
    bobbin_config config = make_sized_config(WORKER_COUNT, WORKER_COUNT, 4);
    config.rejection = BOBBIN_REJECT_BLOCK;
    config.wake_order = BOBBIN_WAKE_FIFO;
    oversubscribe_one_cpu(config);
}

TEST(smoke_test_passes_on_one_cpu) {
    pin_to_cpu(get_allowed_cpu(0));
    bobbin_pool *pool = create_pool(make_default_config());
    CHECK_EQ(get_stats(pool).max_threads, 1);
    verify_and_free_pool(pool);
    run_smoke_test();
}

static void check_affinity_equals(void *expected) {
    cpu_set_t cpus = get_allowed_cpus();
    CHECK(CPU_EQUAL(&cpus, (cpu_set_t *)expected));
}

/* Runs fn(arg) on a worker that this submit starts. */
static void run_on_new_worker(bobbin_pool *pool, bobbin_task_fn fn, void *arg) {
    WAIT_FOR_STAT(pool, threads, 0);
    CHECK_OK(submit_and_wait(pool, fn, arg));
}

static bobbin_config make_zero_keep_alive_config(void) {
    bobbin_config config = make_sized_config(0, 1, BOBBIN_UNBOUNDED);
    config.keep_alive_ns = 0;
    return config;
}

static void check_worker_affinity(bobbin_pool *pool, cpu_set_t expected, int first_cpu,
                                  int second_cpu) {
    for (int iteration = 0; iteration < 4; iteration++) {
        pin_to_cpu(iteration % 2 ? first_cpu : second_cpu);
        cpu_set_t submitter_cpus = get_allowed_cpus();
        run_on_new_worker(pool, check_affinity_equals, &expected);
        check_affinity_equals(&submitter_cpus);
    }
    verify_and_free_pool(pool);
}

TEST(workers_inherit_creator_affinity_not_submitter_affinity) {
    check_worker_affinity(create_pool(make_zero_keep_alive_config()), get_allowed_cpus(),
                          get_allowed_cpu(0), get_allowed_cpu(1));
}

TEST(workers_use_configured_cpus_not_submitter_affinity) {
    int32_t first_cpu = get_allowed_cpu(0), second_cpu = get_allowed_cpu(1);
    bobbin_config config = make_zero_keep_alive_config();
    config.cpus = &second_cpu;
    config.cpu_count = 1;
    bobbin_pool *pool = create_pool(config);
    pin_to_cpu(second_cpu);
    check_worker_affinity(pool, get_allowed_cpus(), first_cpu, second_cpu);
}

/* On Linux the nice value is per thread. */
static void read_nice(void *nice) { *(int *)nice = getpriority(PRIO_PROCESS, 0); }

static bool set_nice(int nice) { return setpriority(PRIO_PROCESS, 0, nice) == 0; }

static int get_new_worker_nice(bobbin_pool *pool) {
    int nice;
    run_on_new_worker(pool, read_nice, &nice);
    return nice;
}

static void reset_nice_or_skip(void) {
    if (!set_nice(0)) test_skip("the initial nice value is above 0");
}

TEST(privileged_workers_inherit_creator_nice) {
    reset_nice_or_skip();
    bobbin_pool *pool = create_pool(make_zero_keep_alive_config());
    if (!set_nice(-1)) test_skip("lowering nice is not permitted");
    for (int nice = -1; nice < 19; nice += 5) {
        CHECK(set_nice(nice));
        CHECK_EQ(get_new_worker_nice(pool), 0);
        CHECK_EQ(getpriority(PRIO_PROCESS, 0), nice);
    }
    verify_and_free_pool(pool);
}

TEST(unprivileged_worker_keeps_higher_submitter_nice) {
    reset_nice_or_skip();
    set_limit(RLIMIT_NICE, 0);
    drop_privileges();
    bobbin_config config = make_zero_keep_alive_config();
    bobbin_pool *inheriting = create_pool(config);
    config.nice = 3;
    bobbin_pool *configured = create_pool(config);
    CHECK_EQ(get_new_worker_nice(configured), 3);

    CHECK(set_nice(10));
    start_output_capture();
    int inherited_nice = get_new_worker_nice(inheriting);
    int configured_nice = get_new_worker_nice(configured);
    CHECK_EQ(stop_output_capture(), 0);
    CHECK_EQ(inherited_nice, 10);
    CHECK_EQ(configured_nice, 10);
    verify_and_free_pool(inheriting);
    verify_and_free_pool(configured);
}

static void read_policy(void *policy) { *(int *)policy = sched_getscheduler(0); }

TEST(workers_do_not_inherit_submitter_scheduling_policy) {
    if (sched_getscheduler(0) != SCHED_OTHER) test_skip("the initial policy is not SCHED_OTHER");
    bobbin_pool *pool = create_pool(make_zero_keep_alive_config());
    CHECK_EQ(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}), 0);
    int policy;
    run_on_new_worker(pool, read_policy, &policy);
    CHECK_EQ(policy, SCHED_OTHER);
    verify_and_free_pool(pool);
}

TEST(real_time_policy_with_reset_on_fork_is_not_inherited) {
    if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){1}) != 0)
        test_skip("SCHED_FIFO is not permitted");
    int policy;
    run_on_new_pool(make_default_config(), read_policy, &policy);
    CHECK_EQ(policy, SCHED_OTHER);
}

TEST(batch_and_idle_policies_with_reset_on_fork_are_inherited) {
    if (sched_getscheduler(0) != SCHED_OTHER) test_skip("the initial policy is not SCHED_OTHER");
    const int policies[] = {SCHED_BATCH, SCHED_IDLE};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        int policy_with_flag = policies[i] | SCHED_RESET_ON_FORK, policy;
        CHECK_EQ(sched_setscheduler(0, policy_with_flag, &(struct sched_param){0}), 0);
        run_on_new_pool(make_default_config(), read_policy, &policy);
        CHECK_EQ(policy, policies[i]);
    }
}

/* Applies seccomp `action` to system call `number` if its second argument is at most `max_arg`. */
static void filter_system_call(unsigned number, uint32_t max_arg, uint32_t action) {
    struct sock_filter instructions[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, max_arg, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT_OF(instructions), instructions};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        test_skip("seccomp filters are not permitted");
}

static void forbid_system_call(unsigned number) {
    filter_system_call(number, UINT32_MAX, SECCOMP_RET_KILL_PROCESS);
}

/* Simulates systemd's SystemCallFilter=~@resources. */
TEST(default_config_makes_no_scheduling_system_call) {
    forbid_system_call(SYS_sched_setaffinity);
    forbid_system_call(SYS_sched_setscheduler);
    forbid_system_call(SYS_setpriority);
    run_smoke_test();
}

static bobbin_config make_config_with_cpus(const int32_t *cpus, size_t cpu_count) {
    bobbin_config config = make_default_config();
    config.cpus = cpus;
    config.cpu_count = cpu_count;
    return config;
}

static void check_automatic_size(bobbin_config config, int32_t expected_threads) {
    bobbin_pool *pool = create_pool(config);
    CHECK_EQ(get_stats(pool).max_threads, expected_threads);
    check_concurrency(pool, expected_threads);
    verify_and_free_pool(pool);
}

TEST(automatic_size_counts_cpus_list_not_creator_affinity) {
    int32_t cpus[] = {get_allowed_cpu(0), get_allowed_cpu(1)};
    check_automatic_size(make_config_with_cpus(cpus, 1), 1);
    pin_to_cpu(cpus[0]);
    check_automatic_size(make_config_with_cpus(cpus, 2), 2);
}

TEST(automatic_size_counts_a_repeated_cpu_once) {
    int32_t cpus[] = {get_allowed_cpu(0), get_allowed_cpu(0)};
    check_automatic_size(make_config_with_cpus(cpus, 2), 1);
}

/* A kernel with 4,096 possible CPUs returns EINVAL for an affinity buffer under 512 bytes. */
enum { LARGE_MASK_SIZE = 4096 / 8 };

static void check_affinity_is_only(void *cpu) {
    cpu_set_t cpus[LARGE_MASK_SIZE / sizeof(cpu_set_t)];
    CHECK_EQ(sched_getaffinity(0, sizeof cpus, cpus), 0);
    CHECK_EQ(CPU_COUNT_S(sizeof cpus, cpus), 1);
    CHECK(CPU_ISSET_S(*(int *)cpu, sizeof cpus, cpus));
}

TEST(affinity_is_honoured_with_more_than_1024_possible_cpus) {
    int creator_cpu = get_allowed_cpu(0), submitter_cpu = get_allowed_cpu(1);
    pin_to_cpu(creator_cpu);
    filter_system_call(SYS_sched_getaffinity, LARGE_MASK_SIZE - 1, SECCOMP_RET_ERRNO | EINVAL);
    bobbin_pool *pool = create_pool(make_default_config());
    CHECK_EQ(get_stats(pool).max_threads, 1);
    pin_to_cpu(submitter_cpu);
    CHECK_OK(submit_and_wait(pool, check_affinity_is_only, &creator_cpu));
    verify_and_free_pool(pool);
}

/* The kernel returns EINVAL if every CPU in the mask is offline or outside the cpuset. */
TEST(cpus_list_that_kernel_rejects_is_an_error) {
    int32_t cpu = get_allowed_cpu(1);
    pin_to_cpu(get_allowed_cpu(0));
    filter_system_call(SYS_sched_setaffinity, UINT32_MAX, SECCOMP_RET_ERRNO | EINVAL);
    bobbin_config config = make_config_with_cpus(&cpu, 1);
    bobbin_pool *pool;
    bobbin_status status = bobbin_pool_new(&config, &pool);
    if (status == BOBBIN_OK) status = bobbin_execute(pool, increment_atomic, &run_count);
    CHECK_NE(status, BOBBIN_OK);
    CHECK_CONTAINS(bobbin_last_error(), "cpus");
    bobbin_pool_free(pool);
    CHECK_EQ(run_count, 0);
}
