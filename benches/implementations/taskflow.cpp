// Taskflow: the executor's async and silent_async, for_each_by_index, task groups and graphs.
#include <taskflow/taskflow.hpp>
// The algorithm headers must follow the core header.
#include <taskflow/algorithm/for_each.hpp>

#include <ranges>
#include <span>

#include "adapter.hpp"

struct hooks : tf::ObserverInterface {
    void set_up(size_t) override {}
    void on_entry(tf::WorkerView, tf::TaskView) override { count_hook(); }
    void on_exit(tf::WorkerView, tf::TaskView) override { count_hook(); }
};

static std::optional<tf::Executor> executor;
static bool uses_dynamic_graph;

void print_version() { std::puts(tf::version()); }

uint32_t pool_get_features() { return HOOKS | JOINS_THREADS | DYNAMIC_GRAPH; }

void pool_open(const pool_spec *spec) {
    executor.emplace(spec->workers);
    uses_dynamic_graph = spec->features & DYNAMIC_GRAPH;
    if (spec->features & HOOKS) executor->make_observer<hooks>();
}

void pool_close() { executor.reset(); }

void pool_execute(task_fn fn, void *arg) {
    executor->silent_async([=] { fn(arg); });
}

void pool_execute_copy(task_fn fn, const void *data, size_t size) {
    execute_capturing(fn, data, size, [](auto task) { executor->silent_async(task); });
}

static std::future<size_t> submit(value_fn fn, size_t index) {
    return executor->async([=] { return fn(index); });
}

size_t pool_call(value_fn fn, size_t index) { return submit(fn, index).get(); }

size_t pool_sum_futures(value_fn fn, size_t count) { return sum_futures(fn, count, submit); }

void pool_run_group(task_fn fn, size_t count) {
    for (size_t i = 0; i < count; i++) pool_execute(fn, reinterpret_cast<void *>(i));
    executor->wait_for_all();
}

void pool_run_loop(range_fn body, size_t count, int32_t) {
    tf::Taskflow flow;
    flow.for_each_by_index(tf::IndexRange<size_t>(0, count, 1),
                           [=](const auto &range) { body(nullptr, range.begin(), range.end()); });
    executor->run(flow).wait();
}

void pool_enter(task_fn fn, void *arg) {
    executor->async([=] { fn(arg); }).get();
}

void pool_join(task_fn left_fn, void *left_arg, task_fn right_fn, void *right_arg) {
    tf::TaskGroup group = executor->task_group();
    group.silent_async([=] { right_fn(right_arg); });
    left_fn(left_arg);
    group.corun();
}

// Builds the whole graph, then runs it.
static void run_static_graph(task_fn fn, const graph_node *nodes, size_t count) {
    tf::Taskflow flow;
    std::vector<tf::Task> tasks;
    tasks.reserve(count);
    for (size_t i = 0; i < count; i++) {
        tasks.push_back(flow.emplace([=] { fn(reinterpret_cast<void *>(i)); }));
        for (size_t j = 0; j < nodes[i].dependency_count; j++)
            tasks[i].succeed(tasks[nodes[i].dependencies[j]]);
    }
    executor->run(flow).wait();
}

// Runs each task as soon as it is ready, while later ones are still being submitted.
static void run_dynamic_graph(task_fn fn, const graph_node *nodes, size_t count) {
    std::vector<tf::AsyncTask> tasks;
    tasks.reserve(count);
    for (size_t i = 0; i < count; i++) {
        // A view, because copying a handle updates its reference count.
        auto dependencies =
            std::span(nodes[i].dependencies, nodes[i].dependency_count) |
            std::views::transform([&](uint32_t index) -> tf::AsyncTask & { return tasks[index]; });
        tasks.push_back(executor->silent_dependent_async([=] { fn(reinterpret_cast<void *>(i)); },
                                                         dependencies.begin(), dependencies.end()));
    }
    executor->wait_for_all();
}

void pool_run_graph(task_fn fn, const graph_node *nodes, size_t count) {
    (uses_dynamic_graph ? run_dynamic_graph : run_static_graph)(fn, nodes, count);
}
