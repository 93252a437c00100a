// folly: CPUThreadPoolExecutor, linked with jemalloc, with folly's own futures.
#include <folly/executors/CPUThreadPoolExecutor.h>
#include <folly/executors/SerialExecutor.h>
#include <folly/executors/task_queue/LifoSemMPMCQueue.h>
#include <folly/futures/Future.h>

#include "adapter.hpp"

using Executor = folly::CPUThreadPoolExecutor;
using BlockingQueue = folly::LifoSemMPMCQueue<Executor::CPUTask, folly::QueueBehaviorIfFull::BLOCK>;

struct Hooks : Executor::TaskObserver {
    void taskDequeued(const Executor::DequeuedTaskInfo &) noexcept override { count_hook(); }
    void taskProcessed(const Executor::ProcessedTaskInfo &) noexcept override { count_hook(); }
};

static std::optional<Executor> executor;

void print_version() { std::puts(PACKAGE_VERSION); }

uint32_t pool_get_features() { return BOUNDED | PRIORITIES | HOOKS | ELASTIC | JOINS_THREADS; }

static std::unique_ptr<folly::BlockingQueue<Executor::CPUTask>> make_queue(const pool_spec *spec) {
    if (spec->features & BOUNDED) return std::make_unique<BlockingQueue>(spec->capacity);
    if (spec->features & PRIORITIES) return Executor::makeDefaultPriorityQueue(3);
    return Executor::makeDefaultQueue();
}

void pool_open(const pool_spec *spec) {
    size_t min_threads = spec->features & ELASTIC ? 0 : spec->workers;
    executor.emplace(std::pair(spec->workers, min_threads), make_queue(spec));
    if (spec->features & HOOKS) executor->addTaskObserver(std::make_unique<Hooks>());
}

void pool_close() {
    executor->join();
    executor.reset();
}

void pool_execute(task_fn fn, void *arg) {
    executor->add([=] { fn(arg); });
}

void pool_execute_with_priority(task_fn fn, void *arg, int32_t priority) {
    executor->addWithPriority([=] { fn(arg); }, static_cast<int8_t>(priority));
}

void pool_execute_copy(task_fn fn, const void *data, size_t size) {
    execute_capturing(fn, data, size, [](auto task) { executor->add(task); });
}

// A plain promise is cheaper than folly::via, which also creates a continuation.
static folly::SemiFuture<size_t> submit(value_fn fn, size_t index) {
    auto [promise, future] = folly::makePromiseContract<size_t>();
    executor->add([=, promise = std::move(promise)]() mutable { promise.setValue(fn(index)); });
    return std::move(future);
}

size_t pool_call(value_fn fn, size_t index) { return submit(fn, index).get(); }

size_t pool_sum_futures(value_fn fn, size_t count) { return sum_futures(fn, count, submit); }

static std::vector<folly::Executor::KeepAlive<folly::SerialExecutor>> strands;

void pool_create_strands(size_t count) {
    while (strands.size() < count)
        strands.push_back(folly::SerialExecutor::create(folly::getKeepAliveToken(*executor)));
}

void pool_execute_in_strand(size_t strand, task_fn fn, void *arg) {
    strands[strand]->add([=] { fn(arg); });
}

void pool_free_strands() { strands.clear(); }

size_t pool_chain_continuations(value_fn fn, size_t count) {
    auto future = folly::via(&*executor, [=] { return fn(0); });
    for (size_t i = 1; i < count; i++)
        future = std::move(future).thenValue([=](size_t value) { return fn(value); });
    return std::move(future).get();
}
