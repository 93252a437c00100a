// Conversion of two C++ callables to one call of bobbin_join.
#ifndef BOBBIN_JOIN_HPP
#define BOBBIN_JOIN_HPP

#include <exception>
#include <new>
#include <type_traits>
#include <utility>

#include "outcome.hpp"

namespace bobbin::detail {

/// One side of a join, on the caller's stack. It references the callable and receives its value or
/// exception. bobbin_join orders those writes before its return, so no member is atomic.
template <class F>
class join_side {
    using call_result = std::remove_cv_t<std::invoke_result_t<F>>;
    using holder = holder_t<call_result, false>;

public:
    using value_type = non_void_t<call_result>;

    explicit join_side(F&& callable) noexcept : callable_(callable) {}
    join_side(const join_side&) = delete;

    ~join_side() {
        if (state_ == side_state::holds_value) value_.~holder();
        if (state_ == side_state::holds_exception) exception_.~exception_ptr();
    }

    /// Returns the function to pass to bobbin_join, or null if the callable is a null pointer.
    bobbin_task_fn get_function() const noexcept {
        if constexpr (std::is_pointer_v<std::remove_reference_t<F>>) {
            if (!callable_) return nullptr;
        }
        return run;
    }

    std::exception_ptr get_exception() const noexcept {
        return state_ == side_state::holds_exception ? exception_ : nullptr;
    }

    value_type take() {
        return invoke_non_void([this]() -> decltype(auto) { return value_.take(); });
    }

private:
    enum class side_state : unsigned char { empty, holds_value, holds_exception };

    static void run(void* arg) {
        join_side* const self = static_cast<join_side*>(arg);
        invoke_catching(
            [self] {
                const auto call = [self]() -> decltype(auto) {
                    return std::forward<F>(self->callable_)();
                };
                ::new (static_cast<void*>(&self->value_)) holder(call);
                self->state_ = side_state::holds_value;
            },
            [self](const std::exception_ptr& exception) {
                ::new (static_cast<void*>(&self->exception_)) std::exception_ptr(exception);
                self->state_ = side_state::holds_exception;
                bobbin_task_fail(exception_code);
            });
    }

    std::remove_reference_t<F>& callable_;
    union {
        holder value_;
        std::exception_ptr exception_;
    };
    side_state state_ = side_state::empty;
};

/// Both sides of a join.
template <class Left, class Right>
class join_frame {
public:
    using values =
        std::pair<typename join_side<Left>::value_type, typename join_side<Right>::value_type>;

    join_frame(Left&& left, Right&& right) noexcept
        : left_(std::forward<Left>(left)), right_(std::forward<Right>(right)) {}

    status run(bobbin_pool* pool) noexcept {
        return status{
            bobbin_join(pool, left_.get_function(), &left_, right_.get_function(), &right_)};
    }

    /// Requires that `run` returned `ok`.
    values take_values() { return values(left_.take(), right_.take()); }

    [[noreturn]] BOBBIN_DETAIL_COLD BOBBIN_DETAIL_NOINLINE void throw_failure(
        status join_status) const {
        const std::exception_ptr left_exception = left_.get_exception();
        throw_wait_failure(join_status, left_exception ? left_exception : right_.get_exception());
    }

private:
    join_side<Left> left_;
    join_side<Right> right_;
};

template <class Left, class Right>
using join_result_t = typename join_frame<Left, Right>::values;

}  // namespace bobbin::detail

#endif
