// Completion queues.
#ifdef _WIN32
// First and in full, to check that none of its macros breaks the C++ headers.
#undef WIN32_LEAN_AND_MEAN
#include <windows.h>
#endif

#include "harness.hpp"

/// Returns the queue's file descriptor, or on Windows its event handle.
template <class Queue>
static std::intptr_t get_waitable(const Queue& queue) {
#ifdef _WIN32
    CHECK_ERROR(queue.fd(), status::invalid, "Windows");
    return reinterpret_cast<std::intptr_t>(queue.handle());
#else
    CHECK_ERROR(queue.handle(), status::invalid, "Windows");
    return queue.fd();
#endif
}

TEST(completion_queue_returns_tagged_entries_in_completion_order) {
    bobbin::thread_pool pool(1);
    bobbin::completion_queue<tracked, std::string> queue(pool);
    const std::intptr_t waitable = get_waitable(queue);
    worker_blocker blocker(pool);
    queue.submit("value", [] { return tracked(1); });
    queue.submit("exception", []() -> tracked { throw test_exception{2}; });
    const auto ticket = queue.submit("cancelled", [capture = tracked()] { return tracked(); });
    CHECK(queue.pending() == 3 && !is_waitable_ready(waitable));
    CHECK(!queue.poll() && !queue.next_for(1ms));
    CHECK(ticket.cancel());
    blocker.release();

    wait_until([&] { return is_waitable_ready(waitable); });
    auto completion = queue.next();
    CHECK(completion.tag() == "cancelled" && completion.ending() == status::cancelled);
    CHECK_ERROR(completion.get(), status::cancelled, "never ran");
    completion = queue.next();
    CHECK(completion.tag() == "value" && completion.get().id() == 1);
    CHECK_ERROR(completion.get(), status::invalid, "already");
    completion = queue.next();
    CHECK(completion.tag() == "exception" && completion.code() == bobbin::exception_code);
    CHECK_THROWS_ID(completion.get(), 2);
    CHECK(queue.pending() == 0 && !is_waitable_ready(waitable));
}

TEST(completion_queue_destructor_frees_unread_entries) {
    bobbin::thread_pool pool(make_single_thread_config(2));
    const auto make_task = [] { return [capture = tracked(5)] { return tracked(capture.id()); }; };
    const auto outer_task = [&] {
        bobbin::completion_queue<tracked> queue(pool);
        queue.submit(0, make_task());
        queue.submit(1, make_task());
        auto rejected = make_task();
        CHECK(queue.try_submit(2, std::move(rejected)).status == status::full);
        CHECK(rejected().id() == 5 && queue.pending() == 2);
        const auto moved = std::move(queue);
        CHECK_ERROR(queue.submit(3, make_task()), status::invalid);
    };
    pool.submit(outer_task).get();
    CHECK(tracked::live_count == 0 && pool.stats().completed == 3);
}

TEST(completion_queue_next_and_destructor_finish_on_only_worker) {
    bobbin::thread_pool pool(1);
    bobbin::group other_group(pool);
    bobbin::task_options in_other_group;
    in_other_group.group = other_group;
    int run_count = 0;
    const auto outer_task = [&] {
        bobbin::completion_queue<int> queue(pool);
        queue.submit(0, [] { return 7; });
        const int value = queue.next().get();
        queue.submit(1, [&] { return ++run_count; });
        queue.submit(2, [&] { return ++run_count; }, in_other_group);
        return value;
    };
    CHECK(pool.submit(outer_task).get() == 7 && run_count == 2);
}

TEST(completion_queue_destroyed_by_own_task_frees_every_entry) {
    bobbin::thread_pool pool(1);
    std::optional<bobbin::completion_queue<tracked>> queue(pool);
    pool.pause();
    queue->submit(0, [&, capture = tracked()] {
        queue.reset();
        return tracked();
    });
    const auto sibling = queue->submit(1, [capture = tracked()] { return tracked(); });
    pool.resume();
    pool.wait_idle();
    CHECK(sibling.wait() == status::cancelled && tracked::live_count == 0);
}

TEST(completion_queue_destroyed_by_own_task_during_shutdown_frees_every_entry) {
    for (const auto order : {bobbin::delivery_order::completion, bobbin::delivery_order::submit}) {
        bobbin::thread_pool pool(2);
        std::optional<bobbin::completion_queue<tracked>> queue;
        queue.emplace(pool, bobbin::unbounded, order);
        latch sibling_started, shut_down, destroyed;
        queue->submit(0, [&, capture = tracked()] {
            shut_down.wait();
            queue.reset();
            destroyed.open();
            return tracked();
        });
        queue->submit(1, [&, capture = tracked()] {
            sibling_started.open();
            destroyed.wait();
            return tracked();
        });
        queue->submit(2, [capture = tracked()] { return tracked(); });
        sibling_started.wait();
        pool.shutdown();
        shut_down.open();
        pool.await_termination();
        CHECK(tracked::live_count == 0);
    }
}

TEST(completion_queue_destroyed_by_own_task_in_another_group_cancels_and_frees_entries) {
    bobbin::thread_pool pool(1);
    bobbin::group group(pool);
    bobbin::task_options in_group;
    in_group.group = group;
    std::optional<bobbin::completion_queue<tracked>> queue(pool);
    const auto destroy_queue = [&] {
        queue.reset();
        return tracked();
    };
    pool.pause();
    const auto destroyer =
        queue->submit(0, [&, capture = tracked()] { return destroy_queue(); }, in_group);
    const auto sibling = queue->submit(1, [capture = tracked()] { return tracked(); });
    pool.resume();
    pool.wait_idle();
    CHECK(destroyer.wait() == status::ok && sibling.wait() == status::cancelled);
    CHECK(tracked::live_count == 0);
}

TEST(ordered_completion_queue_delivers_in_submit_order_and_limits_capacity) {
    bobbin::thread_pool pool(2);
    bobbin::completion_queue<void> queue(pool, 2, bobbin::delivery_order::submit);
    latch first_released;
    queue.submit(0, [&] { first_released.wait(); });
    CHECK(queue.submit(1, do_nothing).wait() == status::ok && !queue.poll());
    bobbin::task_options timeout_options;
    timeout_options.admit_timeout = 1ms;
    CHECK(queue.try_submit(2, do_nothing, timeout_options).status == status::full);
    first_released.open();
    CHECK(queue.next().tag() == 0);
    queue.submit(3, do_nothing);
    queue.close();
    CHECK_ERROR(queue.submit(4, do_nothing), status::shutdown);
    CHECK(queue.next().tag() == 1 && queue.next().tag() == 3);
    CHECK(queue.try_next().status == status::shutdown);
    CHECK_ERROR(bobbin::completion_queue<void>(pool, 0), status::invalid, "capacity (0)");
}

TEST(bounded_completion_queue_destructor_releases_blocked_submitter) {
    bobbin::thread_pool pool(2);
    status submit_status = status::ok;
    {
        bobbin::completion_queue<void> queue(pool, 1);
        queue.submit(0, [&] { submit_status = queue.try_submit(1, do_nothing).status; });
    }
    CHECK(submit_status == status::shutdown);
}
