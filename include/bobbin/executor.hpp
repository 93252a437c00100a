// The submit functions that pools, groups and strands share.
#ifndef BOBBIN_EXECUTOR_HPP
#define BOBBIN_EXECUTOR_HPP

#include <utility>

#include "future.hpp"
#include "schedule.hpp"

namespace bobbin::detail {

/// `Derived` provides `prepare_submission(options)`, which selects the pool and adds its own
/// options. A failed submit throws bobbin::error, and its `try_` form returns the status instead.
/// Both leave a rejected callable unchanged.
template <class Derived>
class executor {
public:
    /// Submits `callable` without a future. An exception is counted and passed to
    /// hooks::on_exception.
    template <class F>
    void execute(F&& callable) const {
        check_status(try_execute(std::forward<F>(callable)));
    }

    template <class F>
    void execute(F&& callable, const task_options& options) const {
        check_status(try_execute(std::forward<F>(callable), options));
    }

    template <class F>
    [[nodiscard]] status try_execute(F&& callable) const {
        return executor_access::execute_without_options(get_derived(), std::forward<F>(callable));
    }

    template <class F>
    [[nodiscard]] status try_execute(F&& callable, const task_options& options) const {
        submission prepared = executor_access::prepare_submission(get_derived(), options);
        return submit_task<discarded_outcome>(prepared, std::forward<F>(callable), nullptr);
    }

    /// Submits `callable` and returns a future for its value or exception.
    template <class F>
    future<task_result_t<F>> submit(F&& callable, const task_options& options = {}) const {
        return check_status(try_submit(std::forward<F>(callable), options));
    }

    template <class F>
    result<future<task_result_t<F>>> try_submit(F&& callable,
                                                const task_options& options = {}) const {
        return submit_with_future<task_result_t<F>>(
            executor_access::prepare_submission(get_derived(), options), std::forward<F>(callable));
    }

    /// Returns an awaitable that resumes the coroutine as a task of this executor. The rejection
    /// policy defaults to `overflow`. If the task is rejected or never runs, co_await throws
    /// bobbin::error.
    schedule_awaiter schedule(const task_options& options) const {
        return {executor_access::prepare_submission(get_derived(), options), options.dependencies};
    }

    schedule_awaiter schedule() const { return schedule(task_options{}); }

private:
    friend executor_access;

    const Derived& get_derived() const noexcept { return static_cast<const Derived&>(*this); }

    /// A pool hides this function with one that needs no allocation.
    template <class F>
    status execute_without_options(F&& callable) const {
        return try_execute(std::forward<F>(callable), {});
    }
};

}  // namespace bobbin::detail

#endif
