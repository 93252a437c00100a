// Built by each compiler, in each standard, with and without exceptions. Instantiates every
// template and prints the line number of each failed check.
#include <bobbin.hpp>

int multiply_in_second_unit(bobbin::thread_pool& pool, int value);

using bobbin::status;
using namespace std::chrono_literals;

static int failure_count = 0;

static void check(bool condition, int line = __builtin_LINE()) {
    if (!condition) failure_count += std::printf("%s:%d check failed\n", __FILE__, line) > 0;
}

struct alignas(64) overaligned {
    int value;
};

static int return_one() { return 1; }

// Unlike a lambda, a function gives the templates that it instantiates external linkage.
static int get_length(int first, int last) { return last - first; }

static void check_tasks(bobbin::thread_pool& pool) {
    std::atomic<int> sum{0};
    const auto add = [&sum] { ++sum; };
    const decltype(add) batch[] = {add, add};
    pool.execute(add);
    pool.execute([] {});
    pool.execute([&sum, zero = 0] { sum += zero; });
    pool.execute([&sum, owned = std::make_unique<int>(1)] { sum += *owned; },
                 {bobbin::priority::high});
    pool.execute_batch(batch);
    pool.parallel_for(0, std::size_t{2}, [&](std::size_t) { ++sum; });
    check(pool.try_parallel_for(-1, 1, [&](int first, int last) { sum += last - first; }) ==
          status::ok);
    pool.wait_idle();
    check(sum == 8);

    std::vector<bobbin::future<std::atomic<int>&>> references;
    references.push_back(pool.submit([&]() -> auto& { return sum; }));
    check(&bobbin::get_all(std::move(references))[0].get() == &sum);
    check(pool.after(1us, [] { return overaligned{3}; }).get().value == 3);
    check(multiply_in_second_unit(pool, 4) == 8);

    auto timer = pool.every(1ms, [] { bobbin::this_task::fail(1); });
    check(timer.wait_for(bobbin::forever) == status::failed && timer.try_stop() == status::failed);
}

static void check_task_sets(bobbin::thread_pool& pool) {
    bobbin::group group(pool);
    group.execute(return_one);
    group.wait();

    bobbin::first_success<int> race(pool);
    race.submit(return_one);
    check(race.get() == 1);

    bobbin::completion_queue<int> queue(pool);
    const auto ticket = queue.submit(0, return_one);
    check(queue.next().get() == 1);
    check(ticket.wait_until(std::chrono::steady_clock::time_point::max()) == status::ok);
}

static void check_fork_join(bobbin::pool_ref pool) {
    const auto values = pool.join(return_one, [] { return overaligned{2}; });
    check(values.first == 1 && values.second.value == 2);
    check(pool.try_join([] {}, return_one).value->second == 1);

    int sum = 0;
    pool.parallel_for_slots(0, 4, 1, [&](int slot, int index) { sum += slot + index; });
    check(sum == 6);

    check(pool.parallel_reduce(0, 9, 0, get_length, std::plus<>()) == 9);
    check(pool.try_parallel_reduce(0, 9, 0, get_length, std::plus<>(), 2).value == 9);
}

#if __cplusplus >= 202002L
// gcc 12 reports this warning for the code that it generates for any coroutine.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wzero-as-null-pointer-constant"
static bobbin::future<int> await_one(bobbin::pool_ref pool) {
    co_await pool.schedule();
    co_return co_await pool.submit(return_one);
}
#pragma GCC diagnostic pop
#endif

static void check_composition(bobbin::pool_ref pool) {
    const bobbin::strand strand(pool);
    bobbin::promise<int> promise;
    const auto shared = promise.get_future().share();
    auto all = bobbin::when_all(pool, shared.then(strand, [](int value) { return value + 1; }),
                                strand.submit([] {}).then(pool, return_one));
    check(promise.set_value(1) && all.get() == std::tuple(2, 1));
    check(bobbin::when_any(shared, shared).get().futures[1].get() == 1);
#if __cplusplus >= 202002L
    check(await_one(pool).get() == 1);
#endif
}

int main() {
    bobbin::hooks hooks;
    hooks.make_local = [](int) { return 2; };
#if __cplusplus >= 202002L
    bobbin::thread_pool pool({.max_threads = 2, .keep_alive = 1.5s}, hooks);
#else
    bobbin::thread_pool pool(2, hooks);
#endif
    check_tasks(pool);
    check_task_sets(pool);
    check_fork_join(pool);
    check_composition(pool);
    check(!pool.workers().empty() && !pool.metrics().empty());
    pool.shutdown();
    check(pool.try_submit(return_one).status == status::shutdown);
    return failure_count;
}
