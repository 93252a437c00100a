// Conversion of a C++ loop body to the callback of a parallel loop.
#ifndef BOBBIN_PARALLEL_LOOP_HPP
#define BOBBIN_PARALLEL_LOOP_HPP

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "index_range.hpp"
#include "outcome.hpp"

namespace bobbin::detail {

template <class Index, class Body>
class parallel_loop {
public:
    parallel_loop(index_range<Index> range, Body& body) noexcept : range_(range), body_(body) {}

    status run(bobbin_pool* pool, std::size_t grain) {
        return status{bobbin_parallel_for(pool, range_.first_offset, range_.last_offset, grain,
                                          run_chunk<>, this)};
    }

    status run_with_slots(bobbin_pool* pool, std::size_t grain, std::int32_t slot_count) {
        return status{bobbin_parallel_for_slots(pool, range_.first_offset, range_.last_offset,
                                                grain, slot_count, run_chunk<std::int32_t>, this)};
    }

    /// Throws the first exception of a body, or a bobbin::error, unless `loop_status` is `ok`.
    void check_result(status loop_status) {
        if (loop_status != status::ok) throw_wait_failure(loop_status, first_exception_.take());
    }

private:
    /// `Slot` is empty, or the type of the slot argument.
    template <class... Slot>
    static void run_chunk(void* arg, Slot... slot, std::size_t first, std::size_t last) {
        parallel_loop& self = *static_cast<parallel_loop*>(arg);
        invoke_catching(
            [&] {
                invoke_body(self.body_, self.range_.to_index(first), self.range_.to_index(last),
                            slot...);
            },
            [&](const std::exception_ptr& exception) {
                bobbin_task_fail(exception_code);
                self.first_exception_.try_set(exception);
            });
    }

    /// Prefers the per-index form: a body with a default argument, a parameter pack or std::bind
    /// accepts both forms, and would otherwise see only the first index of each chunk. Passes
    /// temporaries, so that a body that takes references cannot modify the loop variables.
    template <class... Slot>
    static void invoke_body(Body& body, Index begin, Index end, Slot... slot) {
        if constexpr (std::is_invocable_v<Body&, Slot..., Index>) {
            for (Index index = begin; index < end; ++index) body(Slot{slot}..., Index{index});
        } else {
            body(Slot{slot}..., Index{begin}, Index{end});
        }
    }

    index_range<Index> range_;
    Body& body_;
    exception_slot first_exception_;
};

}  // namespace bobbin::detail

#endif
