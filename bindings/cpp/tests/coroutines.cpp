// C++20 coroutines.
#include "harness.hpp"

template <class Executor>
static bobbin::future<int> get_worker_index_after_schedule(const Executor& executor) {
    const tracked local;
    co_await executor.schedule();
    co_return bobbin::this_task::worker_index();
}

static bobbin::future<int> await_and_increment(bobbin::future<int> input) {
    co_return co_await input + 1;
}

TEST(schedule_resumes_coroutine_on_worker_of_full_pool_or_strand) {
    bobbin::thread_pool pool(make_single_thread_config(0));
    const bobbin::strand strand(pool);
    worker_blocker blocker(pool);
    auto on_pool = get_worker_index_after_schedule(pool);
    auto on_strand = get_worker_index_after_schedule(strand);
    CHECK(!on_pool.ready() && tracked::live_count == 2);
    blocker.release();
    CHECK(on_pool.get() == 0 && on_strand.get() == 0 && tracked::live_count == 0);
}

TEST(schedule_throws_in_coroutine_when_cancelled_or_rejected) {
    bobbin::thread_pool pool(1);
    pool.pause();
    auto cancelled = get_worker_index_after_schedule(pool);
    CHECK(pool.shutdown_now() == 1);
    CHECK_ERROR(cancelled.get(), status::cancelled);
    CHECK_ERROR(get_worker_index_after_schedule(pool).get(), status::shutdown);
}

TEST(co_await_returns_value_or_rethrows_exception) {
    bobbin::thread_pool pool(2);
    const auto sum_values = [&]() -> bobbin::future<int> {
        const auto shared = pool.submit([] { return tracked(1); }).share();
        int sum = (co_await shared).id();
        co_await pool.submit(do_nothing);
        for (int i = 0; i < 20'000; ++i) sum += co_await pool.submit([] { return 1; });
        co_return sum;
    };
    CHECK(sum_values().get() == 20'001);
    CHECK_THROWS_ID(
        await_and_increment(pool.submit([]() -> int { throw test_exception{1}; })).get(), 1);
    CHECK_ERROR(await_and_increment({}).get(), status::invalid);
}

TEST(long_chain_of_suspended_coroutines_resumes_without_recursion) {
    bobbin::promise<int> promise;
    auto last = promise.get_future();
    for (int i = 0; i < 100'000; ++i) last = await_and_increment(std::move(last));
    CHECK(!last.ready() && promise.set_value(0) && last.get() == 100'000);
}
