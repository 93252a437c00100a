// C++20 coroutines: co_await on a future, and future as a coroutine's return type.
#ifndef BOBBIN_COROUTINE_HPP
#define BOBBIN_COROUTINE_HPP

#include <atomic>
#include <coroutine>
#include <exception>
#include <type_traits>
#include <utility>

#include "promise.hpp"

namespace bobbin {
namespace detail {

/// References a future or a shared_future, which outlives the co_await expression.
template <class Future>
class future_awaiter {
public:
    explicit future_awaiter(Future& awaited) noexcept : future_(awaited) {}

    bool await_ready() const noexcept { return future_.ready(); }

    bool await_suspend(std::coroutine_handle<> coroutine) {
        coroutine_ = coroutine;
        check_status(bobbin_future_add_callback(future_.raw(), on_finished, this));
        return !has_other_side_arrived_.exchange(true, std::memory_order_acq_rel);
    }

    decltype(auto) await_resume() const { return future_.get(); }

private:
    /// Whichever of this callback and await_suspend finishes second resumes the coroutine, so a
    /// loop over futures that finish early does not grow the stack.
    static void on_finished(void* arg, bobbin_status) noexcept {
        future_awaiter& self = *static_cast<future_awaiter*>(arg);
        if (self.has_other_side_arrived_.exchange(true, std::memory_order_acq_rel))
            self.coroutine_.resume();
    }

    Future& future_;
    std::coroutine_handle<> coroutine_;
    std::atomic<bool> has_other_side_arrived_{false};
};

/// The coroutine starts on the calling thread. Its future completes after its local variables are
/// destroyed, and is cancelled if the coroutine is destroyed while suspended.
template <class T>
class coroutine_promise_base {
public:
    coroutine_promise_base() : writer_(future_) {}
    ~coroutine_promise_base() { writer_.complete(); }

    future<T> get_return_object() noexcept { return std::move(future_); }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    std::suspend_never final_suspend() const noexcept { return {}; }
    void unhandled_exception() noexcept { writer_.store_exception(std::current_exception()); }

protected:
    future<T> future_;
    promise_writer<T> writer_;
};

template <class T>
struct coroutine_promise : coroutine_promise_base<T> {
    void return_value(T value) { this->writer_.store_value(std::forward<T>(value)); }
};

template <>
struct coroutine_promise<void> : coroutine_promise_base<void> {
    void return_void() { writer_.store_value(); }
};

}  // namespace detail

/// Suspends until the task finishes, resumes on the thread that finished it, and calls `get`.
template <class T>
auto operator co_await(future<T>& awaited) noexcept {
    return detail::future_awaiter(awaited);
}

template <class T>
auto operator co_await(future<T>&& awaited) noexcept {
    return detail::future_awaiter(awaited);
}

template <class T>
auto operator co_await(const shared_future<T>& awaited) noexcept {
    return detail::future_awaiter(awaited);
}

}  // namespace bobbin

template <class T, class... Args>
struct std::coroutine_traits<bobbin::future<T>, Args...> {
    using promise_type = bobbin::detail::coroutine_promise<T>;
};

#endif
