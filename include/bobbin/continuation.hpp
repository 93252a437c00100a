// The task that `then` submits.
#ifndef BOBBIN_CONTINUATION_HPP
#define BOBBIN_CONTINUATION_HPP

#include <exception>
#include <type_traits>
#include <utility>
#include <vector>

#include "task_handle.hpp"
#include "task_storage.hpp"

namespace bobbin::detail {

/// Passes the value of `input`, a future or a shared_future, to `callable`. If `callable` does not
/// accept the value, passes `input` itself.
template <class Input, class F>
struct continuation : dependent_callable {
    using value_type = decltype(std::declval<Input&>().get());

    static constexpr bool takes_value() noexcept {
        if constexpr (std::is_void_v<value_type>) {
            return std::is_invocable_v<F>;
        } else {
            return std::is_invocable_v<F, value_type>;
        }
    }

    decltype(auto) operator()() && {
        if constexpr (!takes_value()) {
            static_assert(std::is_invocable_v<F, Input>,
                          "a continuation must accept the future's value or the future");
            return std::move(callable)(std::move(input));
        } else if constexpr (std::is_void_v<value_type>) {
            input.get();
            return std::move(callable)();
        } else {
            return std::move(callable)(input.get());
        }
    }

    /// Returns the failure of `input`, so that `get` at the end of a chain throws the root cause.
    std::exception_ptr on_cancelled() const {
        const status input_status = input.wait_for({});
        if (input_status == status::timeout && is_cancelling_inputs) {
            handle_access::get_wait_target(input).cancel_with_inputs();
        }
        if (input_status == status::ok || !is_final_status(input_status)) return nullptr;
        if (auto exception = handle_access::get_outcome(input).get_exception()) return exception;
#ifdef __cpp_exceptions
        if (input_status != status::cancelled)
            return std::make_exception_ptr(make_task_error(input_status, input.code()));
#endif
        return nullptr;
    }

    F callable;
    Input input;
};

template <class Input, class F>
bobbin_task_fn select_trampoline(const continuation<Input, F>& task,
                                 bobbin_task_fn trampoline) noexcept {
    return select_trampoline(task.callable, trampoline);
}

/// Moves `input` into a task that depends on it. A rejected submit restores `input` and `callable`.
template <class Executor, class Input, class F>
auto submit_continuation(const Executor& executor, Input& input, F&& callable,
                         const task_options& source_options) {
    submission options = executor_access::prepare_submission(executor, source_options);
    using task_type = continuation<Input, std::decay_t<F>>;
    const future_ref input_ref = input;
    std::vector<future_ref> dependencies = source_options.dependencies;
    if (dependencies.empty()) {
        options.set_dependencies(&input_ref, 1);
    } else {
        dependencies.push_back(input_ref);
        options.set_dependencies(dependencies.data(), dependencies.size());
    }
    if (!task_type::takes_value()) options.raw.run_after_failure = 1;
    options.default_to_overflow();

    task_type task{{}, std::forward<F>(callable), std::move(input)};
    auto submitted = submit_with_future<task_result_t<task_type>>(options, std::move(task));
    if (submitted.status != status::ok) {
        input = std::move(task.input);
        restore_callable<F>(callable, task.callable);
    }
    return submitted;
}

}  // namespace bobbin::detail

#endif
