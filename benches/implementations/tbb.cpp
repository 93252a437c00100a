// oneTBB: task_arena::enqueue from outside, and its parallel algorithms inside the arena.
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_invoke.h>
#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/parallel_reduce.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <oneapi/tbb/version.h>

#include <deque>
#include <functional>
#include <future>

#include "adapter.hpp"

static std::optional<tbb::global_control> thread_limit;
static std::optional<tbb::task_arena> arena;
static std::optional<tbb::task_group> nested_group;

void print_version() { std::printf("%d.%d\n", TBB_VERSION_MAJOR, TBB_VERSION_MINOR); }

void pool_open(const pool_spec *spec) {
    // The limit includes the calling thread, and defaults to the number of cores.
    thread_limit.emplace(tbb::global_control::max_allowed_parallelism, spec->workers + 1);
    arena.emplace(static_cast<int>(spec->workers), spec->caller_participates ? 1 : 0);
    arena->initialize();
    nested_group.emplace();
}

void pool_close() {
    arena->execute([] { nested_group->wait(); });
    nested_group.reset();
    arena.reset();
    thread_limit.reset();
}

void pool_execute(task_fn fn, void *arg) {
    arena->enqueue([=] { fn(arg); });
}

void pool_execute_nested(task_fn fn, void *arg) {
    nested_group->run([=] { fn(arg); });
}

void pool_execute_copy(task_fn fn, const void *data, size_t size) {
    execute_capturing(fn, data, size, [](auto task) { arena->enqueue(task); });
}

static std::future<size_t> submit(value_fn fn, size_t index) {
    struct task {
        mutable std::promise<size_t> promise; // oneTBB calls a task through a const reference
        value_fn fn;
        size_t index;
        void operator()() const { promise.set_value(fn(index)); }
    };
    std::promise<size_t> promise;
    auto future = promise.get_future();
    arena->enqueue(task{std::move(promise), fn, index});
    return future;
}

size_t pool_call(value_fn fn, size_t index) { return submit(fn, index).get(); }

size_t pool_sum_futures(value_fn fn, size_t count) { return sum_futures(fn, count, submit); }

size_t pool_fork_join(value_fn fn, size_t left, size_t right) {
    tbb::task_group group;
    group.run([&] { left = fn(left); });
    right = fn(right);
    group.wait();
    return left + right;
}

void pool_run_group(task_fn fn, size_t count) {
    arena->execute([=] {
        tbb::task_group group;
        for (size_t i = 0; i < count; i++) group.run([=] { fn(reinterpret_cast<void *>(i)); });
        group.wait();
    });
}

void pool_run_loop(range_fn body, size_t count, int32_t) {
    arena->execute([=] {
        tbb::parallel_for(tbb::blocked_range<size_t>(0, count),
                          [=](const auto &range) { body(nullptr, range.begin(), range.end()); });
    });
}

double pool_reduce(sum_fn sum_range, size_t count) {
    return arena->execute([=] {
        return tbb::parallel_reduce(
            tbb::blocked_range<size_t>(0, count), 0.0,
            [=](const auto &range, double sum) {
                return sum + sum_range(range.begin(), range.end());
            },
            std::plus<>());
    });
}

void pool_enter(task_fn fn, void *arg) {
    arena->execute([=] { fn(arg); });
}

void pool_join(task_fn left_fn, void *left_arg, task_fn right_fn, void *right_arg) {
    // parallel_invoke runs its last argument on the calling thread.
    tbb::parallel_invoke([=] { right_fn(right_arg); }, [=] { left_fn(left_arg); });
}

uint64_t pool_compute_fibonacci(uint64_t index) {
    if (index < 2) return index;
    uint64_t left, right;
    tbb::parallel_invoke([&] { right = pool_compute_fibonacci(index - 2); },
                         [&] { left = pool_compute_fibonacci(index - 1); });
    return left + right;
}

void pool_run_graph(task_fn fn, const graph_node *nodes, size_t count) {
    using tbb::flow::continue_msg;
    arena->execute([=] {
        tbb::flow::graph graph;
        std::deque<tbb::flow::continue_node<continue_msg>> tasks;
        for (size_t i = 0; i < count; i++) {
            tasks.emplace_back(graph, [=](continue_msg) { fn(reinterpret_cast<void *>(i)); });
            for (size_t j = 0; j < nodes[i].dependency_count; j++)
                tbb::flow::make_edge(tasks[nodes[i].dependencies[j]], tasks[i]);
        }
        for (size_t i = 0; i < count; i++)
            if (nodes[i].dependency_count == 0) tasks[i].try_put(continue_msg());
        graph.wait_for_all();
    });
}

void pool_run_pipeline(value_fn transform, task_fn consume, size_t count, size_t window) {
    using mode = tbb::filter_mode;
    size_t next_index = 0;
    const auto source = [&](tbb::flow_control &control) {
        if (next_index == count) control.stop();
        return next_index < count ? next_index++ : 0;
    };
    const auto sink = [=](size_t value) { consume(reinterpret_cast<void *>(value)); };
    arena->execute([&] {
        tbb::parallel_pipeline(window, tbb::make_filter<void, size_t>(mode::serial_in_order, source),
                               tbb::make_filter<size_t, size_t>(mode::parallel, transform),
                               tbb::make_filter<size_t, void>(mode::serial_in_order, sink));
    });
}
