// The handle to a periodic task.
#ifndef BOBBIN_TIMER_HPP
#define BOBBIN_TIMER_HPP

#include <utility>

#include "future.hpp"

namespace bobbin {

namespace detail {
template <class Derived>
class pool_interface;
}

enum class pace {
    fixed_rate,   ///< The period separates due times. Missed runs are skipped.
    fixed_delay,  ///< The period separates the end of one run from the start of the next.
};

/// Owns a periodic task. The destructor cancels it and waits for a run in progress, so the task may
/// reference any object that outlives the timer.
class [[nodiscard]] timer {
public:
    timer() noexcept = default;
    timer(timer&&) noexcept = default;

    timer& operator=(timer&& other) noexcept {
        future<void> replacement = std::move(other.future_);
        try_stop();
        future_ = std::move(replacement);
        return *this;
    }

    ~timer() { try_stop(); }

    /// Cancels the task, interrupts a run in progress and waits for it, unless called from that
    /// run. Throws if the task had already failed.
    void stop() {
        const status final_status = try_stop();
        if (final_status != status::ok) future_.get();
    }

    /// Behaves as `stop`, but returns `ok` or the status with which the task had already failed.
    status try_stop() noexcept {
        if (!future_.valid()) return status::ok;
        future_.cancel(true);
        const status final_status = future_.wait();
        const bool is_stopped = final_status == status::cancelled ||
                                final_status == status::interrupted ||
                                final_status == status::deadlock;
        return is_stopped ? status::ok : final_status;
    }

    /// Returns the task's final status, or status::timeout while it is still scheduled.
    status wait_for(duration timeout) const noexcept { return future_.wait_for(timeout); }

    /// Releases ownership. The task repeats until it fails or its pool shuts down.
    void detach() noexcept { future_ = {}; }

    bobbin_future* raw() const noexcept { return future_.raw(); }

private:
    template <class>
    friend class detail::pool_interface;
    explicit timer(future<void> periodic_task) noexcept : future_(std::move(periodic_task)) {}

    future<void> future_;
};

}  // namespace bobbin

#endif
