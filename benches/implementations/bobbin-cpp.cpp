// bobbin through bobbin.hpp and the shared library, with lambdas as tasks.
#include <bobbin.hpp>
#include <deque>
#include <functional>

#include "adapter.hpp"

using std::chrono::nanoseconds;

alignas(128) static std::optional<bobbin::thread_pool> pool;
static std::vector<bobbin::future<void>> timers;
static std::vector<bobbin::strand> strands;

struct call {
    task_fn fn;
    void *arg;
    void operator()() const { fn(arg); }
};

static call make_call(task_fn fn, size_t index) { return {fn, reinterpret_cast<void *>(index)}; }

void print_version() { std::puts(bobbin_version()); }

uint32_t pool_get_features() { return UINT32_MAX; }

void pool_open(const pool_spec *spec) {
    bobbin::config config;
    bobbin::hooks hooks;
    config.max_threads = static_cast<int32_t>(spec->workers);
    if (spec->features & ELASTIC) config.core_threads = 0;
    if (spec->spin_ns) config.spin = nanoseconds(spec->spin_ns);
    if (spec->features & (BOUNDED | HAND_OFF)) {
        config.queue_capacity = spec->capacity;
        config.rejection = bobbin::rejection::block;
    }
    if (spec->features & CALLER_RUNS) config.rejection = bobbin::rejection::caller_runs;
    config.measure_latency = spec->features & MEASURE_LATENCY;
    if (spec->features & HOOKS) {
        hooks.before_task = [] { count_hook(); };
        hooks.after_task = [](bobbin::status) { count_hook(); };
    }
    pool.emplace(config, std::move(hooks));
    if (spec->features & TRACING) pool->start_trace(TRACE_EVENT_COUNT);
}

void pool_close() { pool.reset(); }

void pool_execute(task_fn fn, void *arg) {
    pool->execute([=] { fn(arg); });
}

void pool_execute_with_priority(task_fn fn, void *arg, int32_t priority) {
    using level = bobbin::priority;
    static constexpr level levels[] = {level::low, level::normal, level::high};
    bobbin::task_options options;
    options.priority = levels[priority + 1];
    pool->execute(call{fn, arg}, options);
}

void pool_execute_with_option(task_fn fn, void *arg, int32_t option) {
    const auto done = [](bobbin::status) { count_hook(), count_hook(); };
    if (option == DONE_CALLBACK) return pool->execute(bobbin::with_done(call{fn, arg}, done));
    bobbin::task_options options;
    if (option == DEADLINE) options.deadline = std::chrono::hours(1);
    if (option == DELAY)
        options.delay = nanoseconds(get_timer_delay_ns(reinterpret_cast<size_t>(arg)));
    pool->execute(call{fn, arg}, options);
}

void pool_execute_copy(task_fn fn, const void *data, size_t size) {
    execute_capturing(fn, data, size, [](auto task) { pool->execute(task); });
}

// A batch's callables must outlive their tasks. They are reused from the next pass, which
// starts again at index 0.
void pool_execute_batch(task_fn fn, void *const *args, size_t count) {
    static std::deque<std::vector<call>> batches;
    static size_t next;
    if (args[0] == nullptr) next = 0;
    if (next == batches.size()) batches.emplace_back();
    auto &batch = batches[next++];
    batch.resize(count);
    for (size_t i = 0; i < count; i++) batch[i] = {fn, args[i]};
    pool->execute_batch(batch);
}

static bobbin::future<size_t> submit(value_fn fn, size_t index) {
    return pool->submit([=] { return fn(index); });
}

size_t pool_call(value_fn fn, size_t index) { return submit(fn, index).get(); }

size_t pool_sum_futures(value_fn fn, size_t count) { return sum_futures(fn, count, submit); }

size_t pool_sum_completions(value_fn fn, size_t count, size_t window) {
    bobbin::completion_queue<size_t> queue(*pool);
    size_t sum = 0;
    for (size_t i = 0; i < count + window; i++) {
        if (i >= window) sum += queue.next().get();
        if (i < count) queue.submit(i, [=] { return fn(i); });
    }
    return sum;
}

size_t pool_fork_join(value_fn fn, size_t left, size_t right) {
    auto future = submit(fn, left);
    const size_t value = fn(right);
    return value + future.get();
}

void pool_run_group(task_fn fn, size_t count) {
    bobbin::group group(*pool);
    for (size_t i = 0; i < count; i++) group.execute(make_call(fn, i));
    group.wait();
}

void pool_run_burst(task_fn fn, size_t count) {
    for (size_t i = 0; i < count; i++) pool->execute(make_call(fn, i));
    pool->wait_idle();
}

void pool_run_loop(range_fn body, size_t count, int32_t) {
    pool->parallel_for(size_t{0}, count, [=](size_t from, size_t to) { body(nullptr, from, to); });
}

void pool_set_timers(task_fn fn, size_t count) {
    timers.reserve(count);
    for (size_t i = 0; i < count; i++)
        timers.push_back(pool->after(nanoseconds(get_timer_delay_ns(i)), make_call(fn, i)));
}

size_t pool_cancel_timers() {
    size_t cancelled = 0;
    for (auto &timer : std::exchange(timers, {})) cancelled += std::exchange(timer, {}).cancel();
    return cancelled;
}

double pool_reduce(sum_fn sum_range, size_t count) {
    return pool->parallel_reduce(size_t{0}, count, 0.0, sum_range, std::plus<>());
}

void pool_enter(task_fn fn, void *arg) { pool->submit(call{fn, arg}).get(); }

void pool_join(task_fn left_fn, void *left_arg, task_fn right_fn, void *right_arg) {
    pool->join(call{left_fn, left_arg}, call{right_fn, right_arg});
}

uint64_t pool_compute_fibonacci(uint64_t index) {
    if (index < 2) return index;
    const auto [left, right] = pool->join([=] { return pool_compute_fibonacci(index - 1); },
                                          [=] { return pool_compute_fibonacci(index - 2); });
    return left + right;
}

void pool_run_graph(task_fn fn, const graph_node *nodes, size_t count) {
    std::vector<bobbin::future<void>> futures;
    futures.reserve(count);
    bobbin::task_options options;
    for (size_t i = 0; i < count; i++) {
        options.dependencies.clear();
        for (size_t j = 0; j < nodes[i].dependency_count; j++)
            options.dependencies.emplace_back(futures[nodes[i].dependencies[j]]);
        futures.push_back(pool->submit(make_call(fn, i), options));
    }
    for (size_t i = 0; i < count; i++) {
        auto future = std::move(futures[i]);
        if (!nodes[i].has_dependents) future.get();
    }
}

void pool_create_strands(size_t count) {
    for (size_t i = 0; i < count; i++) strands.emplace_back(*pool);
}

void pool_execute_in_strand(size_t strand, task_fn fn, void *arg) {
    strands[strand].execute(call{fn, arg});
}

void pool_free_strands() { strands.clear(); }

void pool_run_pipeline(value_fn transform, task_fn consume, size_t count, size_t window) {
    bobbin::completion_queue<size_t> queue(*pool, window, bobbin::delivery_order::submit);
    for (size_t i = 0; i < count + window; i++) {
        if (i >= window) consume(reinterpret_cast<void *>(queue.next().get()));
        if (i < count) queue.submit(i, [=] { return transform(i); });
    }
}

size_t pool_chain_continuations(value_fn fn, size_t count) {
    auto future = submit(fn, 0);
    for (size_t i = 1; i < count; i++)
        future = future.then(*pool, [=](size_t value) { return fn(value); });
    return future.get();
}
