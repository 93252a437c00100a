// Strands and the overflow rejection policy.
#include <numeric>

#include "harness.hpp"

TEST(strand_runs_tasks_in_submit_order) {
    bobbin::thread_pool pool(4);
    bobbin::strand strand(pool);
    bobbin::task_options in_strand;
    in_strand.strand = strand;
    std::vector<int> order;
    for (int i = 0; i < 2000; i += 2) {
        strand.execute([&order, i] { order.push_back(i); });
        pool.execute([&order, i] { order.push_back(i + 1); }, in_strand);
    }
    std::vector<int> expected(2000);
    std::iota(expected.begin(), expected.end(), 0);
    CHECK(strand.submit([&] { return order; }).get() == expected);
}

TEST(strand_limits_concurrency_and_waiting_tasks) {
    bobbin::thread_pool pool(4);
    bobbin::strand strand(pool, 2, 1);
    bobbin::task_options in_strand;
    in_strand.strand = strand;
    worker_blocker first(pool, in_strand);
    const worker_blocker second(pool, in_strand);
    auto waiting = strand.submit(do_nothing);
    CHECK(strand.try_execute(do_nothing) == status::full);
    pool.submit(do_nothing).get();
    CHECK(!waiting.ready());
    first.release();
    CHECK(waiting.wait() == status::ok);
}

TEST(invalid_or_moved_from_strand_throws_invalid) {
    bobbin::thread_pool pool(1);
    CHECK_ERROR(bobbin::strand(pool, 0), status::invalid, "max_concurrency (0)");
    bobbin::strand strand(pool);
    const bobbin::strand moved = std::move(strand);
    CHECK_ERROR(strand.execute(do_nothing), status::invalid);
    CHECK_THROWS_ID(moved.submit([] { throw test_exception{1}; }).get(), 1);
}

TEST(overflow_queues_task_beyond_queue_capacity) {
    bobbin::thread_pool pool(make_single_thread_config(1));
    worker_blocker blocker(pool);
    pool.execute(do_nothing);
    CHECK(pool.try_execute(do_nothing) == status::full);
    bobbin::task_options options;
    options.rejection = bobbin::rejection::overflow;
    auto overflowed = pool.submit(do_nothing, options);
    CHECK(!overflowed.ready());
    blocker.release();
    CHECK(overflowed.wait() == status::ok);
}
