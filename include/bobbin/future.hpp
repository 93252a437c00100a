// Handles to the result of one task.
#ifndef BOBBIN_FUTURE_HPP
#define BOBBIN_FUTURE_HPP

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "continuation.hpp"
#include "handle.hpp"
#include "task_handle.hpp"
#include "task_storage.hpp"

namespace bobbin {

template <class T>
class shared_future;

namespace detail {

/// The result of a future that has a promise instead of a task, and so no task allocation.
template <class T>
struct promise_state {
    static void release(promise_state* state) {
        if (state->reference_count.fetch_sub(1, std::memory_order_acq_rel) == 1) delete state;
    }

    static void abandon(promise_state* state) {
        state->result.abandon();
        release(state);
    }

    outcome<T> result;
    std::atomic<int> reference_count{2};  ///< The promise and the future.
    std::vector<bobbin_future*> any_of;   ///< See wait_target.
};

template <class T>
void abandon_future(bobbin_future* raw) {
    // bobbin_future_arg returns null for a promise's future, and in a forked child.
    if (void* const arg = bobbin_future_arg(raw)) static_cast<outcome<T>*>(arg)->abandon();
    bobbin_future_free(raw);
}

}  // namespace detail

/// The value, reference or exception of one task or promise. The destructor neither waits nor
/// cancels, and the future may outlive its pool. The const members are thread-safe.
template <class T>
class future : public detail::task_handle<future<T>> {
public:
    future() noexcept = default;

    /// Waits, then returns the task's value or rethrows its exception. Throws bobbin::error for any
    /// other status. Invalidates the future if the task has finished. If the wait would deadlock,
    /// cancels the task before throwing.
    T get() {
        const status final_status = get_wait_target().wait_for_final_status();
        const std::int32_t code = final_status == status::ok ? 0 : this->code();
        detail::outcome<T>& task_outcome = get_outcome();
        const detail::unique_handle<bobbin_future, bobbin_future_free> finished(handle_.release());
        const detail::unique_handle<state_type, state_type::release> state(
            promise_state_.release());
        return task_outcome.take(final_status, code);
    }

    /// Submits `callable` to `executor` (a pool, group or strand) to run after this task, and
    /// invalidates this future. A callable that accepts the value is cancelled if this task does
    /// not succeed, and the returned future's `get` throws this task's failure. A callable that
    /// accepts the future instead runs after every final status.
    template <class Executor, class F>
    auto then(const Executor& executor, F&& callable, const task_options& options = {}) {
        return detail::check_status(try_then(executor, std::forward<F>(callable), options));
    }

    /// A rejected submit leaves this future and `callable` unchanged.
    template <class Executor, class F>
    auto try_then(const Executor& executor, F&& callable, const task_options& options = {}) {
        return detail::submit_continuation(executor, *this, std::forward<F>(callable), options);
    }

    /// Returns a copyable future for the same result, and invalidates this one.
    shared_future<T> share() { return shared_future<T>(std::move(*this)); }

private:
    friend detail::handle_access;
    using state_type = detail::promise_state<T>;

    explicit future(bobbin_future* raw, state_type* state = nullptr) noexcept
        : handle_(raw), promise_state_(state) {}

    detail::wait_target get_wait_target() const noexcept {
        const state_type* const state = promise_state_.get();
        return {handle_.get(), state && !state->any_of.empty() ? &state->any_of : nullptr};
    }

    detail::outcome<T>& get_outcome() const noexcept {
        if (promise_state_.get()) return promise_state_.get()->result;
        return *static_cast<detail::outcome<T>*>(bobbin_future_arg(handle_.get()));
    }

    detail::unique_handle<bobbin_future, detail::abandon_future<T>> handle_;
    detail::unique_handle<state_type, state_type::abandon> promise_state_;
};

/// A copyable future. The result is destroyed with the last copy. The const members are
/// thread-safe.
template <class T>
class shared_future : public detail::task_handle<shared_future<T>> {
public:
    shared_future() noexcept = default;

    // make_shared would emit a GNU unique symbol, which stops dlclose unloading the module.
    shared_future(future<T>&& source) : future_(new future<T>(std::move(source))) {}

    /// Behaves as future::get, but returns a reference to the value and stays valid.
    decltype(auto) get() const {
        const status final_status = get_wait_target().wait_for_final_status();
        if (final_status != status::ok)
            detail::throw_wait_failure(final_status, get_outcome().get_exception(), this->code());
        return get_outcome().peek();
    }

    /// Behaves as future::then, but passes a const reference to the value and stays valid.
    template <class Executor, class F>
    auto then(const Executor& executor, F&& callable, const task_options& options = {}) const {
        return detail::check_status(try_then(executor, std::forward<F>(callable), options));
    }

    template <class Executor, class F>
    auto try_then(const Executor& executor, F&& callable, const task_options& options = {}) const {
        shared_future input = *this;
        return detail::submit_continuation(executor, input, std::forward<F>(callable), options);
    }

private:
    friend detail::handle_access;

    detail::wait_target get_wait_target() const noexcept {
        return future_ ? detail::handle_access::get_wait_target(*future_) : detail::wait_target{};
    }

    detail::outcome<T>& get_outcome() const noexcept {
        return detail::handle_access::get_outcome(*future_);
    }

    std::shared_ptr<const future<T>> future_;
};

/// Waits for every future in a range, and returns the first status that is not `ok`.
template <class Futures>
status wait_all(const Futures& futures) {
    status first_failure = status::ok;
    for (const auto& element : futures) {
        const status final_status = element.wait();
        if (first_failure == status::ok) first_failure = final_status;
    }
    return first_failure;
}

/// Waits for every future, then returns the values in order or throws the first failure in order.
/// References are returned as std::reference_wrapper; future<void> returns void.
template <class T>
auto get_all(std::vector<future<T>> futures) {
    detail::wait_for_final_statuses(futures);
    if constexpr (std::is_void_v<T>) {
        for (auto& element : futures) element.get();
    } else {
        using value_type = std::remove_reference_t<T>;
        std::vector<std::conditional_t<std::is_lvalue_reference_v<T>,
                                       std::reference_wrapper<value_type>, value_type>>
            values;
        values.reserve(futures.size());
        for (auto& element : futures) values.push_back(element.get());
        return values;
    }
}

}  // namespace bobbin

#endif
