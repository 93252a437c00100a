// Storage for a task's value or exception.
#ifndef BOBBIN_OUTCOME_HPP
#define BOBBIN_OUTCOME_HPP

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <new>
#include <type_traits>
#include <utility>
#include <variant>

#include "error.hpp"
#include "handle.hpp"

namespace bobbin::detail {

/// True if a T can be stored in the task's allocation, which has malloc's alignment. Above 512
/// bytes, copying costs more than a separate allocation.
template <class T>
inline constexpr bool fits_inline_v = sizeof(T) <= 512 && alignof(T) <= alignof(std::max_align_t);

// Holders for a return value. Each constructor makes the call, so the value is never moved.

struct void_holder {
    template <class Call>
    explicit void_holder(Call& call) {
        call();
    }
    void take() const noexcept {}
    void peek() const noexcept {}
};

template <class Reference>
struct reference_holder {
    template <class Call>
    explicit reference_holder(Call& call) {
        auto&& reference = call();
        target = std::addressof(reference);
    }
    Reference take() const noexcept { return static_cast<Reference>(*target); }
    auto& peek() const noexcept { return *target; }
    std::remove_reference_t<Reference>* target;
};

template <class T>
struct inline_holder {
    template <class Call>
    explicit inline_holder(Call& call) : value(call()) {}
    T take() { return std::move(value); }
    const T& peek() const noexcept { return value; }
    T value;
};

template <class T>
struct boxed_holder {
    template <class Call>
    explicit boxed_holder(Call& call) : value(std::make_unique<inline_holder<T>>(call)) {}
    T take() { return value->take(); }
    const T& peek() const noexcept { return value->peek(); }
    std::unique_ptr<inline_holder<T>> value;
};

template <class T, bool MayBox>
auto* select_holder() {
    if constexpr (std::is_void_v<T>) {
        return static_cast<void_holder*>(nullptr);
    } else if constexpr (std::is_reference_v<T>) {
        return static_cast<reference_holder<T>*>(nullptr);
    } else if constexpr (!MayBox || fits_inline_v<T>) {
        return static_cast<inline_holder<T>*>(nullptr);
    } else {
        return static_cast<boxed_holder<T>*>(nullptr);
    }
}

/// The holder for a T. `MayBox` is false where the storage has no size or alignment limit.
template <class T, bool MayBox = true>
using holder_t = std::remove_pointer_t<decltype(select_holder<T, MayBox>())>;

/// Replaces void with std::monostate, for use as an element of a pair or a tuple.
template <class T>
using non_void_t = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

/// Calls `call`, and returns std::monostate if its result is void.
template <class Call>
decltype(auto) invoke_non_void(Call&& call) {
    if constexpr (std::is_void_v<decltype(call())>) {
        call();
        return std::monostate{};
    } else {
        return call();
    }
}

/// Holds a task's value or exception. It is trivially copyable until the task runs, so the library
/// can copy it into the task's allocation.
///
/// The task writes it, and the reader may abandon it at any time. Both exchange `state_`, and the
/// second to do so destroys the contents. A trivially destructible value skips the exchange.
template <class T>
class outcome {
public:
    template <class Call>
    void set_value(Call& call) {
        ::new (static_cast<void*>(storage_)) holder(call);
        if constexpr (!std::is_trivially_destructible_v<holder>) publish(holds_value);
    }

    void set_exception(const std::exception_ptr& exception) noexcept {
        ::new (static_cast<void*>(storage_)) std::exception_ptr(exception);
        publish(holds_exception);
    }

    /// Returns the value or throws the failure of a finished task, and destroys the contents.
    T take(status final_status, std::int32_t code) {
        if (final_status != status::ok) {
            // The promise of a cancelled future may be writing concurrently.
            const std::exception_ptr exception = get_exception();
            abandon();
            throw_wait_failure(final_status, exception, code);
        }
        const scope_exit destroy_contents([this] { destroy(std::exchange(state_, abandoned)); });
        return get_as<holder>().take();
    }

    /// Returns a reference to the value of a task that succeeded.
    decltype(auto) peek() noexcept { return get_as<holder>().peek(); }

    /// Returns the stored exception, or null.
    std::exception_ptr get_exception() noexcept {
        const bool has_exception = load_acquire(state_) == holds_exception;
        return has_exception ? get_as<std::exception_ptr>() : nullptr;
    }

    /// Marks the outcome as having no reader. The task may be in any state.
    void abandon() noexcept { destroy(exchange_acq_rel(state_, abandoned)); }

private:
    using holder = holder_t<T>;
    enum storage_state : unsigned char { empty, holds_value, holds_exception, abandoned };

    template <class Stored>
    Stored& get_as() noexcept {
        return *std::launder(static_cast<Stored*>(static_cast<void*>(storage_)));
    }

    void publish(storage_state new_state) noexcept {
        if (exchange_acq_rel(state_, new_state) == abandoned) destroy(new_state);
    }

    void destroy(unsigned char previous_state) noexcept {
        if (previous_state == holds_value) get_as<holder>().~holder();
        if (previous_state == holds_exception) get_as<std::exception_ptr>().~exception_ptr();
    }

    alignas(holder) alignas(std::exception_ptr) unsigned char storage_[std::max(
        sizeof(holder), sizeof(std::exception_ptr))];
    unsigned char state_ = empty;
};

/// The outcome of a task that has no future.
struct discarded_outcome {
    template <class Call>
    void set_value(Call& call) {
        static_cast<void>(call());
    }
    void set_exception(const std::exception_ptr&) noexcept {}
};

/// Stores the first exception among the members of a group or the chunks of a loop.
class exception_slot {
public:
    void try_set(const std::exception_ptr& exception) {
        const std::lock_guard<std::mutex> lock(mutex_);
        if (!exception_ && !closed_) exception_ = exception;
    }

    std::exception_ptr take() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return std::exchange(exception_, nullptr);
    }

    /// Releases the stored exception and ignores later ones.
    void close() {
        std::exception_ptr released;  // Declared first: user destructors run after the unlock.
        const std::lock_guard<std::mutex> lock(mutex_);
        closed_ = true;
        std::swap(released, exception_);
    }

private:
    std::mutex mutex_;
    bool closed_ = false;
    std::exception_ptr exception_;
};

}  // namespace bobbin::detail

#endif
