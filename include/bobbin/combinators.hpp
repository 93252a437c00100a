// when_all and when_any.
#ifndef BOBBIN_COMBINATORS_HPP
#define BOBBIN_COMBINATORS_HPP

#include <cstddef>
#include <exception>
#include <initializer_list>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "future.hpp"
#include "promise.hpp"

namespace bobbin {

/// The futures that were passed to when_any, and the index of one that has finished.
template <class Future>
struct when_any_result {
    std::size_t index;
    std::vector<Future> futures;
};

namespace detail {

template <class T, class Visit>
void for_each_future(const std::vector<future<T>>& futures, Visit visit) {
    for (const auto& element : futures) visit(element);
}

template <class... Ts, class Visit>
void for_each_future(const std::tuple<future<Ts>...>& futures, Visit visit) {
    std::apply([&](const auto&... elements) { (visit(elements), ...); }, futures);
}

template <class T>
auto take_values(std::vector<future<T>>& futures) {
    return get_all(std::move(futures));
}

template <class T>
non_void_t<T> take_value(future<T>& input) {
    return invoke_non_void([&]() -> T { return input.get(); });
}

template <class... Ts>
auto take_values(std::tuple<future<Ts>...>& futures) {
    // A braced list is evaluated in order, so the first failure in order is thrown.
    return std::apply(
        [](auto&... elements) { return std::tuple<non_void_t<Ts>...>{take_value(elements)...}; },
        futures);
}

/// The task of when_all. `Futures` is a vector or a tuple.
template <class Futures>
struct when_all_task : dependent_callable {
    auto operator()() && { return take_values(inputs); }

    std::exception_ptr on_cancelled() const {
        if (is_cancelling_inputs) {
            for_each_future(inputs, [](const auto& input) {
                handle_access::get_wait_target(input).cancel_with_inputs();
            });
        }
        return nullptr;
    }

    Futures inputs;
};

template <class Executor, class Futures>
auto submit_when_all(const Executor& executor, Futures inputs) {
    task_options options;
    options.rejection = rejection::overflow;
    options.run_after_failure = true;
    for_each_future(inputs, [&](const auto& input) { options.dependencies.push_back(input); });
    return check_status(submit_with_future<task_result_t<when_all_task<Futures>>>(
        executor_access::prepare_submission(executor, options),
        when_all_task<Futures>{{}, std::move(inputs)}));
}

/// The argument of the callback that when_any adds to each input. Each callback owns a reference.
template <class Future>
class when_any_state {
public:
    using result_future = future<when_any_result<Future>>;

    static result_future start(std::vector<Future> inputs) {
        result_future reader;
        std::vector<bobbin_future*> input_handles;
        input_handles.reserve(inputs.size() + 1);
        for (const Future& input : inputs) input_handles.push_back(input.raw());
        std::unique_ptr<when_any_state> self(
            new when_any_state(reader, input_handles, std::move(inputs)));
        // The callback moves `inputs_` into the result, where `reader` keeps the handles valid.
        std::vector<bobbin_future*>& handles = self->writer_.get_state()->any_of;
        handles = std::move(input_handles);
        handles.push_back(reader.raw());
        check_status(bobbin_future_add_any_callback(handles.data(), handles.size() - 1,
                                                    on_input_finished, self.get()));
        static_cast<void>(self.release());
        return reader;
    }

private:
    when_any_state(result_future& reader, const std::vector<bobbin_future*>& input_handles,
                   std::vector<Future>&& inputs)
        : writer_(reader, input_handles), inputs_(std::move(inputs)) {}

    static void on_input_finished(void* arg, bobbin_status) {
        const std::unique_ptr<when_any_state> owner(static_cast<when_any_state*>(arg));
        when_any_state& self = *owner;
        std::size_t index = 0;
        while (!self.inputs_[index].ready()) ++index;
        self.writer_.store_value(when_any_result<Future>{index, std::move(self.inputs_)});
        self.writer_.complete();
    }

    promise_writer<when_any_result<Future>> writer_;
    std::vector<Future> inputs_;
};

}  // namespace detail

/// Returns a future for `get_all(futures)`, which runs on `executor` (a pool, group or strand)
/// after every future has finished. No thread waits in the meantime.
template <class Executor, class T>
auto when_all(const Executor& executor, std::vector<future<T>> futures) {
    return detail::submit_when_all(executor, std::move(futures));
}

/// Returns a future for the std::tuple of the values; void becomes std::monostate.
template <class Executor, class... Ts>
auto when_all(const Executor& executor, future<Ts>... futures) {
    return detail::submit_when_all(executor, std::make_tuple(std::move(futures)...));
}

/// Returns a future that succeeds when one of `futures` has any final status. The others are not
/// cancelled. `Future` is a future, shared_future or ticket.
template <class Future>
future<when_any_result<Future>> when_any(std::vector<Future> futures) {
    if (futures.empty()) detail::throw_invalid("when_any: futures.size() (0) must be at least 1");
    return detail::when_any_state<Future>::start(std::move(futures));
}

template <class Future, class... Others>
future<when_any_result<Future>> when_any(Future first, Future second, Others... others) {
    std::vector<Future> futures;
    futures.reserve(2 + sizeof...(Others));
    for (Future* const input : {&first, &second, &others...}) futures.push_back(std::move(*input));
    return when_any(std::move(futures));
}

}  // namespace bobbin

#endif
