// Conversion of a C++ callable to a C function and argument.
#ifndef BOBBIN_TASK_STORAGE_HPP
#define BOBBIN_TASK_STORAGE_HPP

#include <cstring>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "outcome.hpp"
#include "submission.hpp"

namespace bobbin {
namespace detail {

/// Invokes `callable` as an rvalue if it supports that, and otherwise as an lvalue.
template <class F>
decltype(auto) invoke_once(F& callable) {
    if constexpr (std::is_invocable_v<F>) {
        return std::move(callable)();
    } else {
        static_assert(std::is_invocable_v<F&>, "a task must be callable with no arguments");
        return callable();
    }
}

template <class F>
using task_result_t = std::remove_cv_t<decltype(invoke_once(std::declval<std::decay_t<F>&>()))>;

template <class Callable, class Done>
struct callable_with_done {
    Callable callable;
    Done done;
    decltype(auto) operator()() && { return invoke_once(callable); }
    decltype(auto) operator()() & { return callable(); }
};

template <class F>
inline constexpr bool has_done_callback_v = false;
template <class Callable, class Done>
inline constexpr bool has_done_callback_v<callable_with_done<Callable, Done>> = true;

/// The base class of a callable that owns the futures on which its task depends. When the task is
/// cancelled, its `on_cancelled()` returns the exception to report instead, or null.
struct dependent_callable {};

/// True if memcpy can move an F into the task's allocation and no destructor has to run.
template <class F>
inline constexpr bool is_trivially_relocatable_v =
    std::is_trivially_move_constructible_v<F> && std::is_trivially_destructible_v<F> &&
    fits_inline_v<F>;

/// Returns `trampoline`, or null if `callable` is a null pointer, which the library then rejects.
template <class F>
bobbin_task_fn select_trampoline([[maybe_unused]] const F& callable,
                                 bobbin_task_fn trampoline) noexcept {
    if constexpr (std::is_pointer_v<F>) {
        return callable ? trampoline : nullptr;
    } else if constexpr (has_done_callback_v<F>) {
        return select_trampoline(callable.callable, trampoline);
    } else {
        return trampoline;
    }
}

/// Replaces `original` with a move of `moved`, for a type that has no assignment operator and whose
/// move constructor may throw.
///
/// The caller's destructor runs on `original`, so an exception may propagate only while that is a
/// live object. The move to `staged` finds a constructor that has begun to throw before `original`
/// is destroyed. If the next move throws, one more must succeed.
///
/// Copying the callable into the task is no alternative: std::is_copy_constructible is true for a
/// closure that captures a container of move-only elements, whose copy does not compile.
template <class F>
BOBBIN_DETAIL_COLD void reconstruct_callable(F& original, F& moved) {
    const auto staged = std::make_unique<F>(std::move(moved));
    void* const address = std::addressof(original);
    original.~F();
    bool is_constructed = false;
    const scope_exit construct_after_exception([&]() noexcept {
        if (!is_constructed) ::new (address) F(std::move(*staged));
    });
    ::new (address) F(std::move(*staged));
    is_constructed = true;
}

/// Moves a rejected callable back into `original`, so that the caller can resubmit it. If the move
/// throws, `original` stays in its moved-from state. `Source` is the type deduced for the
/// forwarding reference.
template <class Source, class F>
void restore_callable([[maybe_unused]] std::remove_reference_t<Source>& original,
                      [[maybe_unused]] F& moved) {
    if constexpr (!std::is_same_v<Source, F>) {
        // The submit copied `original` and left it unchanged.
    } else if constexpr (std::is_move_assignable_v<F>) {
        original = std::move(moved);
    } else if constexpr (std::is_nothrow_move_constructible_v<F>) {
        // A closure type has no assignment operator.
        original.~F();
        ::new (static_cast<void*>(std::addressof(original))) F(std::move(moved));
    } else {
        reconstruct_callable(original, moved);
    }
}

/// Stores the result of `call` in `outcome`. An exception fails the task and is passed to `sinks`
/// and to `outcome`.
template <class Outcome, class Call>
void run_and_store(Outcome& outcome, const exception_sinks& sinks, Call&& call) {
    invoke_catching([&] { outcome.set_value(call); },
                    [&](const std::exception_ptr& exception) {
                        sinks.fail_task(exception);
                        outcome.set_exception(exception);
                    });
}

/// Runs a task whose argument points to the callable. Such a task has no storage for its
/// exception_sinks, so `HasContext` records whether its pool has a pool_context.
template <class F, bool HasContext>
void run_callable(void* callable) {
    invoke_catching([=] { static_cast<void>(invoke_once(*static_cast<F*>(callable))); },
                    [](const std::exception_ptr& exception) {
                        const auto* context = HasContext ? &pool_context::get_current() : nullptr;
                        exception_sinks{context, nullptr}.fail_task(exception);
                    });
}

/// Runs a task whose callable is stored in the bits of the argument pointer.
template <class F, bool HasContext>
void run_packed_callable(void* bytes) {
    alignas(F) unsigned char callable[sizeof(F)];
    std::memcpy(callable, &bytes, sizeof callable);
    run_callable<F, HasContext>(callable);
}

/// True if an F is stored in the task's allocation rather than in a separate one.
template <class F>
inline constexpr bool is_stored_inline_v =
    is_trivially_relocatable_v<F> || (std::is_nothrow_move_constructible_v<F> && fits_inline_v<F>);

/// Owns a callable, inline or on the heap, until `destroy` is called.
template <class F, bool = is_stored_inline_v<F>>
struct callable_storage {
    template <class Source>
    explicit callable_storage(std::in_place_t, Source&& source) {
        ::new (static_cast<void*>(bytes)) F(std::forward<Source>(source));
    }
    F& get() noexcept { return *std::launder(static_cast<F*>(static_cast<void*>(bytes))); }
    void destroy() noexcept { get().~F(); }
    alignas(F) unsigned char bytes[sizeof(F)];
};

template <class F>
struct callable_storage<F, false> {
    template <class Source>
    explicit callable_storage(std::in_place_t, Source&& source)
        : callable(new F(std::forward<Source>(source))) {}
    F& get() noexcept { return *callable; }
    void destroy() noexcept { delete callable; }
    F* callable;
};

/// The bytes that the library copies into the task's allocation. `Outcome` is the only base class,
/// so it is at offset 0, where a future accesses it without knowing F.
template <class Outcome, class F, bool Repeats>
struct task_payload : Outcome {
    template <class Source>
    task_payload(Source&& source, exception_sinks task_sinks)
        : sinks(task_sinks), callable(std::in_place, std::forward<Source>(source)) {}

    static void run(void* bytes) {
        task_payload& self = *static_cast<task_payload*>(bytes);
        run_and_store<Outcome>(self, self.sinks, [&]() -> decltype(auto) {
            if constexpr (Repeats) {
                static_cast<void>(self.callable.get()());
            } else {
                return invoke_once(self.callable.get());
            }
        });
    }

    // Called exactly once for every final status, before any waiter observes that status.
    static void done(void* bytes, [[maybe_unused]] bobbin_status final_status) {
        task_payload& self = *static_cast<task_payload*>(bytes);
        if constexpr (has_done_callback_v<F>) {
            invoke_catching(
                [&] { self.callable.get().done(status{final_status}); },
                [&](const std::exception_ptr& exception) { self.sinks.report_to_hook(exception); });
        }
        if constexpr (std::is_base_of_v<dependent_callable, F>) {
            if (final_status == BOBBIN_ERR_CANCELLED) self.store_cancellation_cause();
        }
        self.callable.destroy();
    }

    void store_cancellation_cause() {
        std::exception_ptr cause;
        invoke_catching([&] { cause = callable.get().on_cancelled(); },
                        [](const std::exception_ptr&) {});
        if (!cause) return;
        if (sinks.group) sinks.group->try_set(cause);
        this->set_exception(cause);
    }

    static void relocate(void* destination, void* source) noexcept {
        task_payload& source_payload = *static_cast<task_payload*>(source);
        ::new (destination)
            task_payload(std::move(source_payload.callable.get()), source_payload.sinks);
        source_payload.callable.destroy();
    }

    exception_sinks sinks;
    callable_storage<F> callable;
};

template <class Outcome, bool Repeats = false, class Source>
status submit_task(submission& options, Source&& source, bobbin_future** future) {
    using F = std::decay_t<Source>;
    using payload_type = task_payload<Outcome, F, Repeats>;
    payload_type payload(std::forward<Source>(source), options.sinks);
    options.raw.copy_size = sizeof payload;
    if constexpr (has_done_callback_v<F> || !is_trivially_relocatable_v<F>) {
        options.raw.done = payload_type::done;
    }
    if constexpr (is_stored_inline_v<F> && !is_trivially_relocatable_v<F>) {
        options.raw.relocate = payload_type::relocate;
    }
    const bobbin_task_fn run = select_trampoline(payload.callable.get(), payload_type::run);
    const status submit_status{bobbin_submit(options.pool, run, &payload, &options.raw, future)};
    if constexpr (!is_trivially_relocatable_v<F>) {
        if (submit_status != status::ok) {
            const scope_exit destroy_callable([&] { payload.callable.destroy(); });
            restore_callable<Source>(source, payload.callable.get());
        }
    }
    return submit_status;
}

/// Submits a task that has neither options nor a future.
template <class Source>
status execute_task(pool_target pool, Source&& source) {
    using F = std::decay_t<Source>;
    if constexpr (is_trivially_relocatable_v<F> && !has_done_callback_v<F>) {
        F callable(std::forward<Source>(source));
        const void* const bytes = std::addressof(callable);
        if constexpr (sizeof(F) <= sizeof(void*)) {
            const auto run =
                pool.context ? run_packed_callable<F, true> : run_packed_callable<F, false>;
            void* packed = nullptr;
            if constexpr (!std::is_empty_v<F>) std::memcpy(&packed, bytes, sizeof callable);
            return status{bobbin_execute(pool.raw, select_trampoline(callable, run), packed)};
        } else {
            const auto run = pool.context ? run_callable<F, true> : run_callable<F, false>;
            return status{bobbin_execute_copy(pool.raw, select_trampoline(callable, run), bytes,
                                              sizeof callable)};
        }
    } else {
        submission options(pool, {});
        return submit_task<discarded_outcome>(options, std::forward<Source>(source), nullptr);
    }
}

}  // namespace detail

/// Returns a task that runs `callable` and then calls `done(status)` exactly once, even if
/// `callable` never ran. A rejected submit calls neither.
template <class Callable, class Done>
detail::callable_with_done<std::decay_t<Callable>, std::decay_t<Done>> with_done(
    Callable&& callable, Done&& done) {
    return {std::forward<Callable>(callable), std::forward<Done>(done)};
}

}  // namespace bobbin

#endif
