// Callables, futures, and the lifetime of captures and values for every final status.
#include <cstring>
#include <deque>
#include <set>

#include "harness.hpp"

namespace {

int return_42() { return 42; }

struct alignas(128) overaligned {
    int value;
};

bool is_aligned(const overaligned& object) {
    return reinterpret_cast<std::uintptr_t>(&object) % alignof(overaligned) == 0;
}

struct rvalue_callable {
    int operator()() && { return 1; }
};

struct lvalue_callable {
    int operator()() & { return 2; }
};

/// Owns a tracked object and returns another with the same id.
struct tracked_task {
    tracked capture;
    tracked operator()() const { return tracked(capture.id()); }
};

/// Detects relocation by memcpy.
template <bool MayThrow>
struct self_referential_task {
    self_referential_task() = default;
    self_referential_task(self_referential_task&& other) noexcept(!MayThrow)
        : capture(std::move(other.capture)) {}
    ~self_referential_task() { CHECK(self == this); }
    int operator()() const { return self == this ? capture.id() : -2; }

    const self_referential_task* self = this;
    tracked capture{6};
};

/// Has no move constructor. The copy that decrements `*remaining_copies` to 0 throws.
struct throwing_copy {
    explicit throwing_copy(int& counter) : remaining_copies(&counter) {}
    throwing_copy(const throwing_copy& other) : remaining_copies(other.remaining_copies) {
        if (--*remaining_copies == 0) throw test_exception{9};
    }

    int* remaining_copies;
    tracked instance;
};

/// Records the address of each instance. Has no move constructor, and its copy may throw.
struct address_registrant {
    static inline std::set<const address_registrant*> addresses;
    static inline int remaining_copies = 1000;  ///< Every later copy throws.

    address_registrant() { CHECK(addresses.insert(this).second); }
    address_registrant(const address_registrant&) {
        if (remaining_copies-- <= 0) throw test_exception{3};
        CHECK(addresses.insert(this).second);
    }
    ~address_registrant() { CHECK(addresses.erase(this) == 1); }
    bool is_registered() const { return addresses.count(this) == 1; }
};

}  // namespace

TEST(future_returns_values_references_and_void) {
    bobbin::thread_pool pool(2);
    int target = 0;
    CHECK(pool.submit([] { return std::string(100, 'x'); }).get() == std::string(100, 'x'));
    CHECK(pool.submit(tracked_task{tracked(7)}).get().id() == 7);
    CHECK(&pool.submit([&]() -> int& { return target; }).get() == &target);
    int&& moved = pool.submit([&]() -> int&& { return std::move(target); }).get();
    CHECK(&moved == &target);
    pool.submit([&] { target = 5; }).get();
    CHECK(target == 5);
}

TEST(submit_accepts_every_callable_kind) {
    bobbin::thread_pool pool(2);
    const std::function<int()> wrapped = return_42;
    CHECK(pool.submit(return_42).get() == 42);
    CHECK(pool.submit(wrapped).get() == 42);
    CHECK(wrapped() == 42);
    CHECK(pool.submit(rvalue_callable{}).get() == 1);
    CHECK(pool.submit(lvalue_callable{}).get() == 2);
    CHECK(pool.submit([count = 1]() mutable { return ++count; }).get() == 2);
}

TEST(execute_preserves_small_captures_of_each_size) {
    static std::string observed;
    bobbin::thread_pool pool(1);
    const auto submit_letters = [&](auto letters) {
        pool.execute([letters] { observed.append(letters.begin(), letters.end()); });
    };
    submit_letters(std::array{'a', 'b', 'c'});
    submit_letters(std::array{'d', 'e', 'f', 'g', 'h', 'i', 'j', 'k'});
    submit_letters(std::array{'l', 'm', 'n', 'o', 'p', 'q', 'r', 's', 't'});
    pool.wait_idle();
    CHECK(observed == "abcdefghijklmnopqrst");
}

TEST(null_function_pointer_throws_invalid) {
    bobbin::thread_pool pool(1);
    int (*const empty)() = nullptr;
    CHECK_ERROR(pool.execute(empty), status::invalid);
    CHECK_ERROR(pool.submit(empty), status::invalid);
    const std::array batch{&return_42, empty};
    CHECK_ERROR(pool.execute_batch(batch), status::invalid);
}

TEST(submit_preserves_large_and_overaligned_captures_and_values) {
    bobbin::thread_pool pool(1);
    std::array<char, 100'000> large_array{};
    large_array.back() = 9;
    CHECK(pool.submit([large_array] { return large_array; }).get() == large_array);
    auto aligned_future = pool.submit([object = overaligned{3}] {
        CHECK(is_aligned(object));
        return object;
    });
    CHECK(aligned_future.get().value == 3);
}

TEST(small_lambda_needs_no_allocation_and_future_needs_one) {
    bobbin::thread_pool pool(1);
    std::intptr_t sum = 0;
    const auto add = [&sum, a = std::intptr_t{1}, b = std::intptr_t{2}] { sum += a + b; };
    static_assert(sizeof add == 3 * sizeof(void*));
    const auto count_allocations_in_100_calls = [&](const std::function<void()>& call) {
        return count_allocations([&] {
            for (int iteration = 0; iteration < 100; ++iteration) {
                call();
                pool.wait_idle();
            }
        });
    };
    count_allocations_in_100_calls([&] { pool.execute(add); });  // Starts the worker and the queue.
    CHECK(count_allocations_in_100_calls([&] { pool.execute(add); }) == 0);
    CHECK(sum == 600);
    CHECK(count_allocations_in_100_calls(
              [&] { pool.submit([] { return std::string("short"); }).get(); }) <= 100);
    CHECK(count_allocations_in_100_calls([&] { pool.execute(tracked_task{tracked()}); }) >= 100);
    const auto shared = std::make_shared<int>();
    CHECK(count_allocations_in_100_calls([&] { pool.execute([capture = shared] {}); }) <= 100);
}

template <class Task>
static void check_relocation_uses_move_constructor() {
    bobbin::thread_pool pool(make_single_thread_config(1));
    worker_blocker blocker(pool);
    auto queued = pool.submit(Task());
    Task rejected;
    CHECK(pool.try_execute(std::move(rejected)) == status::full);
    CHECK(rejected() == 6);
    blocker.release();
    CHECK(queued.get() == 6);
    CHECK(tracked::live_count == 1);
}

TEST(callable_relocation_uses_move_constructor) {
    check_relocation_uses_move_constructor<self_referential_task<false>>();
    check_relocation_uses_move_constructor<self_referential_task<true>>();
}

TEST(task_exception_reaches_future_hook_and_statistics) {
    std::vector<int> observed;
    bobbin::hooks hooks;
    hooks.on_exception = [&](std::exception_ptr exception) {
        observed.push_back(get_exception_id(exception));
    };
    bobbin::thread_pool pool(1, hooks);
    const auto make_throwing_task = [](int id) { return [id] { throw test_exception{id}; }; };

    pool.execute(make_throwing_task(1));
    pool.submit(make_throwing_task(2));
    auto future = pool.submit(make_throwing_task(3));
    CHECK(future.wait() == status::failed);
    CHECK(future.code() == bobbin::exception_code);
    CHECK_THROWS_ID(future.get(), 3);
    CHECK(!future.valid());
    pool.wait_idle();
    CHECK(observed == std::vector<int>{1, 2, 3});
    CHECK(pool.stats().failed == 3);
    CHECK(pool.stats().threads_started == 1);
}

TEST(caller_runs_exception_reaches_hook_instead_of_submitter) {
    int observed = 0;
    bobbin::hooks hooks;
    hooks.on_exception = [&](std::exception_ptr exception) {
        observed = get_exception_id(exception);
    };
    auto config = make_single_thread_config(0);
    config.rejection = bobbin::rejection::caller_runs;
    bobbin::thread_pool pool(config, hooks);
    const worker_blocker blocker(pool);
    pool.execute([] { throw test_exception{4}; });
    CHECK(observed == 4);
}

TEST(unstarted_task_reports_status_and_destroys_captures) {
    bobbin::thread_pool pool(make_single_thread_config(2));
    worker_blocker blocker(pool);

    auto cancelled = pool.submit(tracked_task{});
    CHECK(cancelled.cancel());
    CHECK(tracked::live_count == 0);
    CHECK_ERROR(cancelled.get(), status::cancelled, "cancelled");

    bobbin::task_options deadline_options;
    deadline_options.deadline = 1ms;
    auto expired = pool.submit(tracked_task{}, deadline_options);
    CHECK_ERROR(expired.get(), status::expired, "deadline");
    CHECK(tracked::live_count == 0);

    bobbin::task_options discard_options;
    discard_options.rejection = bobbin::rejection::discard_oldest;
    auto discarded = pool.submit(tracked_task{});
    pool.execute(tracked_task{});
    auto stopped = pool.submit(tracked_task{}, discard_options);
    CHECK_ERROR(discarded.get(), status::discarded, "discarded");
    CHECK(tracked::live_count == 2);

    CHECK(pool.shutdown_now() == 2);
    CHECK(tracked::live_count == 0);
    CHECK_ERROR(stopped.get(), status::cancelled, "never ran");
}

TEST(captures_are_destroyed_before_wait_returns) {
    bobbin::thread_pool pool(1);
    auto failed = pool.submit([capture = tracked()] { throw test_exception{1}; });
    auto succeeded = pool.submit([capture = tracked()] {});
    CHECK(failed.wait() == status::failed);
    CHECK(succeeded.wait() == status::ok);
    CHECK(tracked::live_count == 0);
}

TEST(rejected_callable_is_unchanged) {
    bobbin::thread_pool pool(make_single_thread_config(0));
    auto lambda = [capture = tracked(8)] { return capture.id(); };
    std::function<int()> function = [text = std::string(50, 'x')] { return int(text.size()); };
    worker_blocker blocker(pool);
    CHECK(pool.try_execute(std::move(lambda)) == status::full);
    const auto [rejected_status, empty] = pool.try_submit(std::move(lambda));
    CHECK(rejected_status == status::full && !empty.valid());
    CHECK_ERROR(pool.submit(std::move(function)), status::full);
    CHECK(tracked::live_count == 1);
    blocker.release();
    CHECK(pool.submit(std::move(lambda)).get() == 8);
    CHECK(pool.submit(std::move(function)).get() == 50);
}

TEST(unread_value_is_destroyed_once_by_task_or_future) {
    bobbin::thread_pool pool(1);
    worker_blocker blocker(pool);
    pool.submit(tracked_task{});
    auto future = pool.submit(tracked_task{});
    blocker.release();
    pool.wait_idle();
    CHECK(tracked::live_count == 1);
    future = {};
    CHECK(tracked::live_count == 0);

    // Each assignment destroys a future concurrently with the completion of its task.
    for (int iteration = 0; iteration < 20'000; ++iteration) {
        future = pool.submit([iteration] { return iteration % 16 ? tracked() : throw tracked(); });
    }
}

TEST(interrupted_task_discards_its_value) {
    bobbin::thread_pool pool(1);
    latch started;
    auto task = pool.submit([&] {
        CHECK(!bobbin::this_task::interrupted());
        started.open();
        CHECK(!bobbin::this_task::sleep_for(bobbin::forever));
        CHECK(bobbin::this_task::interrupted());
        return tracked();
    });
    started.wait();
    CHECK(!task.cancel(true));
    CHECK_ERROR(task.get(), status::interrupted, "interrupted");
    CHECK(tracked::live_count == 0);
}

TEST(error_carries_code_from_this_task_fail) {
    bobbin::thread_pool pool(1);
    auto task = pool.submit([] { bobbin::this_task::fail(17); });
    int code = 0;
    try {
        task.get();
    } catch (const bobbin::error& error) {
        code = error.code();
        CHECK(std::strstr(error.what(), "code 17"));
    }
    CHECK(code == 17);
}

TEST(thread_exit_fails_task_and_destroys_callable) {
    bobbin::thread_pool pool(1);
    auto task = pool.submit([capture = tracked()] { exit_thread(nullptr); });
    CHECK_ERROR(task.get(), status::failed, "exited its thread");
    CHECK(tracked::live_count == 0);
    pool.execute([] { exit_thread(nullptr); });
    CHECK(pool.submit(return_42).get() == 42);
    CHECK(pool.stats().failed == 2);
}

TEST(timed_out_wait_keeps_future_valid) {
    auto pool = std::make_unique<bobbin::thread_pool>(1);
    worker_blocker blocker(*pool);
    auto task = pool->submit(return_42);
    CHECK(!task.ready());
    CHECK(task.wait_for(0.5ms) == status::timeout);
    CHECK(task.wait_until(std::chrono::system_clock::now() + 1ms) == status::timeout);
    blocker.release();
    CHECK(task.wait_until(
              std::chrono::time_point<std::chrono::steady_clock, std::chrono::hours>::max()) ==
          status::ok);
    pool.reset();
    CHECK(task.ready());
    CHECK(task.get() == 42);
    CHECK_ERROR(task.get(), status::invalid);
}

TEST(get_on_own_future_throws_deadlock_and_keeps_future_valid) {
    bobbin::thread_pool pool(1);
    latch stored;
    bobbin::future<int> own_future;
    own_future = pool.submit([&] {
        stored.wait();
        CHECK_ERROR(own_future.get(), status::deadlock);
        return 6;
    });
    stored.open();
    pool.wait_idle();
    CHECK(own_future.get() == 6);
}

static int fibonacci(bobbin::thread_pool& pool, int n) {
    if (n < 2) return n;
    auto first = pool.submit([&pool, n] { return fibonacci(pool, n - 1); });
    return fibonacci(pool, n - 2) + first.get();
}

TEST(nested_futures_finish_on_one_thread) {
    bobbin::thread_pool pool(1);
    CHECK(fibonacci(pool, 15) == 610);
}

TEST(done_callback_receives_each_final_status_once) {
    std::vector<status> final_statuses;
    int reported_id = 0;
    bobbin::hooks hooks;
    hooks.on_exception = [&](std::exception_ptr exception) {
        reported_id = get_exception_id(exception);
    };
    bobbin::thread_pool pool(make_single_thread_config(2), hooks);
    const auto task = bobbin::with_done(
        return_42, [&](status final_status) { final_statuses.push_back(final_status); });
    worker_blocker blocker(pool);
    pool.execute(task);
    auto cancelled = pool.submit(task);
    CHECK(pool.try_execute(task) == status::full);
    cancelled.cancel();
    blocker.release();
    pool.wait_idle();
    CHECK(final_statuses == std::vector<status>{status::cancelled, status::ok});

    CHECK(pool.submit(bobbin::with_done(tracked_task{tracked(2)},
                                        [](status) { throw test_exception{5}; }))
              .get()
              .id() == 2);
    CHECK(reported_id == 5);
}

TEST(queued_tasks_run_in_priority_order) {
    bobbin::thread_pool pool(1);
    std::string order;
    worker_blocker blocker(pool);
    const auto add = [&](char letter, bobbin::priority priority) {
        pool.execute([&order, letter] { order += letter; }, {priority});
    };
    add('l', bobbin::priority::low);
    add('n', bobbin::priority::normal);
    add('h', bobbin::priority::high);
    blocker.release();
    pool.wait_idle();
    CHECK(order == "hnl");
}

TEST(submit_to_full_pool_waits_for_admit_timeout) {
    bobbin::thread_pool pool(make_single_thread_config(0));
    const worker_blocker blocker(pool);
    bobbin::task_options timeout_options;
    timeout_options.admit_timeout = 5ms;
    const auto start = std::chrono::steady_clock::now();
    CHECK(pool.try_execute(return_42, timeout_options) == status::full);
    CHECK(std::chrono::steady_clock::now() - start >= 5ms);
}

TEST(execute_batch_runs_elements_in_place_and_returns_accepted_count) {
    struct counting_task {
        int run_count = 0;
        void operator()() { ++run_count; }
    };
    bobbin::thread_pool pool(make_single_thread_config(3));
    std::vector<counting_task> batch;
    pool.execute_batch(batch);
    batch.resize(5);
    worker_blocker blocker(pool);
    const auto [rejected_status, accepted_count] = pool.try_execute_batch(batch);
    CHECK(rejected_status == status::full && accepted_count == 3);
    blocker.release();
    pool.wait_idle();
    for (std::size_t i = 0; i < batch.size(); ++i) CHECK(batch[i].run_count == (i < 3));
}

TEST(get_all_waits_for_every_task_before_throwing) {
    bobbin::thread_pool pool(1);
    const auto submit_four_tasks = [&](int failing_index) {
        std::vector<bobbin::future<int>> futures;
        for (int i = 0; i < 4; ++i) {
            futures.push_back(pool.after(
                i * 2ms, [=] { return i == failing_index ? throw test_exception{i} : i; }));
        }
        return futures;
    };
    CHECK_THROWS_ID(bobbin::get_all(submit_four_tasks(0)), 0);
    CHECK(pool.stats().completed == 3);
    CHECK(bobbin::get_all(submit_four_tasks(-1)) == std::vector<int>{0, 1, 2, 3});
    CHECK(bobbin::wait_all(submit_four_tasks(2)) == status::failed);
}

TEST(copy_exception_from_rejected_callable_propagates) {
    bobbin::thread_pool pool(1);
    bobbin::completion_queue<int> queue(pool);
    bobbin::first_success<int> race(pool);
    pool.shutdown();
    // Fails each copy in turn, until the submit makes fewer copies than that.
    const auto fail_each_copy = [](const auto& submit) {
        for (int failing_copy = 1;; ++failing_copy) {
            int remaining_copies = -1;
            auto callable = [text = std::string("short"), owned = tracked(4),
                             copied = throwing_copy(remaining_copies)] {
                return owned.id() + static_cast<int>(text.size());
            };
            remaining_copies = failing_copy;
            const int id =
                catch_exception_id([&] { CHECK(submit(std::move(callable)) == status::shutdown); });
            CHECK(tracked::live_count == 2 && id == (remaining_copies > 0 ? -1 : 9));
            if (id == 9) continue;
            CHECK(failing_copy > 2 && callable() == 9);
            return;
        }
    };
    fail_each_copy([&](auto&& callable) { return pool.try_execute(std::move(callable)); });
    fail_each_copy(
        [&](auto&& callable) { return queue.try_submit(0, std::move(callable)).status; });
    fail_each_copy([&](auto&& callable) { return race.try_submit(std::move(callable)); });
    CHECK(queue.pending() == 0);
}

TEST(rejected_callable_keeps_a_capture_that_registers_its_address) {
    bobbin::thread_pool pool(1);
    pool.shutdown();
    auto callable = [registrant = address_registrant()] { return registrant.is_registered(); };
    CHECK(pool.try_execute(std::move(callable)) == status::shutdown && callable());
    address_registrant::remaining_copies = 1;
    CHECK_THROWS_ID(static_cast<void>(pool.try_execute(std::move(callable))), 3);
    CHECK(callable() && address_registrant::addresses.size() == 1);
}

TEST(rejected_callable_keeps_a_container_of_move_only_elements) {
    bobbin::thread_pool pool(1);
    pool.shutdown();
    auto callable = [elements = std::deque<tracked>(3)] { return elements.size(); };
    CHECK(pool.try_execute(std::move(callable)) == status::shutdown && callable() == 3);
}
