// A future that the application completes.
#ifndef BOBBIN_PROMISE_HPP
#define BOBBIN_PROMISE_HPP

#include <cstdint>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "future.hpp"

namespace bobbin {
namespace detail {

/// The writing end of a promise_state. Destroying it before `complete` cancels the future.
template <class T>
class promise_writer {
public:
    /// Stores the reading end in `reader`. A worker that waits for it can run `inputs` inline.
    explicit promise_writer(future<T>& reader, const std::vector<bobbin_future*>& inputs = {}) {
        auto state = std::make_unique<promise_state<T>>();
        bobbin_promise* raw_promise = nullptr;
        bobbin_future* raw_future = nullptr;
        check_status(inputs.empty() ? bobbin_promise_new(&raw_promise, &raw_future)
                                    : bobbin_promise_new_with_inputs(inputs.data(), inputs.size(),
                                                                     &raw_promise, &raw_future));
        handle_ = decltype(handle_)(raw_promise);
        state_ = decltype(state_)(state.release());
        reader = handle_access::create<future<T>>(raw_future, state_.get());
    }

    /// Returns null after a move.
    promise_state<T>* get_state() const noexcept { return state_.get(); }

    template <class... Args>
    void store_value(Args&&... args) {
        const auto construct = [&]() -> T {
            if constexpr (sizeof...(Args) == 0) {
                return T();
            } else {
                static_assert(sizeof...(Args) == 1, "set_value takes at most one argument");
                return (std::forward<Args>(args), ...);
            }
        };
        state_.get()->result.set_value(construct);
        final_status_ = status::ok;
    }

    void store_exception(const std::exception_ptr& exception) noexcept {
        if (exception) state_.get()->result.set_exception(exception);
        final_status_ = status::failed;
    }

    /// Publishes what was stored, and returns false if the future was already cancelled.
    bool complete() noexcept {
        const std::int32_t code = final_status_ == status::failed ? exception_code : 0;
        return bobbin_promise_complete(handle_.get(), static_cast<bobbin_status>(final_status_),
                                       code) == BOBBIN_OK;
    }

private:
    unique_handle<promise_state<T>, promise_state<T>::release> state_;
    unique_handle<bobbin_promise, bobbin_promise_free> handle_;
    status final_status_ = status::cancelled;
};

}  // namespace detail

/// Completes a future from any thread, without a task. The destructor cancels the future if it is
/// still pending. The setters are thread-safe: the first call takes effect. A thread that observes
/// the result may destroy the promise before that call has returned.
template <class T>
class promise {
public:
    promise() : writer_(future_) {}

    /// Returns the future. May be called once.
    future<T> get_future() {
        if (!future_.valid()) detail::throw_invalid("promise::get_future was already called");
        return std::move(future_);
    }

    /// Completes the future with a value, or with no argument for promise<void>. Returns false if
    /// the promise was already set or the future was cancelled.
    template <class U = T, std::enable_if_t<!std::is_void_v<U>, int> = 0>
    bool set_value(std::conditional_t<true, T, U> value) {
        return set_result([&](auto& writer) { writer.store_value(std::forward<T>(value)); });
    }

    template <class U = T, std::enable_if_t<std::is_void_v<U>, int> = 0>
    bool set_value() {
        return set_result([](auto& writer) { writer.store_value(); });
    }

    /// Fails the future with `exception`. Returns as `set_value` does.
    bool set_exception(const std::exception_ptr& exception) {
        return set_result([&](auto& writer) { writer.store_exception(exception); });
    }

private:
    template <class Store>
    bool set_result(Store store) {
        if (detail::exchange_acq_rel(is_set_, 1) || !writer_.get_state()) return false;
        detail::promise_writer<T> writer = std::move(writer_);
        store(writer);
        return writer.complete();
    }

    future<T> future_;
    detail::promise_writer<T> writer_;
    unsigned char is_set_ = 0;
};

}  // namespace bobbin

#endif
