/* Tasks and callbacks that call their own pool. */
#include "fixtures.h"

static atomic_int call_count;

/* Each of these calls would deadlock if the caller held one of the pool's locks. */
static void call_pool_functions(void) {
    char text[64];
    size_t count;
    bobbin_worker_info worker;
    bobbin_config config = get_config(pool);
    get_stats(pool);
    bobbin_pool_reconfigure(pool, &config);
    bobbin_pool_workers(pool, &worker, sizeof worker, 1, &count);
    bobbin_pool_metrics(pool, text, sizeof text, &count);
    bobbin_pool_resume(pool);
    CHECK(bobbin_task_context() == &call_count);
    CHECK_STATUS(bobbin_pool_await_termination(pool, BOBBIN_FOREVER), BOBBIN_ERR_DEADLOCK);
    call_count++;
}

static void *reenter_on_thread_start(void *context, int32_t index) {
    call_pool_functions();
    return NULL;
}

static int32_t reenter_on_reject(void *context, bobbin_task_fn fn, void *arg) {
    call_pool_functions();
    return BOBBIN_REJECT_DISCARD_OLDEST;
}

static void reenter_on_thread_stop(void *context, int32_t index, void *local) {
    call_pool_functions();
}
static void reenter_before_task(void *context, bobbin_task_fn fn, void *arg) {
    call_pool_functions();
}
static void reenter_on_status(void *context, bobbin_task_fn fn, void *arg,
                              bobbin_status final_status) {
    call_pool_functions();
}
static void reenter_in_done(void *arg, bobbin_status final_status) { call_pool_functions(); }
static void reenter_on_terminated(void *context) { call_pool_functions(); }

TEST(callbacks_run_without_locks_and_cannot_await_termination) {
    bobbin_config config = make_sized_config(1, 1, 1);
    config.context = &call_count;
    config.on_thread_start = reenter_on_thread_start;
    config.on_thread_stop = reenter_on_thread_stop;
    config.before_task = reenter_before_task;
    config.after_task = reenter_on_status;
    config.on_unrun = reenter_on_status;
    config.on_reject = reenter_on_reject;
    config.on_terminated = reenter_on_terminated;
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
    CHECK_EQ(call_count, 2);

    bobbin_task_options options = make_default_options();
    options.done = reenter_in_done;
    for (int i = 0; i < 2; i++) CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    CHECK_EQ(call_count, 5);
    shut_down_pool_now(NULL);
    CHECK_EQ(call_count, 7);
    open_latch_and_free_pool();
    CHECK_EQ(call_count, 10);
}

static void wait_for_own_pool(void *unused) {
    CHECK_STATUS(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER), BOBBIN_ERR_DEADLOCK);
    CHECK_STATUS(bobbin_pool_await_termination(pool, BOBBIN_FOREVER), BOBBIN_ERR_DEADLOCK);
    CHECK_STATUS(bobbin_pool_wait_idle(pool, BOBBIN_MS(1)), BOBBIN_ERR_TIMEOUT);
    CHECK_STATUS(bobbin_pool_await_termination(pool, 0), BOBBIN_ERR_TIMEOUT);
}

TEST(task_waiting_for_own_pool_gets_deadlock_error) {
    pool = create_fixed_pool(2);
    run_in_pool(wait_for_own_pool, NULL);
    verify_and_free_pool(pool);
}

static void start_full_caller_runs_pool(void) {
    bobbin_config config = make_sized_config(1, 1, 0);
    config.rejection = BOBBIN_REJECT_CALLER_RUNS;
    start_full_pool(config);
}

TEST(caller_run_task_waiting_for_own_pool_gets_deadlock_error) {
    start_full_caller_runs_pool();
    run_in_pool(wait_for_own_pool, NULL);
    open_latch_and_free_pool();
}

static void wait_from_done(void *arg, bobbin_status final_status) { wait_for_own_pool(NULL); }

TEST(done_of_cancelled_task_waiting_for_own_pool_gets_deadlock_error) {
    start_busy_pool();
    bobbin_task_options options = make_default_options();
    options.done = wait_from_done;
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    shut_down_pool_now(NULL);
    open_latch_and_free_pool();
}

static void wait_from_inside_other_pool(void *other) {
    CHECK_OK(bobbin_execute(other, wait_for_own_pool, NULL));
}

TEST(nested_task_of_other_pool_waiting_for_outer_pool_gets_deadlock_error) {
    start_full_caller_runs_pool();
    bobbin_pool *other = pool;
    pool = create_fixed_pool(1);
    run_in_pool(wait_from_inside_other_pool, other);
    verify_and_free_pool(pool);
    latch_open(&latch);
    verify_and_free_pool(other);
}

static void use_and_free_other_pool(void *unused) {
    bobbin_pool *other = create_fixed_pool(1);
    CHECK_OK(bobbin_execute(other, increment_atomic, &call_count));
    CHECK_OK(bobbin_pool_wait_idle(other, BOBBIN_FOREVER));
    CHECK_EQ(call_count, 1);
    verify_and_free_pool(other);
}

TEST(task_can_wait_for_other_pool) {
    pool = create_fixed_pool(1);
    run_in_pool(use_and_free_other_pool, NULL);
    verify_and_free_pool(pool);
}

static void wait_for_own_future_and_group(void *arg) {
    struct spy *self = arg;
    CHECK_STATUS(bobbin_future_wait(self->future, BOBBIN_FOREVER), BOBBIN_ERR_DEADLOCK);
    CHECK_STATUS(bobbin_future_wait(self->future, 0), BOBBIN_ERR_TIMEOUT);
    CHECK_STATUS(bobbin_group_wait(self->options.group, BOBBIN_FOREVER), BOBBIN_ERR_DEADLOCK);
    CHECK_STATUS(bobbin_group_wait(self->options.group, BOBBIN_MS(1)), BOBBIN_ERR_TIMEOUT);
}

static void wait_for_own_from_child(void *self) {
    run_in_pool(wait_for_own_future_and_group, self);
}

static void wait_for_own_from_done(void *self, bobbin_status final_status) {
    wait_for_own_future_and_group(self);
}

static void check_self_wait(bobbin_task_fn fn, void (*done)(void *, bobbin_status)) {
    pool = create_fixed_pool(1);
    struct spy self = {.options = make_default_options()};
    self.options.done = done;
    CHECK_OK(bobbin_group_new(&self.options.group));
    CHECK_OK(bobbin_submit(pool, fn, &self, &self.options, &self.future));
    CHECK_OK(bobbin_group_wait(self.options.group, BOBBIN_FOREVER));
    verify_and_free_pool(pool);
    bobbin_future_free(self.future);
    bobbin_group_free(self.options.group);
}

TEST(task_waiting_for_itself_gets_deadlock_error) {
    check_self_wait(wait_for_own_future_and_group, NULL);
}
TEST(inline_child_waiting_for_parent_gets_deadlock_error) {
    check_self_wait(wait_for_own_from_child, NULL);
}
TEST(done_waiting_for_own_task_gets_deadlock_error) {
    check_self_wait(do_nothing, wait_for_own_from_done);
}

static void resize_and_shut_down(void *unused) {
    RECONFIGURE(core_threads, 0);
    RECONFIGURE(keep_alive_ns, 0);
    shut_down_pool(NULL);
    expect_no_interrupt(NULL);
    shut_down_pool_now(NULL);
    expect_interrupt(NULL);
}

TEST(only_shutdown_now_interrupts_calling_task) {
    pool = create_fixed_pool(1);
    CHECK_FINISHES(submit_spy_with_action(resize_and_shut_down), BOBBIN_ERR_INTERRUPTED);
    verify_and_free_pool(pool);
}

static void free_own_pool(void *unused) {
    submit_default_spy();
    bobbin_pool_free(pool);
    CHECK_EQ(bobbin_worker_index(), 0);
}

TEST(free_from_task_detaches_pool) {
    bobbin_config config = make_sized_config(1, 1, 4);
    config.context = &call_count;
    config.on_terminated = increment_atomic;
    pool = create_pool(config);
    CHECK_FINISHES(submit_spy_with_action(free_own_pool), BOBBIN_OK);
    WAIT_UNTIL(get_other_threads().count == 0);
    CHECK_EQ(call_count, 1);
}

static void free_pool_in_done(void *arg, bobbin_status final_status) {
    bobbin_pool_free(pool);
    call_count++;
}

TEST(free_from_callback_inside_submit_detaches_pool) {
    start_full_pool(make_sized_config(1, 1, 0));
    bobbin_task_options options = make_default_options();
    options.done = free_pool_in_done;
    options.rejection = BOBBIN_REJECT_DISCARD;
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    CHECK_EQ(call_count, 1);
    latch_open(&latch);
    WAIT_UNTIL(get_other_threads().count == 0);
}

static void resubmit_in_done(void *arg, bobbin_status final_status) {
    bobbin_task_options options = make_default_options();
    options.done = resubmit_in_done;
    if (++call_count < 100) CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
}

TEST(pool_is_not_idle_while_done_resubmits) {
    pool = create_fixed_pool(2);
    resubmit_in_done(NULL, BOBBIN_OK);
    wait_for_idle();
    CHECK_EQ(call_count, 100);
    verify_and_free_pool(pool);
}

static void await_own_termination(void *unused) {
    CHECK_STATUS(call_await_termination(pool), BOBBIN_ERR_DEADLOCK);
    call_count++;
}

static void await_termination_on_thread_exit(void *unused) {
    call_on_thread_exit(await_own_termination, pool);
}

TEST(thread_local_destructor_awaiting_termination_gets_deadlock_error) {
    pool = create_fixed_pool(1);
    run_in_pool(await_termination_on_thread_exit, NULL);
    verify_and_free_pool(pool);
    CHECK_EQ(call_count, 1);
}

static struct spy *later_task, *later_member;

static void wait_for_later_tasks(void *arg, bobbin_status final_status) {
    CHECK_FINISHES(later_task, BOBBIN_ERR_CANCELLED);
    CHECK_STATUS(call_group_wait(later_member->options.group), BOBBIN_ERR_CANCELLED);
}

TEST(done_during_shutdown_now_can_wait_for_later_tasks) {
    start_busy_pool();
    bobbin_task_options options = make_default_options();
    options.done = wait_for_later_tasks;
    CHECK_OK(bobbin_submit(pool, do_nothing, NULL, &options, NULL));
    later_task = submit_default_spy();
    later_member = create_spy();
    CHECK_OK(bobbin_group_new(&later_member->options.group));
    submit_spy(later_member);
    shut_down_pool_now(NULL);
    CHECK_STAT(cancelled, 3);
    open_latch_and_free_pool();
    bobbin_group_free(later_member->options.group);
}

static void submit_to_full_pool(void *inner, bobbin_status final_status) {
    CHECK_STATUS(final_status, BOBBIN_ERR_EXPIRED);
    CHECK_PENDING(submit_spy(inner));
}

TEST(blocking_submit_from_expiry_callback_queues_past_capacity) {
    bobbin_config config = make_sized_config(1, 1, 1);
    config.rejection = BOBBIN_REJECT_BLOCK;
    pool = create_pool(config);
    block_workers(pool, &latch, 1);
    /* The expired task uses the only queue slot until its `done` returns. */
    struct spy *inner = create_spy();
    submit_expiring_task(submit_to_full_pool, inner);
    WAIT_FOR_STAT(pool, expired, 1);
    CHECK_STAT(queued, 1);
    open_latch_and_free_pool();
    CHECK_FINISHED(inner, BOBBIN_OK);
    CHECK_EQ(inner->worker, 0);
}

static struct counter waiter_counter;

static void wait_for_delayed_future(void *delayed, bobbin_status final_status) {
    submit_spy(delayed);
    CHECK_STATUS(bobbin_future_wait(((struct spy *)delayed)->future, 1), BOBBIN_ERR_TIMEOUT);
    counter_add(&waiter_counter, 1);
    CHECK_OK(call_spy_wait(delayed));
}

static void wait_for_delayed_group(void *delayed, bobbin_status final_status) {
    bobbin_group *group = submit_spy(delayed)->options.group;
    CHECK_STATUS(bobbin_group_wait(group, 1), BOBBIN_ERR_TIMEOUT);
    counter_add(&waiter_counter, 1);
    CHECK_OK(call_group_wait(group));
}

static void check_wait_in_expiry_callback(void (*done)(void *, bobbin_status)) {
    start_busy_pool();
    struct spy *delayed = create_spy();
    delayed->options.delay_ns = BOBBIN_MS(10);
    CHECK_OK(bobbin_group_new(&delayed->options.group));
    submit_expiring_task(done, delayed);
    counter_wait(&waiter_counter, 1);
    latch_open(&latch);
    WAIT_FOR_STAT(pool, expired, 1);
    CHECK_FINISHED(delayed, BOBBIN_OK);
    verify_and_free_pool(pool);
    bobbin_group_free(delayed->options.group);
}

TEST(expiry_callback_can_wait_for_delayed_task) {
    check_wait_in_expiry_callback(wait_for_delayed_future);
}

TEST(expiry_callback_can_wait_for_delayed_member) {
    check_wait_in_expiry_callback(wait_for_delayed_group);
}
