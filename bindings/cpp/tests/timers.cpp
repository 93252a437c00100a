// Delayed and periodic tasks.
#include "harness.hpp"

TEST(delayed_task_does_not_start_before_delay) {
    bobbin::thread_pool pool(1);
    const auto start = std::chrono::steady_clock::now();
    CHECK(pool.after(5ms, std::chrono::steady_clock::now).get() - start >= 5ms);
    auto distant_task = pool.after(std::chrono::hours::max(), [capture = tracked()] {});
    CHECK(pool.stats().scheduled == 1 && distant_task.cancel() && tracked::live_count == 0);
}

TEST(timer_preserves_callable_state_and_reports_failure) {
    bobbin::thread_pool pool(2);
    auto timer = pool.every(100us, [run_count = 0]() mutable {
        return ++run_count < 3 ? run_count : throw test_exception{run_count};
    });
    CHECK(timer.wait_for(bobbin::forever) == status::failed);
    CHECK_THROWS_ID(timer.stop(), 3);
    CHECK_ERROR(timer = pool.every(0s, do_nothing), status::invalid, "period (0 ns)");
    CHECK(pool.try_every(0s, do_nothing).status == status::invalid);
}

TEST(fixed_delay_is_measured_from_end_of_run) {
    bobbin::thread_pool pool(1);
    std::chrono::steady_clock::time_point last_end;
    std::atomic<int> run_count{0};
    const auto run = [&] {
        CHECK(std::chrono::steady_clock::now() - last_end >= 4ms);
        std::this_thread::sleep_for(2ms);
        last_end = std::chrono::steady_clock::now();
        ++run_count;
    };
    auto timer = pool.every(4ms, run, bobbin::pace::fixed_delay);
    wait_until([&] { return run_count >= 4; });
    timer.stop();
}

TEST(timer_destructor_cancels_task_unless_detached) {
    bobbin::thread_pool pool(1);
    std::atomic<int> run_count{0};
    const auto start = [&](bobbin::duration run_time) {
        run_count = 0;
        auto timer = pool.every(100us, [&run_count, run_time, capture = tracked()] {
            ++run_count;
            bobbin::this_task::sleep_for(run_time);
        });
        wait_until([&] { return run_count > 0; });
        return timer;
    };
    static_cast<void>(start(bobbin::forever));
    CHECK(tracked::live_count == 0);
    auto timer = start(bobbin::forever);
    timer = {};
    CHECK(tracked::live_count == 0);
    start(0s).detach();
    const int count_at_detach = run_count;
    wait_until([&] { return run_count > count_at_detach + 2; });
}

TEST(timer_destroyed_by_own_run_stops_repeating) {
    bobbin::thread_pool pool(1);
    latch stored;
    int run_count = 0;
    std::optional<bobbin::timer> timer;
    timer = pool.every(100us, [&, capture = tracked()] {
        stored.wait();
        if (++run_count == 2) timer.reset();
    });
    stored.open();
    wait_until([] { return tracked::live_count == 0; });
    CHECK(run_count == 2);
}
