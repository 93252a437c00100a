// The operations that future, shared_future and ticket share.
#ifndef BOBBIN_TASK_HANDLE_HPP
#define BOBBIN_TASK_HANDLE_HPP

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "config.hpp"
#include "duration.hpp"
#include "error.hpp"
#include "task_storage.hpp"

namespace bobbin {
template <class T>
class future;
}

namespace bobbin::detail {

/// True while wait_target::cancel_with_inputs is on this thread's stack.
BOBBIN_DETAIL_HIDDEN inline thread_local bool is_cancelling_inputs = false;

/// The C handles that a wait uses.
struct wait_target {
    bobbin_future* raw = nullptr;
    /// For the result of when_any: its inputs and `raw`. A worker waits for any of these, so that
    /// it runs a queued input only if no other worker can.
    const std::vector<bobbin_future*>* any_of = nullptr;

    status wait(duration timeout = forever) const noexcept {
        if (any_of && timeout.raw() == BOBBIN_FOREVER) {
            std::size_t index = 0;
            const status any_status{
                bobbin_future_wait_any(any_of->data(), any_of->size(), BOBBIN_FOREVER, &index)};
            if (!is_final_status(any_status)) return any_status;
        }
        return status{bobbin_future_wait(raw, timeout.raw())};
    }

    /// Returns the task's final status, or cancels the task and throws if the wait fails.
    status wait_for_final_status() const {
        const status wait_status = wait();
        if (is_final_status(wait_status)) return wait_status;
        if (const auto failure = handle_failed_wait(wait_status)) throw_error(*failure);
        return wait();
    }

    /// Returns the error to throw for `wait_status`, or std::nullopt if the task has since
    /// finished. After a deadlock it cancels the task, which may reference the frames that the
    /// error unwinds.
    BOBBIN_DETAIL_COLD std::optional<error> handle_failed_wait(status wait_status) const {
        const error failure = make_call_error(wait_status);
        if (wait_status != status::deadlock || cancel_with_inputs()) return failure;
        // The task has started: either below this frame, or on another thread since the wait.
        if (is_final_status(wait())) return std::nullopt;
        return failure;
    }

    /// Cancels the task and, transitively, the futures that `then`, when_all and when_any consumed
    /// for it. Returns false if the task has started.
    bool cancel_with_inputs() const noexcept {
        const bool was_cancelling_inputs = std::exchange(is_cancelling_inputs, true);
        const bool is_cancelled = bobbin_future_cancel(raw, 0) == BOBBIN_OK;
        if (is_cancelled && any_of) {
            for (bobbin_future* const input : *any_of) bobbin_future_cancel(input, 0);
        }
        is_cancelling_inputs = was_cancelling_inputs;
        return is_cancelled;
    }
};

/// Calls the private members of the handle types.
struct handle_access {
    template <class Handle>
    static wait_target get_wait_target(const Handle& handle) noexcept {
        return handle.get_wait_target();
    }

    template <class Future>
    static auto& get_outcome(const Future& handle) noexcept {
        return handle.get_outcome();
    }

    template <class Handle, class... Args>
    static Handle create(Args... args) noexcept {
        return Handle(args...);
    }
};

/// `Derived` provides `get_wait_target()`. Every member is thread-safe.
template <class Derived>
class task_handle {
public:
    /// Returns false after default construction, a move or `get`.
    bool valid() const noexcept { return raw() != nullptr; }

    /// Waits for the task and returns its final status. A worker of the same pool may run the task
    /// inline.
    status wait() const noexcept { return wait_for(forever); }

    /// Returns the task's final status, or status::timeout.
    status wait_for(duration timeout) const noexcept { return get_target().wait(timeout); }

    template <class Clock, class Duration>
    status wait_until(std::chrono::time_point<Clock, Duration> deadline) const {
        using wide_duration = std::chrono::duration<long double, std::nano>;
        return wait_for(wide_duration(deadline.time_since_epoch()) -
                        wide_duration(Clock::now().time_since_epoch()));
    }

    bool ready() const noexcept { return is_final_status(wait_for({})); }

    /// Returns true if this call prevented the task from starting. Interrupts a running task if
    /// `interrupt` is true.
    bool cancel(bool interrupt = false) const noexcept {
        return bobbin_future_cancel(raw(), interrupt) == BOBBIN_OK;
    }

    /// Returns the code that the finished task passed to this_task::fail.
    std::int32_t code() const noexcept { return bobbin_future_code(raw()); }

    /// Returns the C handle without transferring ownership.
    bobbin_future* raw() const noexcept { return get_target().raw; }

    operator future_ref() const& noexcept { return {raw()}; }
    operator future_ref() const&& = delete;

private:
    wait_target get_target() const noexcept {
        return handle_access::get_wait_target(static_cast<const Derived&>(*this));
    }
};

/// Submits `callable` and returns the future for its result.
template <class T, bool Repeats = false, class F>
result<future<T>> submit_with_future(submission options, F&& callable) {
    bobbin_future* raw = nullptr;
    const status submit_status =
        submit_task<outcome<T>, Repeats>(options, std::forward<F>(callable), &raw);
    return {submit_status, handle_access::create<future<T>>(raw)};
}

/// Waits for or cancels every task, and then throws if a wait failed.
template <class Futures>
void wait_for_final_statuses(const Futures& futures) {
    std::optional<error> first_failure;
    for (const auto& element : futures) {
        const wait_target target = handle_access::get_wait_target(element);
        const status wait_status = target.wait();
        if (is_final_status(wait_status)) continue;
        const auto failure = target.handle_failed_wait(wait_status);
        if (!first_failure) first_failure = failure;
    }
    if (first_failure) throw_error(*first_failure);
}

}  // namespace bobbin::detail

#endif
