// Waits inside tasks.
#include "harness.hpp"

/// Calls `submit_and_get` recursively on one worker until a wait reports the nesting limit, and
/// checks that no child starts afterwards.
static void check_no_child_runs_after_deadlock(
    const std::function<void(bobbin::thread_pool&, const std::function<void()>&)>& submit_and_get) {
    bobbin::thread_pool pool(1);
    bool has_thrown = false;
    const std::function<void()> recurse = [&] {
        CHECK(!has_thrown);
        if (throws_error([&] { submit_and_get(pool, recurse); }, status::deadlock))
            has_thrown = true;
    };
    pool.submit(recurse).get();
    pool.wait_idle();
    CHECK(has_thrown && pool.stats().cancelled > 0);
}

TEST(get_at_nesting_limit_cancels_child) {
    check_no_child_runs_after_deadlock([](auto& pool, auto& child) { pool.submit(child).get(); });
}

TEST(get_all_at_nesting_limit_cancels_every_child) {
    check_no_child_runs_after_deadlock([](bobbin::thread_pool& pool, auto& child) {
        bool has_child_started = false;
        std::vector<bobbin::future<void>> children;
        children.push_back(pool.submit([&] {
            has_child_started = true;
            child();
        }));
        children.push_back(pool.submit([&] { CHECK(has_child_started); }));
        bobbin::get_all(std::move(children));
    });
}

TEST(first_success_at_nesting_limit_cancels_candidates) {
    check_no_child_runs_after_deadlock([](auto& pool, auto& child) {
        bobbin::first_success<void> race(pool);
        race.submit(child);
        race.get();
    });
}

TEST(completion_queue_at_nesting_limit_cancels_its_tasks) {
    check_no_child_runs_after_deadlock([](auto& pool, auto& child) {
        bobbin::completion_queue<void> queue(pool);
        queue.submit(0, child);
        queue.next().get();
    });
}

TEST(future_chain_longer_than_nesting_limit_finishes_on_two_workers) {
    bobbin::thread_pool pool(2);
    const auto run_chain = [&] {
        auto last = pool.submit([] { return 0; });
        for (int i = 0; i < 3000; ++i) {
            last =
                pool.submit([previous = std::move(last)]() mutable { return previous.get() + 1; });
        }
        return last.get();
    };
    CHECK(pool.submit(run_chain).get() == 3000);
}

TEST(inline_policy_selects_whether_waiting_worker_runs_queued_child) {
    for (const auto policy : {bobbin::inline_policy::eager, bobbin::inline_policy::last_resort}) {
        bobbin::config config;
        config.max_threads = 2;
        config.inline_policy = policy;
        bobbin::thread_pool pool(config);
        CHECK(pool.config().inline_policy == policy);
        worker_blocker blocker(pool);
        auto ran_inline = pool.submit([&] {
            return pool.submit(std::this_thread::get_id).get() == std::this_thread::get_id();
        });
        const bool is_eager = policy == bobbin::inline_policy::eager;
        CHECK(ran_inline.wait_for(is_eager ? bobbin::forever : 20ms) ==
              (is_eager ? status::ok : status::timeout));
        blocker.release();
        CHECK(ran_inline.get() == is_eager);
    }
}

TEST(get_on_composed_future_at_nesting_limit_cancels_its_inputs) {
    check_no_child_runs_after_deadlock([](bobbin::thread_pool& pool, auto& child) {
        pool.submit(child).then(pool, do_nothing).then(pool, do_nothing).get();
    });
    check_no_child_runs_after_deadlock([](bobbin::thread_pool& pool, auto& child) {
        bobbin::when_all(pool, pool.submit(child)).get();
    });
    check_no_child_runs_after_deadlock([](bobbin::thread_pool& pool, auto& child) {
        bobbin::promise<void> pending;
        bobbin::when_any(pool.submit(child), pending.get_future()).get();
    });
}
