// first_success: selection of the winner and cancellation of the other candidates.
#include "harness.hpp"

static int sleep_until_interrupted() {
    bobbin::this_task::sleep_for(bobbin::forever);
    return -1;
}

TEST(first_success_returns_winner_and_interrupts_other_candidates) {
    bobbin::thread_pool pool(3);
    bobbin::first_success<int> race(pool);
    race.submit(sleep_until_interrupted);
    race.submit([]() -> int { throw test_exception{}; });
    race.submit([] {
        bobbin::this_task::fail(1);
        return 2;
    });
    wait_until([&] { return pool.stats().failed == 2; });
    race.submit([capture = tracked(3)] { return capture.id(); });
    CHECK(race.get() == 3);
    pool.wait_idle();
}

TEST(first_success_returns_before_uninterruptible_candidate_finishes) {
    bobbin::thread_pool pool(2);
    latch started;
    latch winner_observed;
    bool slow_candidate_finished = false;
    {
        bobbin::first_success<void> race(pool);
        race.submit([&] {
            started.open();
            winner_observed.wait();
            slow_candidate_finished = true;
        });
        started.wait();
        race.submit(do_nothing);
        CHECK(race.wait() == status::ok);
        winner_observed.open();
    }
    CHECK(slow_candidate_finished);
}

TEST(first_success_throws_first_candidate_failure_when_all_fail) {
    bobbin::thread_pool pool(2);
    bobbin::first_success<void> race(pool);
    CHECK_ERROR(race.get(), status::invalid, "no candidates");
    for (int id = 1; id < 5; ++id) race.submit([id] { throw test_exception{id}; });
    CHECK_THROWS_ID(race.get(), 1);
}

TEST(first_success_on_only_worker_finishes_and_restores_rejected_candidate) {
    bobbin::thread_pool pool(make_single_thread_config(1));
    const auto outer = [&] {
        bobbin::first_success<int> race(pool);
        race.submit([] { return 1; });
        auto rejected = [capture = tracked(2)] { return capture.id(); };
        CHECK(race.try_submit(std::move(rejected)) == status::full && rejected() == 2);
        return race.get();
    };
    CHECK(pool.submit(outer).get() == 1);
}

TEST(first_success_destructor_interrupts_candidates) {
    bobbin::thread_pool pool(1);
    bobbin::first_success<int>(pool).submit(sleep_until_interrupted);
    CHECK(pool.stats().interrupted + pool.stats().cancelled == 1);
}

/// Races a candidate that blocks until the race is decided against one that returns at once.
static void check_get_skips_blocked_candidate(bobbin::thread_pool& pool) {
    latch winner_observed;
    const auto waiting_thread = std::this_thread::get_id();
    bobbin::first_success<int> race(pool);
    race.submit([&] {
        CHECK(std::this_thread::get_id() != waiting_thread);
        winner_observed.wait();
        return 1;
    });
    race.submit([] { return 2; });
    CHECK(race.get() == 2);
    winner_observed.open();
}

TEST(first_success_on_worker_neither_runs_nor_awaits_slow_candidate) {
    bobbin::thread_pool pool(3);
    bobbin::thread_pool other_pool(1);
    for (int iteration = 0; iteration < 50; ++iteration) {
        pool.submit([&] { check_get_skips_blocked_candidate(pool); }).get();
        other_pool.submit([&] { check_get_skips_blocked_candidate(pool); }).get();
    }
}

TEST(first_success_on_only_worker_finds_last_of_many_candidates) {
    bobbin::thread_pool pool(1);
    const auto search = [&] {
        bobbin::first_success<int> race(pool);
        for (int index = 1; index <= 20'000; ++index) {
            race.submit([index, capture = tracked()] {
                if (index < 20'000) bobbin::this_task::fail(1);
                return index;
            });
        }
        CHECK(race.wait() == status::ok && tracked::live_count == 0);
        return race.get();
    };
    CHECK(pool.submit(search).get() == 20'000);
}

TEST(first_success_cancels_other_candidates_without_a_wait) {
    bobbin::thread_pool pool(2);
    bobbin::first_success<int> race(pool);
    race.submit(sleep_until_interrupted);
    race.submit([] { return 2; });
    pool.wait_idle();
    CHECK(race.get() == 2);
}
