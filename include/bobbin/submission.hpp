// The destination and C options of one submit.
#ifndef BOBBIN_SUBMISSION_HPP
#define BOBBIN_SUBMISSION_HPP

#include <cstddef>
#include <cstdint>
#include <exception>
#include <utility>

#include "config.hpp"
#include "hooks.hpp"
#include "outcome.hpp"

namespace bobbin::detail {

/// A pool and its C++ hooks. `context` is null for a pool that was created through the C API.
struct pool_target {
    bobbin_pool* raw = nullptr;
    const pool_context* context = nullptr;
};

/// The receivers of a task's exception, other than its future. Either may be null.
struct exception_sinks {
    const pool_context* context;
    exception_slot* group;

    void report_to_hook(const std::exception_ptr& exception) const {
        if (context) context->report_exception(exception);
    }

    /// Fails the running task with `exception` and passes it to both receivers.
    void fail_task(const std::exception_ptr& exception) const {
        bobbin_task_fail(exception_code);
        report_to_hook(exception);
        if (group) group->try_set(exception);
    }
};

struct submission {
    bobbin_pool* pool;
    exception_sinks sinks;
    bobbin_task_options raw{};

    submission(pool_target target, const task_options& options) noexcept
        : pool(target.raw), sinks{target.context, nullptr} {
        // Avoids a call to bobbin_task_options_init. Every other field defaults to zero.
        raw.size = sizeof raw;
        raw.priority = static_cast<std::int32_t>(options.priority);
        raw.rejection =
            options.rejection ? static_cast<std::int32_t>(*options.rejection) : automatic;
        raw.admit_timeout_ns = options.admit_timeout.raw();
        raw.deadline_ns = options.deadline.raw();
        raw.delay_ns = options.delay.raw();
        raw.label = options.label;
        raw.run_after_failure = options.run_after_failure;
        raw.strand = options.strand.raw;
        set_dependencies(options.dependencies.data(), options.dependencies.size());
        set_group(options.group);
    }

    /// Borrows `dependencies` until the submit returns.
    void set_dependencies(const future_ref* dependencies, std::size_t count) noexcept {
        static_assert(sizeof(future_ref) == sizeof(bobbin_future*));
        raw.dependencies = reinterpret_cast<bobbin_future* const*>(dependencies);
        raw.dependency_count = count;
    }

    /// Exempts the task from queue_capacity, unless the options select a rejection policy. For
    /// continuations of work that was already admitted.
    void default_to_overflow() noexcept {
        if (raw.rejection == automatic) raw.rejection = BOBBIN_REJECT_OVERFLOW;
    }

    void set_group(group_ref group) noexcept {
        raw.group = group.raw;
        sinks.group = group.exception;
    }
};

struct executor_access {
    template <class Executor>
    static submission prepare_submission(const Executor& target,
                                         const task_options& options) noexcept {
        return target.prepare_submission(options);
    }

    template <class Pool>
    static pool_target get_target(const Pool& pool) noexcept {
        return pool.get_target();
    }

    template <class Executor, class F>
    static status execute_without_options(const Executor& target, F&& callable) {
        return target.execute_without_options(std::forward<F>(callable));
    }
};

}  // namespace bobbin::detail

#endif
