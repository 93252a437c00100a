/* Callbacks that cancel more tasks, whose callbacks do the same. Each test starts the cascade on a
 * small stack, so recursion per task crashes it. */
#include "fixtures.h"

enum { TASK_COUNT = 100000 / SCALE_DIVISOR, SMALL_STACK_SIZE = 256 << 10 };

static struct task {
    bobbin_future *future;
    bobbin_group *group;
    atomic_int done_count;
} tasks[TASK_COUNT];

static bobbin_group *shared_group;
/* What each `done` callback calls, with its struct task. */
static bobbin_task_fn done_action;

static void fail_if_run(void *unused) { FAIL("a cancelled task ran"); }

static void count_and_run_action(void *task, bobbin_status final_status) {
    CHECK_STATUS(final_status, BOBBIN_ERR_CANCELLED);
    ((struct task *)task)->done_count++;
    done_action(task);
}

static void submit_tasks(bobbin_task_fn action, int64_t delay_ns) {
    done_action = action;
    bobbin_task_options options = make_default_options();
    options.done = count_and_run_action;
    options.delay_ns = delay_ns;
    for (struct task *task = tasks; task < tasks + TASK_COUNT; task++) {
        options.group = task->group ? task->group : shared_group;
        CHECK_OK(bobbin_submit(pool, fail_if_run, task, &options, &task->future));
    }
}

static void verify_and_free_tasks(void) {
    for (struct task *task = tasks; task < tasks + TASK_COUNT; task++) {
        CHECK_STATUS(bobbin_future_wait(task->future, 0), BOBBIN_ERR_CANCELLED);
        CHECK_EQ(task->done_count, 1);
        bobbin_future_free(task->future);
        bobbin_group_free(task->group);
    }
    CHECK_STAT(cancelled, TASK_COUNT);
    bobbin_group_free(shared_group);
    open_latch_and_free_pool();
}

/* Checks that every task has finished by the time that trigger(&tasks[0]) returns. */
static void check_cascade(bobbin_task_fn trigger, bobbin_task_fn action, int64_t delay_ns) {
    start_busy_pool();
    submit_tasks(action, delay_ns);
    run_with_stack_size(SMALL_STACK_SIZE, trigger, tasks);
    verify_and_free_tasks();
}

static void cancel_future(void *task) {
    CHECK_OK(bobbin_future_cancel(((struct task *)task)->future, 0));
}

static void cancel_next_future(void *task) {
    struct task *next = (struct task *)task + 1;
    if (next < tasks + TASK_COUNT) cancel_future(next);
}

TEST(chain_of_future_cancels_finishes_every_queued_task) {
    check_cascade(cancel_future, cancel_next_future, 0);
}

TEST(chain_of_future_cancels_finishes_every_delayed_task) {
    check_cascade(cancel_future, cancel_next_future, ONE_HOUR_NS);
}

static void cancel_shared_group(void *unused) { CHECK_OK(bobbin_group_cancel(shared_group, 0)); }

static void check_group_cascade(bobbin_task_fn trigger, int64_t delay_ns) {
    CHECK_OK(bobbin_group_new(&shared_group));
    check_cascade(trigger, cancel_shared_group, delay_ns);
}

TEST(group_cancel_from_every_done_finishes_every_queued_member) {
    check_group_cascade(cancel_shared_group, 0);
}

TEST(group_cancel_from_every_done_finishes_every_delayed_member) {
    check_group_cascade(cancel_shared_group, ONE_HOUR_NS);
}

TEST(group_cancel_inside_future_cancel_finishes_every_member) {
    check_group_cascade(cancel_future, 0);
}

static void cancel_next_group(void *task) {
    struct task *next = (struct task *)task + 1;
    if (next < tasks + TASK_COUNT) CHECK_OK(bobbin_group_cancel(next->group, 0));
}

TEST(chain_of_group_cancels_finishes_every_group) {
    for (int i = 0; i < TASK_COUNT; i++) CHECK_OK(bobbin_group_new(&tasks[i].group));
    check_cascade(cancel_future, cancel_next_group, 0);
}

TEST(shutdown_now_from_every_done_finishes_every_queued_task) {
    check_cascade(shut_down_pool_now, shut_down_pool_now, 0);
}

TEST(shutdown_now_from_every_done_finishes_every_delayed_task) {
    check_cascade(shut_down_pool_now, shut_down_pool_now, ONE_HOUR_NS);
}

TEST(shutdown_now_inside_group_cancel_finishes_every_task) {
    CHECK_OK(bobbin_group_new(&shared_group));
    check_cascade(cancel_shared_group, shut_down_pool_now, 0);
}

TEST(group_cancel_inside_shutdown_now_finishes_every_task) {
    check_group_cascade(shut_down_pool_now, 0);
}

TEST(shutdown_from_every_done_finishes_every_delayed_task) {
    check_cascade(shut_down_pool, shut_down_pool, ONE_HOUR_NS);
}

static void shut_down_now_on_unrun(void *context, bobbin_task_fn fn, void *arg,
                                   bobbin_status final_status) {
    shut_down_pool_now(NULL);
}

TEST(shutdown_now_from_on_unrun_on_worker_finishes_every_task) {
    bobbin_config config = make_sized_config(1, 1, BOBBIN_UNBOUNDED);
    config.stack_size = SMALL_STACK_SIZE;
    config.on_unrun = shut_down_now_on_unrun;
    pool = create_pool(config);
    struct spy *trigger = start_blocked_spy(create_spy(), shut_down_pool_now);
    submit_tasks(do_nothing, 0);
    latch_open(&latch);
    CHECK_FINISHES(trigger, BOBBIN_OK);
    verify_and_free_tasks();
}

static void cancel_then_release_worker(void *arg, bobbin_status final_status) {
    struct spy *target = arg;
    CHECK_OK(bobbin_future_cancel(target->future, 0));
    CHECK_STATUS(bobbin_future_cancel(target->future, 0), BOBBIN_ERR_STARTED);
    latch_open(&latch);
    CHECK_FINISHES(submit_default_spy(), BOBBIN_OK);
    CHECK_FINISHES(target, BOBBIN_ERR_CANCELLED);
}

TEST(nested_cancel_prevents_start_immediately_and_its_task_can_be_awaited) {
    start_busy_pool();
    bobbin_task_options options = make_default_options();
    options.done = cancel_then_release_worker;
    bobbin_future *future;
    CHECK_OK(bobbin_submit(pool, fail_if_run, submit_default_spy(), &options, &future));
    CHECK_OK(bobbin_future_cancel(future, 0));
    CHECK_STAT(cancelled, 2);
    bobbin_future_free(future);
    verify_and_free_pool(pool);
}
