// Pool state, statistics and worker listings.
#ifndef BOBBIN_MONITORING_HPP
#define BOBBIN_MONITORING_HPP

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "error.hpp"

namespace bobbin {

enum class pool_state : std::int32_t {
    running = BOBBIN_STATE_RUNNING,
    shutdown = BOBBIN_STATE_SHUTDOWN,
    stop = BOBBIN_STATE_STOP,
    tidying = BOBBIN_STATE_TIDYING,
    terminated = BOBBIN_STATE_TERMINATED,
};

using stats = bobbin_stats;

struct worker_info {
    int index;
    std::int64_t thread_id;  ///< The kernel thread ID, as shown by top and gdb.
    std::uint64_t completed;
    bobbin_task_fn fn;  ///< Null while idle. The symbol names the callable's type.
    const char* label;  ///< The running task's label, or null.
    std::optional<std::chrono::nanoseconds> age;  ///< Run time so far; needs measure_latency.

    bool busy() const noexcept { return fn != nullptr; }
};

struct latency {
    std::chrono::nanoseconds wait;
    std::chrono::nanoseconds run;
};

namespace detail {

// Both functions retry with a larger buffer, because the required size can grow between calls.

inline std::vector<worker_info> list_workers(bobbin_pool* pool) {
    std::vector<bobbin_worker_info> raw;
    std::size_t count = 16;
    while (count > raw.size()) {
        raw.resize(2 * count);
        check_status(bobbin_pool_workers(pool, raw.data(), sizeof raw[0], raw.size(), &count));
    }
    raw.resize(count);

    std::vector<worker_info> workers;
    workers.reserve(count);
    for (const auto& worker : raw) {
        workers.push_back(
            {worker.index, worker.thread_id, worker.completed, worker.fn, worker.label, {}});
        if (worker.fn && worker.age_ns >= 0)
            workers.back().age = std::chrono::nanoseconds(worker.age_ns);
    }
    return workers;
}

inline std::string format_raw_metrics(const std::vector<bobbin_pool*>& pools) {
    std::string text;
    std::size_t required_size = 2048;
    bobbin_status format_status = BOBBIN_OK;
    while (required_size > text.size()) {
        text.resize(2 * required_size);
        format_status = bobbin_format_metrics(pools.data(), pools.size(), text.data(), text.size(),
                                              &required_size);
    }
    check_status(format_status);
    text.resize(text.find('\0'));
    return text;
}

}  // namespace detail
}  // namespace bobbin

#endif
