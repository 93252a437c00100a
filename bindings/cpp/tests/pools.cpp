// Pool configuration, hooks, destruction and monitoring.
#include <cmath>
#include <cstring>

#include "harness.hpp"

static_assert(!std::is_copy_constructible_v<bobbin::thread_pool>);
static_assert(std::is_nothrow_move_constructible_v<bobbin::thread_pool>);
static_assert(!std::is_copy_constructible_v<bobbin::future<int>>);
static_assert(std::is_nothrow_move_constructible_v<bobbin::future<int>>);

static_assert(bobbin::duration(1.5ms).raw() == 1'500'000);
static_assert(bobbin::duration(-2s).raw() == -2'000'000'000);
static_assert(bobbin::duration(std::chrono::duration<int, std::pico>(1)).raw() == 1);
static_assert(bobbin::duration(std::chrono::hours::max()).raw() == BOBBIN_FOREVER);
static_assert(bobbin::duration(std::chrono::hours::min()).raw() < 0);
static_assert(bobbin::forever.raw() == BOBBIN_FOREVER);

TEST(default_config_and_options_match_c_defaults) {
    bobbin_config raw_config;
    bobbin_config_init(&raw_config, sizeof raw_config);
    const bobbin::config defaults;
    bobbin_config converted;
    std::memcpy(&converted, &raw_config, sizeof raw_config);
    bobbin::detail::copy_to_raw(converted, defaults);
    CHECK(defaults.name == raw_config.name);
    converted.name = raw_config.name;
    CHECK(std::memcmp(&converted, &raw_config, sizeof raw_config) == 0);

    bobbin_task_options raw_options;
    bobbin_task_options_init(&raw_options, sizeof raw_options);
    const auto options = bobbin::detail::submission({}, {}).raw;
    CHECK(std::memcmp(&options, &raw_options, sizeof options) == 0);
}

TEST(config_fields_round_trip_through_c_config) {
    bobbin::config expected;
    expected.core_threads = 2;
    expected.max_threads = 3;
    expected.keep_alive = 1.5s;
    expected.allow_core_timeout = true;
    expected.queue_capacity = 7;
    expected.growth = bobbin::growth::threads_first;
    expected.rejection = bobbin::rejection::block;
    expected.wake_order = bobbin::wake_order::fifo;
    expected.spin = 5us;
    expected.measure_latency = true;
    expected.name = "custom";
    expected.stack_size = 1 << 20;
    expected.cpus = {get_current_cpu()};
    expected.nice = 19;
    expected.inherit_signals = HAS_SIGNAL_MASKS;
    bobbin::thread_pool pool(expected);
    pool.reconfigure(pool.config());

    bobbin_config raw_config;
    CHECK(bobbin_pool_get_config(pool.raw(), &raw_config, sizeof raw_config) == BOBBIN_OK);
    CHECK(raw_config.core_threads == 2 && raw_config.max_threads == 3 &&
          raw_config.queue_capacity == 7);
    CHECK(raw_config.keep_alive_ns == BOBBIN_MS(1500) && raw_config.allow_core_timeout &&
          raw_config.spin_ns == 5000);
    CHECK(raw_config.growth == BOBBIN_GROW_THREADS_FIRST &&
          raw_config.rejection == BOBBIN_REJECT_BLOCK);
    CHECK(raw_config.wake_order == BOBBIN_WAKE_FIFO && raw_config.measure_latency &&
          raw_config.inherit_signals == HAS_SIGNAL_MASKS);
    CHECK(raw_config.name == expected.name && raw_config.stack_size == 1 << 20 &&
          raw_config.nice == 19);
    CHECK(raw_config.cpu_count == 1 && raw_config.cpus[0] == expected.cpus[0]);
}

TEST(invalid_config_throws_library_message) {
    bobbin::config config;
    config.core_threads = 3;
    config.max_threads = 2;
    CHECK_ERROR(bobbin::thread_pool{config}, status::invalid,
                "core_threads (3) exceeds max_threads (2)");
    const auto [rejected_status, empty] = bobbin::thread_pool::try_create(config);
    CHECK(rejected_status == status::invalid && !empty.raw());
    CHECK(std::strstr(bobbin::last_error(), "core_threads"));
    CHECK(bobbin::format_last_error() == "core_threads (3) exceeds max_threads (2)");

    CHECK_ERROR(bobbin::thread_pool{0}, status::invalid, "_threads");
    CHECK_ERROR(bobbin::thread_pool{-1}, status::invalid, "_threads");
    CHECK_ERROR(bobbin::thread_pool{(1ULL << 32) + 4}, status::invalid,
                "thread_count (4294967300) is out of range for max_threads");
    config = {};
    config.keep_alive = std::chrono::duration<double>(std::nan(""));
    CHECK_ERROR(bobbin::thread_pool{config}, status::invalid, "keep_alive");
}

TEST(reconfigure_applies_reconfigurable_fields_and_preserves_hooks) {
    std::atomic<int> task_count{0};
    bobbin::hooks hooks;
    hooks.before_task = [&] { ++task_count; };
    bobbin::thread_pool pool(1, hooks);
    auto config = pool.config();
    config.core_threads = config.max_threads = 3;
    pool.reconfigure(config);
    pool.prestart();
    CHECK(pool.stats().threads == 3);
    pool.submit(do_nothing).get();
    CHECK(task_count == 1);
    config.name = "other";
    CHECK_ERROR(pool.reconfigure(config), status::invalid);
}

TEST(pause_resume_and_shutdown_update_pool_state) {
    bobbin::thread_pool pool;
    pool.pause();
    auto queued = pool.submit(do_nothing);
    CHECK(!pool.wait_idle_for(1ms));
    pool.resume();
    CHECK(pool.wait_idle_for(std::chrono::hours::max()) && queued.ready());
    CHECK_ERROR(pool.submit([&] { pool.wait_idle(); }).get(), status::deadlock);
    CHECK(pool.state() == bobbin::pool_state::running && !pool.await_termination(0s));
    pool.shutdown();
    CHECK_ERROR(pool.execute(do_nothing), status::shutdown, "BOBBIN_ERR_SHUTDOWN");
    CHECK(pool.await_termination() && pool.state() == bobbin::pool_state::terminated);
}

TEST(moved_from_pool_throws_invalid) {
    bobbin::thread_pool first(1);
    bobbin::thread_pool second = std::move(first);
    CHECK(!first.raw());
    CHECK_ERROR(first.execute(do_nothing), status::invalid);
    CHECK_ERROR(first.workers(), status::invalid);
    CHECK_ERROR(first.metrics(), status::invalid);
    CHECK(second.submit(do_nothing).wait() == status::ok);
}

TEST(submit_from_task_succeeds_during_pool_destruction_or_assignment) {
    int run_count = 0;
    const auto submit_parent_task = [&run_count](bobbin::thread_pool& pool) {
        pool.pause();  // Freeing the pool resumes it.
        pool.execute([&] { pool.execute([&run_count] { ++run_count; }); });
    };
    {
        bobbin::thread_pool pool(1);
        submit_parent_task(pool);
        pool = bobbin::thread_pool(1);
        CHECK(run_count == 1);
        submit_parent_task(pool);
    }
    CHECK(run_count == 2);
}

TEST(hooks_run_in_lifecycle_order) {
    std::string log;
    bobbin::hooks hooks;
    hooks.on_thread_start = [&](int index) { log += "start" + std::to_string(index); };
    hooks.before_task = [&] { log += " before"; };
    hooks.after_task = [&](status final_status) {
        log += final_status == status::ok ? " ok" : " failed";
    };
    hooks.on_thread_stop = [&](int index) { log += " stop" + std::to_string(index); };
    hooks.on_terminated = [&] { log += " end"; };
    {
        bobbin::thread_pool pool(1, hooks);
        pool.execute([&] { log += " task"; });
        pool.execute([] { throw test_exception{}; });
    }
    CHECK(log == "start0 before task ok before failed stop0 end");
}

TEST(on_reject_result_selects_rejection_policy) {
    int call_count = 0;
    status unrun_status = status::ok;
    bobbin::hooks hooks;
    hooks.on_reject = [&] {
        return ++call_count == 1 ? bobbin::rejection::discard : throw test_exception{};
    };
    hooks.on_unrun = [&](status final_status) { unrun_status = final_status; };
    bobbin::thread_pool pool(make_single_thread_config(0), hooks);
    const worker_blocker blocker(pool);
    CHECK(pool.try_execute(do_nothing) == status::ok && unrun_status == status::discarded);
    CHECK(pool.try_execute(do_nothing) == status::full);
}

TEST(hook_exceptions_reach_on_exception) {
    std::vector<int> observed;
    bobbin::hooks hooks;
    hooks.on_exception = [&](std::exception_ptr exception) {
        observed.push_back(get_exception_id(exception));
        throw test_exception{0};
    };
    hooks.on_thread_start = [](int) { throw test_exception{1}; };
    hooks.make_local = [](int) -> int { throw test_exception{2}; };
    hooks.before_task = [] { throw test_exception{3}; };
    hooks.after_task = [](status) { throw test_exception{4}; };
    hooks.on_thread_stop = [](int) { throw test_exception{5}; };
    hooks.on_terminated = [] { throw test_exception{6}; };
    CHECK(bobbin::thread_pool(1, hooks).submit(do_nothing).wait() == status::ok);
    CHECK(observed == std::vector<int>{1, 2, 3, 4, 5, 6});
}

TEST(worker_local_value_persists_across_tasks) {
    using local = std::shared_ptr<tracked>;
    bobbin::hooks hooks;
    hooks.make_local = [](int index) { return std::make_shared<tracked>(index + 10); };
    bobbin::thread_pool pool(1, hooks);
    const auto get_local = [] {
        CHECK(!bobbin::this_task::local<int>() && bobbin::this_task::worker_index() == 0);
        return bobbin::this_task::local<local>()->get();
    };
    const tracked* const first = pool.submit(get_local).get();
    CHECK(first->id() == 10 && pool.submit(get_local).get() == first);
    CHECK(!bobbin::this_task::local<local>() && bobbin::this_task::worker_index() == -1);
}

TEST(thread_factory_starts_worker_or_reports_thread_error) {
    std::thread worker;
    int call_count = 0;
    bobbin::hooks hooks;
    hooks.thread_factory = [&](std::function<void()> run) {
        if (call_count == 0) return false;
        if (call_count == 1) throw test_exception{};
        worker = std::thread(run);
        return true;
    };
    {
        bobbin::thread_pool pool(1, hooks);
        for (; call_count < 2; ++call_count) CHECK(pool.try_prestart() == status::thread);
        const auto task_thread_id = pool.submit([] { return std::this_thread::get_id(); }).get();
        CHECK(task_thread_id == worker.get_id());
    }
    worker.join();
}

static std::atomic<int> terminating_thread_id{0};

/// Returns hooks that own a tracked object, which is destroyed with them.
static bobbin::hooks make_tracked_hooks(std::atomic<int>& exception_count) {
    bobbin::hooks hooks;
    hooks.on_exception = [&exception_count, capture = std::make_shared<tracked>(1)](
                             std::exception_ptr) { exception_count += capture->id(); };
    hooks.on_terminated = [] { terminating_thread_id = get_thread_id(); };
    return hooks;
}

// Waits for the pool's last thread to exit, which must precede the leak check at process exit.
static void wait_for_detached_pool() {
    wait_until([] { return tracked::live_count == 0 && !is_thread_alive(terminating_thread_id); });
}

TEST(detached_pool_keeps_hooks_until_termination) {
    std::atomic<int> exception_count{0};
    latch detached;
    {
        bobbin::thread_pool pool(1, make_tracked_hooks(exception_count));
        pool.execute([&] {
            detached.wait();
            throw test_exception{};
        });
        pool.detach();
    }
    CHECK(tracked::live_count == 1);
    detached.open();
    wait_for_detached_pool();
    CHECK(exception_count == 1);
}

TEST(pool_destroyed_by_own_task_or_capture_terminates) {
    for (const bool in_task : {true, false}) {
        std::atomic<int> exception_count{0};
        latch other_references_dropped;
        auto pool = std::make_shared<bobbin::thread_pool>(2, make_tracked_hooks(exception_count));
        pool->execute([&, pool]() mutable {
            other_references_dropped.wait();
            if (in_task) pool.reset();
            throw test_exception{};
        });
        pool.reset();
        other_references_dropped.open();
        wait_for_detached_pool();
        CHECK(exception_count == 1);
    }
}

TEST(on_reject_captures_survive_pool_termination) {
    std::optional<bobbin::thread_pool> pool;
    bobbin::hooks hooks;
    hooks.on_reject = [&pool, capture = std::make_shared<tracked>(1)] {
        pool->shutdown();
        CHECK(pool->await_termination(60s) && capture->id() == 1);
        return bobbin::rejection::abort;
    };
    pool.emplace(make_single_thread_config(0), std::move(hooks));
    pool->pause();
    CHECK(pool->try_execute(do_nothing) != status::ok);
    CHECK(pool->state() == bobbin::pool_state::terminated);
}

TEST(unused_or_invalid_pool_destroys_hooks) {
    std::atomic<int> exception_count{0};
    bobbin::thread_pool{1, make_tracked_hooks(exception_count)};
    CHECK(tracked::live_count == 0);
    CHECK_ERROR(bobbin::thread_pool(0, make_tracked_hooks(exception_count)), status::invalid);
    CHECK(tracked::live_count == 0);
}

TEST(workers_reports_task_of_blocked_worker) {
    auto config = make_single_thread_config(bobbin::unbounded);
    config.measure_latency = true;
    bobbin::thread_pool pool(config);
    CHECK(pool.workers().empty());
    const auto thread_id = pool.submit(get_thread_id).get();
    bobbin::task_options options;
    options.label = "blocked";
    worker_blocker blocker(pool, options);
    std::this_thread::sleep_for(5ms);

    const auto blocked = pool.workers().at(0);
    CHECK(blocked.index == 0 && blocked.thread_id == thread_id && blocked.completed == 1);
    CHECK(blocked.busy() && blocked.label == std::string("blocked") && blocked.age >= 4ms);
    blocker.release();
    pool.wait_idle();
    const auto idle = pool.workers().at(0);
    CHECK(!idle.busy() && !idle.label && !idle.age && idle.completed == 2);
    CHECK(pool.latency(1.0).run >= 4ms);
    CHECK_ERROR(pool.latency(1.5), status::invalid, "quantile");
}

TEST(workers_lists_every_worker_of_large_pool) {
    bobbin::thread_pool pool(70);
    pool.prestart();
    wait_until([&] { return pool.workers().size() == 70; });
}

TEST(metrics_equals_c_metrics_text) {
    for (const std::size_t name_length : {1, 200}) {
        bobbin::config config;
        config.name = std::string(name_length, 'n');
        bobbin::thread_pool pool(config);
        std::vector<char> text(1 << 20);
        std::size_t required_size = 0;
        CHECK(bobbin_pool_metrics(pool.raw(), text.data(), text.size(), &required_size) ==
              BOBBIN_OK);
        CHECK(required_size > name_length && pool.metrics() == text.data());
    }
}

TEST(pool_ref_runs_tasks_on_c_pool_without_accessing_its_context) {
    bobbin_config raw_config;
    bobbin_config_init(&raw_config, sizeof raw_config);
    raw_config.context = reinterpret_cast<void*>(1);
    bobbin_pool* raw = nullptr;
    CHECK(bobbin_pool_new(&raw_config, &raw) == BOBBIN_OK);
    bobbin::pool_ref pool(raw);
    const auto throwing_task = [] { throw test_exception{1}; };
    const std::array batch{throwing_task};
    pool.execute(throwing_task);
    pool.execute([id = std::array{1L, 2L}] { throw test_exception{int(id[0])}; });
    pool.execute_batch(batch);
    pool.execute(bobbin::with_done(do_nothing, [](status) { throw test_exception{}; }));
    CHECK_THROWS_ID(bobbin::group(pool).submit(throwing_task).get(), 1);
    pool.wait_idle();
    CHECK(pool.stats().failed == 4 && pool.raw() == raw);
    bobbin_pool_free(raw);
}

TEST(pool_ref_to_thread_pool_reports_exceptions_to_its_hook) {
    std::atomic<int> exception_count{0};
    bobbin::thread_pool pool(1, make_tracked_hooks(exception_count));
    bobbin::pool_ref(pool).execute([] { throw test_exception{}; });
    bobbin::pool_ref(pool.raw()).execute([] { throw test_exception{}; });
    pool.wait_idle();
    CHECK(exception_count == 2);
    CHECK_ERROR(bobbin::pool_ref(nullptr).execute(do_nothing), status::invalid);
}
