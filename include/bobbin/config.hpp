// Pool configuration and task options. bobbin.h documents each field.
#ifndef BOBBIN_CONFIG_HPP
#define BOBBIN_CONFIG_HPP

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "../bobbin.h"
#include "duration.hpp"

namespace bobbin {

enum class growth : std::int32_t {
    automatic = BOBBIN_GROW_AUTO,
    queue_first = BOBBIN_GROW_QUEUE_FIRST,
    threads_first = BOBBIN_GROW_THREADS_FIRST,
};

enum class rejection : std::int32_t {
    abort = BOBBIN_REJECT_ABORT,
    caller_runs = BOBBIN_REJECT_CALLER_RUNS,
    discard = BOBBIN_REJECT_DISCARD,
    discard_oldest = BOBBIN_REJECT_DISCARD_OLDEST,
    block = BOBBIN_REJECT_BLOCK,
    overflow = BOBBIN_REJECT_OVERFLOW,  ///< Only for task_options.
};

enum class wake_order : std::int32_t {
    lifo = BOBBIN_WAKE_LIFO,
    fifo = BOBBIN_WAKE_FIFO,
};

enum class inline_policy : std::int32_t {
    eager = BOBBIN_INLINE_EAGER,
    last_resort = BOBBIN_INLINE_LAST_RESORT,
};

enum class priority : std::int32_t {
    low = BOBBIN_PRIORITY_LOW,
    normal = BOBBIN_PRIORITY_NORMAL,
    high = BOBBIN_PRIORITY_HIGH,
};

inline constexpr std::int32_t automatic = BOBBIN_AUTO;
inline constexpr std::size_t unbounded = BOBBIN_UNBOUNDED;

// Every field of these aggregates has a default member initializer, so a designated initializer may
// omit any field without a warning.

struct config {
    // Reconfigurable through thread_pool::reconfigure.
    std::int32_t core_threads = automatic;
    std::int32_t max_threads = automatic;
    duration keep_alive = std::chrono::seconds(60);
    bool allow_core_timeout = false;
    std::size_t queue_capacity = unbounded;
    bobbin::growth growth = bobbin::growth::automatic;
    bobbin::rejection rejection = bobbin::rejection::abort;
    bobbin::wake_order wake_order = bobbin::wake_order::lifo;
    std::optional<duration> spin{};  ///< Empty selects adaptive spinning.
    bool measure_latency = false;

    // Fixed at pool creation.
    std::string name = "bobbin";
    std::size_t stack_size = std::size_t{8} << 20;
    std::vector<std::int32_t> cpus{};  ///< Empty selects the creating thread's affinity.
    std::int32_t nice = automatic;
    bool inherit_signals = false;
    bool block_signals = false;
    bobbin::inline_policy inline_policy = bobbin::inline_policy::eager;
};

namespace detail {
class exception_slot;
}

/// A non-owning reference to a bobbin::group, which converts to it implicitly.
struct group_ref {
    bobbin_group* raw = nullptr;
    detail::exception_slot* exception = nullptr;
};

/// A non-owning reference to a bobbin::strand, which converts to it implicitly.
struct strand_ref {
    bobbin_strand* raw = nullptr;
};

/// A non-owning reference to a future, shared_future or ticket, which convert to it implicitly.
struct future_ref {
    bobbin_future* raw = nullptr;
};

struct task_options {
    bobbin::priority priority = bobbin::priority::normal;
    group_ref group{};
    std::optional<bobbin::rejection> rejection{};  ///< Empty selects the pool's policy.
    duration admit_timeout{};                      ///< Maximum wait for queue capacity.
    duration deadline = forever;                   ///< Relative to the task's due time.
    duration delay{};
    const char* label = nullptr;             ///< A static string, reported by thread_pool::workers.
    std::vector<future_ref> dependencies{};  ///< Each must be valid during the submit.
    bool run_after_failure = false;          ///< Run even if a dependency's status is not `ok`.
    strand_ref strand{};
};

namespace detail {

/// Copies `source` into `raw`, except for the hooks. `raw` borrows `name` and `cpus`.
inline void copy_to_raw(bobbin_config& raw, const config& source) noexcept {
    raw.core_threads = source.core_threads;
    raw.max_threads = source.max_threads;
    raw.keep_alive_ns = source.keep_alive.raw();
    raw.allow_core_timeout = source.allow_core_timeout;
    raw.queue_capacity = source.queue_capacity;
    raw.growth = static_cast<std::int32_t>(source.growth);
    raw.rejection = static_cast<std::int32_t>(source.rejection);
    raw.wake_order = static_cast<std::int32_t>(source.wake_order);
    raw.spin_ns = source.spin ? source.spin->raw() : automatic;
    raw.measure_latency = source.measure_latency;
    raw.name = source.name.c_str();
    raw.stack_size = source.stack_size;
    raw.cpus = source.cpus.empty() ? nullptr : source.cpus.data();
    raw.cpu_count = source.cpus.size();
    raw.nice = source.nice;
    raw.inherit_signals = source.inherit_signals;
    raw.block_signals = source.block_signals;
    raw.inline_policy = static_cast<std::int32_t>(source.inline_policy);
}

inline config copy_from_raw(const bobbin_config& raw) {
    config converted;
    converted.core_threads = raw.core_threads;
    converted.max_threads = raw.max_threads;
    converted.keep_alive = std::chrono::nanoseconds(raw.keep_alive_ns);
    converted.allow_core_timeout = raw.allow_core_timeout != 0;
    converted.queue_capacity = raw.queue_capacity;
    converted.growth = growth{raw.growth};
    converted.rejection = rejection{raw.rejection};
    converted.wake_order = wake_order{raw.wake_order};
    if (raw.spin_ns != automatic) converted.spin = std::chrono::nanoseconds(raw.spin_ns);
    converted.measure_latency = raw.measure_latency != 0;
    if (raw.name) converted.name = raw.name;
    converted.stack_size = raw.stack_size;
    converted.cpus.assign(raw.cpus, raw.cpus + raw.cpu_count);
    converted.nice = raw.nice;
    converted.inherit_signals = raw.inherit_signals != 0;
    converted.block_signals = raw.block_signals != 0;
    converted.inline_policy = inline_policy{raw.inline_policy};
    return converted;
}

}  // namespace detail
}  // namespace bobbin

#endif
