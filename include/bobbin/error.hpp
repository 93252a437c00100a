// Status codes and their conversion to exceptions.
#ifndef BOBBIN_ERROR_HPP
#define BOBBIN_ERROR_HPP

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#include "../bobbin.h"
#include "compiler.hpp"

namespace bobbin {

enum class status : std::int32_t {
    ok = BOBBIN_OK,
    invalid = BOBBIN_ERR_INVALID,
    full = BOBBIN_ERR_FULL,
    shutdown = BOBBIN_ERR_SHUTDOWN,
    timeout = BOBBIN_ERR_TIMEOUT,
    thread = BOBBIN_ERR_THREAD,
    deadlock = BOBBIN_ERR_DEADLOCK,
    started = BOBBIN_ERR_STARTED,
    no_memory = BOBBIN_ERR_NO_MEMORY,
    forked = BOBBIN_ERR_FORKED,
    internal = BOBBIN_ERR_INTERNAL,
    // These and `ok` are the final statuses of a task.
    failed = BOBBIN_ERR_FAILED,
    interrupted = BOBBIN_ERR_INTERRUPTED,
    cancelled = BOBBIN_ERR_CANCELLED,
    discarded = BOBBIN_ERR_DISCARDED,
    expired = BOBBIN_ERR_EXPIRED,
};

/// Returns the name of the C constant, such as "BOBBIN_ERR_FULL".
inline const char* name(status value) noexcept {
    return bobbin_status_name(static_cast<bobbin_status>(value));
}

/// Returns the static message of this thread's last failed call, without parameter values.
inline const char* last_error() noexcept { return bobbin_last_error(); }

/// Returns the message of this thread's last failed call, with parameter names and values.
inline std::string format_last_error() {
    std::string message(bobbin_format_last_error(nullptr, 0), '\0');
    bobbin_format_last_error(message.data(), message.size() + 1);
    return message;
}

inline const char* version() noexcept { return bobbin_version(); }

/// The failure code of a task that threw an exception.
inline constexpr std::int32_t exception_code = -1;

/// The return type of a `try_` form. `value` is empty unless `status` is `ok`.
template <class T>
struct [[nodiscard]] result {
    bobbin::status status;
    T value;
};

/// Reports a failed call, or a task that finished with neither a value nor an exception.
class error : public std::runtime_error {
public:
    error(bobbin::status status, const char* message, std::int32_t code = 0)
        : std::runtime_error(std::string(message) + " (" + name(status) + ")"),
          status_(status),
          code_(code) {}

    bobbin::status status() const noexcept { return status_; }

    /// Returns the code passed to this_task::fail, if a future or a completion threw this error.
    std::int32_t code() const noexcept { return code_; }

private:
    bobbin::status status_;
    std::int32_t code_;
};

namespace detail {

/// Returns `value` in decimal. std::to_string would emit a GNU unique symbol.
template <class Integer>
std::string format_integer(Integer value) {
    char text[24];
    if constexpr (std::is_signed_v<Integer>) {
        std::snprintf(text, sizeof text, "%lld", static_cast<long long>(value));
    } else {
        std::snprintf(text, sizeof text, "%llu", static_cast<unsigned long long>(value));
    }
    return text;
}

/// Returns the error for this thread's last failed call, which returned `call_status`.
inline error make_call_error(status call_status) {
    return error(call_status, format_last_error().c_str());
}

[[noreturn]] BOBBIN_DETAIL_COLD inline void throw_error(const error& failure) {
#ifdef __cpp_exceptions
    throw failure;
#else
    // The standard library also aborts in this mode. The try_ forms return the status instead.
    std::fprintf(stderr, "bobbin: %s\n", failure.what());
    std::abort();
#endif
}

[[noreturn]] BOBBIN_DETAIL_COLD BOBBIN_DETAIL_NOINLINE inline void throw_call_error(
    status call_status) {
    throw_error(make_call_error(call_status));
}

[[noreturn]] BOBBIN_DETAIL_COLD inline void throw_invalid(const std::string& message) {
    throw_error(error(status::invalid, message.c_str()));
}

inline void check_status(status value) {
    if (value != status::ok) throw_call_error(value);
}

inline void check_status(bobbin_status value) { check_status(status{value}); }

template <class T>
T check_status(result<T> call_result) {
    check_status(call_result.status);
    return std::move(call_result.value);
}

/// Returns false for a timeout and true for success. Throws for any other status.
inline bool check_timed_wait(bobbin_status value) {
    if (value == BOBBIN_ERR_TIMEOUT) return false;
    check_status(value);
    return true;
}

/// Returns the message for a task's final status, or null for any other status.
inline const char* describe_final_status(status value) noexcept {
    switch (value) {
        case status::ok:
            return "the task succeeded";
        case status::failed:
            return "the task failed: it called this_task::fail or exited its thread";
        case status::interrupted:
            return "the task was interrupted while running";
        case status::cancelled:
            return "the task never ran: it was cancelled, or its pool was shut down";
        case status::discarded:
            return "the task never ran: its pool discarded it";
        case status::expired:
            return "the task never ran: its deadline expired while it was queued";
        default:
            return nullptr;
    }
}

/// Returns true if a wait that returned `value` observed the task finish.
inline bool is_final_status(status value) noexcept {
    return describe_final_status(value) != nullptr;
}

/// Returns the error for a task that finished with `final_status` and no exception.
inline error make_task_error(status final_status, std::int32_t code) {
    std::string message = describe_final_status(final_status);
    if (code != 0) message += ", with code " + format_integer(code);
    return error(final_status, message.c_str(), code);
}

/// Rethrows `exception` if it is set, and otherwise throws a bobbin::error for `wait_status`.
[[noreturn]] BOBBIN_DETAIL_COLD inline void throw_wait_failure(
    status wait_status, const std::exception_ptr& exception, std::int32_t code = 0) {
    if (exception) std::rethrow_exception(exception);
    if (!is_final_status(wait_status)) throw_call_error(wait_status);
    throw_error(make_task_error(wait_status, code));
}

#ifdef __cpp_exceptions
/// Transfers an exception from a catch block to its handler. Both steps are out of line and the
/// destructor is trivial, so the non-throwing path has no overhead.
class caught_exception {
public:
    /// Stores the current exception, or rethrows abi::__forced_unwind (pthread_exit and thread
    /// cancellation). That has no exception_ptr, and catching it by type would bind a null
    /// reference, which UBSan reports.
    BOBBIN_DETAIL_COLD BOBBIN_DETAIL_NOINLINE void capture_current() {
        exception_ =
            ::new (static_cast<void*>(storage_)) std::exception_ptr(std::current_exception());
        if (!*exception_) throw;
    }

    template <class Handler>
    BOBBIN_DETAIL_COLD BOBBIN_DETAIL_NOINLINE void dispatch_to(Handler handler) {
        const std::exception_ptr exception = std::exchange(*exception_, nullptr);
        handler(exception);
    }

private:
    alignas(std::exception_ptr) unsigned char storage_[sizeof(std::exception_ptr)];
    std::exception_ptr* exception_;
};
#endif

/// Calls `body` and passes any exception to `handler`, so that none unwinds into the C library.
template <class Body, class Handler>
void invoke_catching(Body&& body, [[maybe_unused]] Handler handler) {
#ifdef __cpp_exceptions
    caught_exception caught;
    try {
        body();
        return;
    } catch (...) {
        caught.capture_current();
    }
    caught.dispatch_to(handler);
#else
    body();
#endif
}

}  // namespace detail
}  // namespace bobbin

#endif
