// The operations that thread_pool and pool_ref share.
#ifndef BOBBIN_POOL_INTERFACE_HPP
#define BOBBIN_POOL_INTERFACE_HPP

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "executor.hpp"
#include "join.hpp"
#include "monitoring.hpp"
#include "parallel_loop.hpp"
#include "parallel_reduce.hpp"
#include "timer.hpp"

namespace bobbin::detail {

/// `Derived` provides `get_target()`. Every member is thread-safe. A failed call throws
/// bobbin::error, and its `try_` form returns the status instead.
template <class Derived>
class pool_interface : public executor<pool_interface<Derived>> {
public:
    /// Submits each element of `callables` in one call. The elements are not copied, so the
    /// container must outlive the accepted tasks, even if a later element is rejected.
    template <class Callables>
    void execute_batch(Callables& callables) {
        check_status(try_execute_batch(callables).status);
    }

    /// Returns the status and the number of leading elements that were accepted.
    template <class Callables>
    result<std::size_t> try_execute_batch(Callables& callables) {
        using F = std::remove_reference_t<decltype(*std::begin(callables))>;
        static_assert(!has_done_callback_v<std::remove_const_t<F>>,
                      "execute_batch does not support with_done");
        std::vector<void*> args;
        args.reserve(std::size(callables));
        bobbin_task_fn run = get_pool().context ? run_callable<F, true> : run_callable<F, false>;
        for (F& callable : callables) {
            run = select_trampoline(callable, run);
            args.push_back(const_cast<std::remove_const_t<F>*>(std::addressof(callable)));
        }
        std::size_t accepted_count = 0;
        const status batch_status{
            bobbin_execute_batch(raw(), run, args.data(), args.size(), &accepted_count)};
        return {batch_status, accepted_count};
    }

    // Delayed and periodic tasks

    /// Calls `submit` with options.delay set to `delay`.
    template <class F>
    future<task_result_t<F>> after(duration delay, F&& callable, task_options options = {}) {
        options.delay = delay;
        return this->submit(std::forward<F>(callable), options);
    }

    /// Runs `callable` after options.delay and then once per `period`, until the timer is stopped
    /// or a run fails. Runs never overlap.
    template <class F>
    timer every(duration period, F&& callable, pace period_mode = pace::fixed_rate,
                const task_options& options = {}) {
        if (period.raw() <= 0) {
            throw_invalid("period (" + format_integer(period.raw()) + " ns) must be positive");
        }
        return check_status(try_every(period, std::forward<F>(callable), period_mode, options));
    }

    template <class F>
    result<timer> try_every(duration period, F&& callable, pace period_mode = pace::fixed_rate,
                            const task_options& options = {}) {
        submission periodic = prepare_submission(options);
        // The library treats a period of 0 as a one-shot task, but rejects a negative period.
        periodic.raw.period_ns = period.raw() == 0 ? -1 : period.raw();
        periodic.raw.fixed_delay = period_mode == pace::fixed_delay;
        auto created = submit_with_future<void, true>(periodic, std::forward<F>(callable));
        return {created.status, timer(std::move(created.value))};
    }

    // Fork-join

    /// Calls `left` and `right`, possibly in parallel, and returns both values; void becomes
    /// std::monostate. An exception is rethrown after both have returned, that of `left` first.
    /// Neither callable is copied, and nothing is allocated.
    template <class Left, class Right>
    join_result_t<Left, Right> join(Left&& left, Right&& right) {
        join_frame<Left, Right> frame(std::forward<Left>(left), std::forward<Right>(right));
        const status join_status = frame.run(raw());
        if (join_status != status::ok) frame.throw_failure(join_status);
        return frame.take_values();
    }

    template <class Left, class Right>
    result<std::optional<join_result_t<Left, Right>>> try_join(Left&& left, Right&& right) {
        join_frame<Left, Right> frame(std::forward<Left>(left), std::forward<Right>(right));
        const status join_status = frame.run(raw());
        if (join_status != status::ok) return {join_status, std::nullopt};
        return {status::ok, frame.take_values()};
    }

    /// Calls `body(index)` for each index in [begin, end), or `body(first, last)` for each chunk if
    /// `body` cannot be called with one index. Does nothing unless begin < end. The calling thread
    /// participates. An exception prevents new chunks from starting and is rethrown after running
    /// chunks return. `grain` is the chunk length; 0 selects it automatically.
    template <class Begin, class End, class Body>
    void parallel_for(Begin begin, End end, Body&& body, std::size_t grain = 0) {
        parallel_loop loop(make_checked_range(begin, end), body);
        loop.check_result(loop.run(raw(), grain));
    }

    template <class Begin, class End, class Body>
    [[nodiscard]] status try_parallel_for(Begin begin, End end, Body&& body,
                                          std::size_t grain = 0) {
        return parallel_loop(make_range(begin, end), body).run(raw(), grain);
    }

    /// Behaves as parallel_for, with a first argument `slot` in [0, slot_count) for `body`. No two
    /// bodies run with the same slot concurrently, so it can index scratch memory.
    template <class Begin, class End, class Body>
    void parallel_for_slots(Begin begin, End end, std::int32_t slot_count, Body&& body,
                            std::size_t grain = 0) {
        parallel_loop loop(make_checked_range(begin, end), body);
        loop.check_result(loop.run_with_slots(raw(), grain, slot_count));
    }

    template <class Begin, class End, class Body>
    [[nodiscard]] status try_parallel_for_slots(Begin begin, End end, std::int32_t slot_count,
                                                Body&& body, std::size_t grain = 0) {
        return parallel_loop(make_range(begin, end), body).run_with_slots(raw(), grain, slot_count);
    }

    /// Returns `identity` and `map(first, last)` of each chunk, combined in index order by the
    /// associative `combine(left, right)`. The result is independent of the thread count. `grain`
    /// is the chunk length; 0 selects at most 256 chunks. Exceptions behave as in parallel_for.
    template <class Begin, class End, class Identity, class Map, class Combine,
              class T = reduce_result_t<Begin, End, Identity, Map>>
    T parallel_reduce(Begin begin, End end, Identity identity, Map&& map, Combine&& combine,
                      std::size_t grain = 0) {
        auto tree = make_reduction<T>(raw(), make_checked_range(begin, end), grain, map, combine);
        std::optional<T> value;
        tree.check_result(tree.run(T(std::move(identity)), value));
        return std::move(*value);
    }

    template <class Begin, class End, class Identity, class Map, class Combine,
              class T = reduce_result_t<Begin, End, Identity, Map>>
    result<std::optional<T>> try_parallel_reduce(Begin begin, End end, Identity identity, Map&& map,
                                                 Combine&& combine, std::size_t grain = 0) {
        std::optional<T> value;
        const status reduce_status =
            make_reduction<T>(raw(), make_range(begin, end), grain, map, combine)
                .run(T(std::move(identity)), value);
        return {reduce_status, std::move(value)};
    }

    // Control

    /// Waits until no task is queued or running. The pool stays usable.
    void wait_idle() { wait_idle_for(forever); }

    /// Returns false on timeout.
    bool wait_idle_for(duration timeout) {
        return check_timed_wait(bobbin_pool_wait_idle(raw(), timeout.raw()));
    }

    /// Starts all core threads now.
    void prestart() { check_status(try_prestart()); }
    [[nodiscard]] status try_prestart() noexcept { return status{bobbin_pool_prestart(raw())}; }

    void pause() { check_status(bobbin_pool_pause(raw())); }
    void resume() { check_status(bobbin_pool_resume(raw())); }

    /// Returns the configuration as it was passed, including `automatic` values.
    bobbin::config config() const {
        bobbin_config raw_config;
        check_status(bobbin_pool_get_config(raw(), &raw_config, sizeof raw_config));
        return copy_from_raw(raw_config);
    }

    /// Applies all reconfigurable fields atomically, and rejects a change to any other field. Start
    /// from config().
    void reconfigure(const bobbin::config& pool_config) {
        check_status(try_reconfigure(pool_config));
    }

    [[nodiscard]] status try_reconfigure(const bobbin::config& pool_config) noexcept {
        bobbin_config raw_config;
        const status read_status{bobbin_pool_get_config(raw(), &raw_config, sizeof raw_config)};
        if (read_status != status::ok) return read_status;
        copy_to_raw(raw_config, pool_config);
        return status{bobbin_pool_reconfigure(raw(), &raw_config)};
    }

    /// Rejects new tasks and lets queued tasks run. Does not wait.
    void shutdown() { check_status(bobbin_pool_shutdown(raw())); }

    /// Interrupts running tasks, cancels the others and returns their count. Does not wait.
    std::size_t shutdown_now() {
        std::size_t cancelled_count = 0;
        check_status(bobbin_pool_shutdown_now(raw(), &cancelled_count));
        return cancelled_count;
    }

    /// Waits until the pool is shut down and every thread is joined. Returns false on timeout.
    bool await_termination(duration timeout = forever) {
        return check_timed_wait(bobbin_pool_await_termination(raw(), timeout.raw()));
    }

    // Monitoring

    bobbin::stats stats() const {
        bobbin::stats snapshot;
        check_status(bobbin_pool_stats(raw(), &snapshot, sizeof snapshot));
        return snapshot;
    }

    pool_state state() const { return pool_state{stats().state}; }

    /// Returns this thread's worker index, or -1 unless it is a worker of this pool.
    int get_worker_index() const noexcept { return bobbin_pool_get_worker_index(raw()); }

    /// Returns a snapshot of each worker, without waiting for any task.
    std::vector<worker_info> workers() const { return list_workers(raw()); }

    /// Returns the queue wait and run time at `quantile`, from 0 to 1. Requires measure_latency.
    bobbin::latency latency(double quantile) const {
        std::int64_t wait_ns = 0;
        std::int64_t run_ns = 0;
        check_status(bobbin_pool_latency(raw(), quantile, &wait_ns, &run_ns));
        return {std::chrono::nanoseconds(wait_ns), std::chrono::nanoseconds(run_ns)};
    }

    /// Returns the statistics in the Prometheus text format.
    std::string metrics() const { return format_raw_metrics({raw()}); }

    /// Starts to record a timeline. Each task run and each dependency is one event, and those after
    /// the first `max_event_count` are dropped.
    void start_trace(std::size_t max_event_count) {
        check_status(bobbin_pool_start_trace(raw(), max_event_count));
    }

    /// Stops the trace, and writes it as Chrome Trace Event JSON, which Perfetto opens. If the file
    /// cannot be written, the events are kept for another call.
    void write_trace(const std::string& path) { check_status(try_write_trace(path)); }

    [[nodiscard]] status try_write_trace(const std::string& path) noexcept {
        return static_cast<status>(bobbin_pool_write_trace(raw(), path.c_str()));
    }

    /// Returns the C handle without transferring ownership. It is null for a thread_pool that was
    /// moved from or detached.
    bobbin_pool* raw() const noexcept { return get_pool().raw; }

private:
    friend executor_access;

    pool_target get_pool() const noexcept {
        return executor_access::get_target(static_cast<const Derived&>(*this));
    }

    submission prepare_submission(const task_options& options) const noexcept {
        return {get_pool(), options};
    }

    /// A trivially copyable callable of up to 24 bytes needs no allocation.
    template <class F>
    status execute_without_options(F&& callable) const {
        return execute_task(get_pool(), std::forward<F>(callable));
    }
};

}  // namespace bobbin::detail

#endif
