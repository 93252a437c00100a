// Dependencies, then, when_all, when_any, shared_future and promise.
#include "harness.hpp"

static int increment(int value) { return value + 1; }

static_assert(!std::is_convertible_v<bobbin::future<int>, bobbin::future_ref>,
              "a temporary would leave a dangling dependency");

TEST(task_starts_after_all_dependencies_of_any_pool) {
    bobbin::thread_pool pool(1);
    bobbin::thread_pool other_pool(1);
    bobbin::promise<void> promise;
    const auto signal = promise.get_future();
    const auto other_task = other_pool.submit(do_nothing);
    bobbin::task_options options;
    options.dependencies = {signal, other_task};
    auto dependent = pool.submit([&] { return signal.ready() && other_task.ready(); }, options);
    pool.submit(do_nothing).get();  // The waiting task does not occupy the only worker.
    CHECK(!dependent.ready() && promise.set_value() && dependent.get());
}

TEST(failed_dependency_cancels_task_unless_run_after_failure) {
    bobbin::thread_pool pool(1);
    const auto failed = pool.submit([] { throw test_exception{}; });
    bobbin::task_options options;
    options.dependencies = {failed};
    CHECK(pool.submit([capture = tracked()] {}, options).wait() == status::cancelled);
    options.run_after_failure = true;
    CHECK(pool.submit(do_nothing, options).wait() == status::ok);
}

TEST(then_passes_values_references_and_void) {
    bobbin::thread_pool pool(2);
    bobbin::group group(pool);
    int target = 0;
    auto first = pool.submit([] { return tracked(4); });
    auto last = first.then(pool, [&](tracked value) -> int& { return target = value.id(); })
                    .then(group, [](int& reference) { ++reference; })
                    .then(pool, [&] { return target; });
    CHECK(!first.valid() && last.get() == 5 && tracked::live_count == 0);
    CHECK_ERROR(first.then(pool, [](tracked) {}), status::invalid);
    void (*const null_function)() = nullptr;
    CHECK_ERROR(pool.submit(do_nothing).then(pool, null_function), status::invalid);
}

TEST(then_skips_continuations_and_reports_root_cause_once) {
    std::atomic<int> report_count{0};
    bobbin::hooks hooks;
    hooks.on_exception = [&](std::exception_ptr) { ++report_count; };
    bobbin::thread_pool pool(2, hooks);
    bobbin::group group(pool);
    const auto append_steps = [&](bobbin::future<void> input) {
        const auto step = [] { CHECK(false); };
        return input.then(pool, step).then(group, step);
    };
    auto last = append_steps(pool.submit([] { throw test_exception{1}; }));
    CHECK(last.wait() == status::cancelled);
    CHECK_THROWS_ID(last.get(), 1);
    CHECK_THROWS_ID(group.wait(), 1);
    CHECK_ERROR(append_steps(pool.submit([] { bobbin::this_task::fail(7); })).get(), status::failed,
                "code 7");
    auto abandoned = bobbin::promise<void>().get_future();
    CHECK_ERROR(append_steps(std::move(abandoned)).get(), status::cancelled);
    CHECK(report_count == 1);
}

TEST(continuation_that_takes_future_runs_after_failure) {
    bobbin::thread_pool pool(1);
    const auto recover = [](bobbin::future<void> input) {
        return catch_exception_id([&] { input.get(); });
    };
    CHECK(pool.submit([] { throw test_exception{3}; })
              .then(pool, do_nothing)
              .then(pool, recover)
              .get() == 3);
}

TEST(then_also_waits_for_dependencies_in_options) {
    bobbin::thread_pool pool(1);
    bobbin::promise<void> promise;
    const auto signal = promise.get_future();
    bobbin::task_options options;
    options.dependencies = {signal};
    auto last = pool.submit([] { return 1; }).then(pool, increment, options);
    pool.submit(do_nothing).get();
    CHECK(!last.ready() && promise.set_value() && last.get() == 2);
}

TEST(then_overflows_full_pool_and_restores_arguments_when_rejected) {
    bobbin::thread_pool pool(make_single_thread_config(0));
    auto input = pool.submit([] { return 1; });
    pool.wait_idle();
    worker_blocker blocker(pool);
    auto add = [capture = tracked(2)](int value) { return value + capture.id(); };
    auto last = input.then(pool, increment);
    blocker.release();
    pool.wait_idle();
    pool.shutdown();
    CHECK(last.try_then(pool, std::move(add)).status == status::shutdown);
    CHECK(add(last.get()) == 4);
}

TEST(then_makes_one_allocation_per_step) {
    bobbin::thread_pool pool(1);
    bobbin::promise<int> promise;
    auto last = promise.get_future().then(pool, increment);
    // The margin is for the amortized growth of the pool's list of waiting tasks.
    CHECK(count_allocations([&] {
              for (int i = 0; i < 1000; ++i) last = last.then(pool, increment);
          }) <= 1000 + 20);
    CHECK(promise.set_value(0) && last.get() == 1001);
}

TEST(long_chain_succeeds_fails_and_cancels_on_small_stack) {
    static constexpr int step_count = 1'000'000 / SCALE_DIVISOR;
    auto config = make_single_thread_config(bobbin::unbounded);
    config.stack_size = 128 << 10;
    bobbin::thread_pool pool(config);
    const auto build_chain = [&](bobbin::future<int> last) {
        for (int i = 0; i < step_count; ++i) last = last.then(pool, increment);
        return last;
    };
    const auto run_chains = [&] {
        CHECK(build_chain(pool.submit([] { return 0; })).get() == step_count);
        CHECK_THROWS_ID(build_chain(pool.submit([]() -> int { throw test_exception{1}; })).get(),
                        1);
        bobbin::promise<int> abandoned;
        build_chain(abandoned.get_future());
    };
    pool.submit(run_chains).get();
    pool.wait_idle();
    CHECK(pool.stats().cancelled == 2 * step_count);
}

TEST(shared_future_delivers_one_result_to_every_reader) {
    bobbin::thread_pool pool(2);
    auto shared = pool.submit([] { return tracked(5); }).share();
    const auto get_address = [](const tracked& value) { return &value; };
    auto first = shared.then(pool, get_address);
    auto second = pool.submit([shared] { return &shared.get(); });
    CHECK(first.get() == &shared.get() && second.get() == &shared.get() && shared.get().id() == 5);
    shared = {};
    CHECK(tracked::live_count == 0);
    CHECK_ERROR(shared.get(), status::invalid);

    const bobbin::shared_future<void> failed = pool.submit([] { throw test_exception{2}; });
    CHECK_THROWS_ID(failed.then(pool, do_nothing).get(), 2);
    CHECK_THROWS_ID(failed.get(), 2);
    CHECK_THROWS_ID(failed.get(), 2);
}

TEST(promise_delivers_first_result_only) {
    bobbin::promise<tracked> promise;
    auto future = promise.get_future();
    CHECK_ERROR(promise.get_future(), status::invalid, "already");
    auto moved = std::move(promise);
    CHECK(!promise.set_value(tracked(0)) && !future.ready());
    CHECK(moved.set_value(tracked(1)) && !moved.set_value(tracked(2)));
    CHECK(future.get().id() == 1);
    CHECK(tracked::live_count == 0);

    bobbin::promise<int&> failing;
    CHECK(failing.set_exception(std::make_exception_ptr(test_exception{3})));
    CHECK_THROWS_ID(failing.get_future().get(), 3);
}

TEST(promise_value_is_destroyed_once_when_cancel_races_set_value) {
    bobbin::thread_pool pool(1);
    for (int iteration = 0; iteration < 5000; ++iteration) {
        bobbin::promise<tracked> promise;
        auto future = promise.get_future();
        auto is_set = pool.submit([&] { return promise.set_value(tracked(1)); });
        const bool is_cancelled = future.cancel();
        CHECK(throws_error([&] { future.get(); }, status::cancelled) == is_cancelled);
        CHECK(is_set.get() != is_cancelled && tracked::live_count == 0);
    }
}

TEST(when_all_returns_values_in_order_on_only_worker) {
    bobbin::thread_pool pool(1);
    const auto gather = [&] {
        std::vector<bobbin::future<int>> futures;
        for (int i = 0; i < 3; ++i) futures.push_back(pool.submit([i] { return i; }));
        auto all =
            bobbin::when_all(pool, bobbin::when_all(pool, std::move(futures)),
                             pool.submit(do_nothing), pool.submit([] { return tracked(4); }));
        const auto [numbers, unit, object] = all.get();
        return numbers == std::vector<int>{0, 1, 2} && object.id() == 4;
    };
    CHECK(pool.submit(gather).get());
    CHECK(bobbin::when_all(pool, std::vector<bobbin::future<int>>()).get().empty());
}

TEST(when_all_throws_first_failure_after_every_input_finishes) {
    bobbin::thread_pool pool(1);
    bobbin::promise<void> promise;
    auto all =
        bobbin::when_all(pool, promise.get_future(), pool.submit([] { throw test_exception{2}; }));
    pool.submit(do_nothing).get();
    CHECK(!all.ready() && promise.set_exception(std::make_exception_ptr(test_exception{1})));
    CHECK_THROWS_ID(all.get(), 1);
}

TEST(when_any_returns_finished_index_and_every_future) {
    bobbin::thread_pool pool(1);
    const auto race = [&] {
        bobbin::promise<int> slow;
        auto any = bobbin::when_any(slow.get_future(), pool.submit([] { return 2; })).get();
        CHECK(any.index == 1 && any.futures[1].get() == 2 && !any.futures[0].ready());
        CHECK(slow.set_value(1) && any.futures[0].get() == 1);
    };
    race();
    pool.submit(race).get();
    CHECK_ERROR(bobbin::when_any(std::vector<bobbin::future<int>>()), status::invalid, "(0)");
    CHECK_ERROR(bobbin::when_any(pool.submit(do_nothing), bobbin::future<void>()), status::invalid);
}

TEST(discarded_when_any_releases_its_inputs) {
    bobbin::promise<tracked> first;
    bobbin::promise<tracked> second;
    bobbin::when_any(first.get_future(), second.get_future());
    CHECK(first.set_value(tracked()) && second.set_value(tracked()));
    CHECK(tracked::live_count == 0);
}

TEST(only_worker_runs_when_any_input_as_last_resort) {
    bobbin::config config = make_single_thread_config(bobbin::unbounded);
    config.inline_policy = bobbin::inline_policy::last_resort;
    bobbin::thread_pool pool(config);
    const auto get_thread = [] { return std::this_thread::get_id(); };
    const auto wait_for_any = [&] {
        bobbin::promise<std::thread::id> pending;
        auto any = bobbin::when_any(pending.get_future(), pool.submit(get_thread)).get();
        CHECK(any.index == 1 && any.futures[1].get() == get_thread());
    };
    pool.submit(wait_for_any).get();
    CHECK(pool.stats().threads_started == 1);
}

TEST(only_worker_can_wait_for_dependents_of_when_any) {
    for (const auto policy : {bobbin::inline_policy::eager, bobbin::inline_policy::last_resort}) {
        bobbin::config config = make_single_thread_config(bobbin::unbounded);
        config.inline_policy = policy;
        bobbin::thread_pool pool(config);
        const auto wait_for_dependents = [&] {
            bobbin::promise<int> pending[5];
            const auto start_race = [&](int index) {
                return bobbin::when_any(pending[index].get_future(), pool.submit([] { return 2; }));
            };
            const auto get_value = [](bobbin::when_any_result<bobbin::future<int>> any) {
                return any.futures[any.index].get();
            };
            CHECK(start_race(0).then(pool, get_value).get() == 2);
            auto [first, second] = bobbin::when_all(pool, start_race(1), start_race(2)).get();
            CHECK(first.index == 1 && second.index == 1);
            auto nested = bobbin::when_any(start_race(3), start_race(4)).get();
            CHECK(get_value(nested.futures[nested.index].get()) == 2);
        };
        pool.submit(wait_for_dependents).get();
    }
}
