// A reduction as a fixed binary tree of bobbin_join calls.
#ifndef BOBBIN_PARALLEL_REDUCE_HPP
#define BOBBIN_PARALLEL_REDUCE_HPP

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <optional>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "index_range.hpp"
#include "outcome.hpp"

namespace bobbin::detail {

/// The common type of `identity` and the result of `map`, so that an identity of 0 does not
/// truncate a sum of doubles.
template <class Begin, class End, class Identity, class Map>
using reduce_result_t =
    std::common_type_t<Identity, std::invoke_result_t<Map&, std::common_type_t<Begin, End>,
                                                      std::common_type_t<Begin, End>>>;

BOBBIN_DETAIL_HIDDEN inline std::size_t get_default_chunk_count() noexcept {
    static const std::size_t count = 8 * std::max(1u, std::thread::hardware_concurrency());
    return count;
}

/// The shape of the tree depends only on the range and the grain, so the result is independent of
/// scheduling. Partial results are on the stack: O(log chunk count) per thread. With an automatic
/// grain the chunks are few, so one loop computes them all, which costs each thread only one steal.
template <class T, class Index, class Map, class Combine>
class reduction {
public:
    reduction(bobbin_pool* pool, index_range<Index> range, std::size_t grain, Map& map,
              Combine& combine) noexcept
        : pool_(pool),
          range_(range),
          grain_(grain != 0 ? grain
                            : std::max<std::size_t>(1, count_chunks(get_default_chunk_count()))),
          uses_loop_(grain == 0),
          map_(map),
          combine_(combine) {}

    /// Stores `identity` combined with every chunk in `value`, if it returns `ok`.
    status run(T&& identity, std::optional<T>& value) {
        node root{*this, 0, count_chunks(grain_), std::nullopt};
        // A loop of one chunk checks the pool and the range, and scopes this_task::fail for a tree
        // that has no join.
        record_status(bobbin_parallel_for(pool_, range_.first_offset, range_.last_offset, SIZE_MAX,
                                          run_root, &root));
        if (status_ != status::ok) return status_;
        value.emplace(root.value ? T(combine_(std::move(identity), std::move(*root.value)))
                                 : std::move(identity));
        return status::ok;
    }

    /// Throws the first exception, or a bobbin::error, unless `reduce_status` is `ok`.
    void check_result(status reduce_status) {
        if (reduce_status != status::ok) throw_wait_failure(reduce_status, first_exception_.take());
    }

private:
    struct node {
        reduction& owner;
        std::size_t first_chunk;
        std::size_t last_chunk;
        std::optional<T> value;
    };

    std::size_t count_chunks(std::size_t chunk_length) const noexcept {
        const std::size_t length = range_.last_offset - range_.first_offset;
        return length / chunk_length + (length % chunk_length != 0);
    }

    /// Records the first failure, which prevents new nodes from starting.
    void record_status(bobbin_status call_status) noexcept {
        status expected = status::ok;
        if (call_status != BOBBIN_OK)
            status_.compare_exchange_strong(expected, status{call_status});
    }

    static void run_root(void* root, std::size_t, std::size_t) { run_node(root); }

    static void run_leaves(void* leaves, std::size_t first, std::size_t last) {
        for (; first < last; ++first) run_node(static_cast<node*>(leaves) + first);
    }

    void compute_in_loop(node& root) {
        std::vector<node> leaves;
        leaves.reserve(root.last_chunk);
        for (std::size_t chunk = 0; chunk < root.last_chunk; ++chunk)
            leaves.push_back(node{*this, chunk, chunk + 1, std::nullopt});
        record_status(bobbin_parallel_for(pool_, 0, leaves.size(), 0, run_leaves, leaves.data()));
        if (status_ != status::ok) return;
        root.value.emplace(std::move(*leaves[0].value));
        for (std::size_t chunk = 1; chunk < leaves.size(); ++chunk) {
            T combined(combine_(std::move(*root.value), std::move(*leaves[chunk].value)));
            root.value.emplace(std::move(combined));
        }
    }

    static void run_node(void* arg) {
        node& current = *static_cast<node*>(arg);
        reduction& self = current.owner;
        if (self.status_ != status::ok) return;
        invoke_catching([&] { self.compute(current); },
                        [&self](const std::exception_ptr& exception) {
                            self.first_exception_.try_set(exception);
                            self.record_status(BOBBIN_ERR_FAILED);
                        });
    }

    void compute(node& current) {
        const std::size_t chunk_count = current.last_chunk - current.first_chunk;
        if (chunk_count == 1) {
            const std::size_t first = range_.first_offset + current.first_chunk * grain_;
            const std::size_t last = first + std::min(grain_, range_.last_offset - first);
            current.value.emplace(map_(range_.to_index(first), range_.to_index(last)));
            return;
        }
        if (uses_loop_) return compute_in_loop(current);
        const std::size_t middle = current.first_chunk + chunk_count / 2;
        node left{*this, current.first_chunk, middle, std::nullopt};
        node right{*this, middle, current.last_chunk, std::nullopt};
        record_status(bobbin_join(pool_, run_node, &left, run_node, &right));
        if (status_ == status::ok)
            current.value.emplace(combine_(std::move(*left.value), std::move(*right.value)));
    }

    bobbin_pool* const pool_;
    const index_range<Index> range_;
    const std::size_t grain_;
    const bool uses_loop_;
    Map& map_;
    Combine& combine_;
    std::atomic<status> status_{status::ok};
    exception_slot first_exception_;
};

template <class T, class Index, class Map, class Combine>
reduction<T, Index, Map, Combine> make_reduction(bobbin_pool* pool, index_range<Index> range,
                                                 std::size_t grain, Map& map,
                                                 Combine& combine) noexcept {
    return {pool, range, grain, map, combine};
}

}  // namespace bobbin::detail

#endif
