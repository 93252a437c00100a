// Ordered execution on a shared pool.
#ifndef BOBBIN_STRAND_HPP
#define BOBBIN_STRAND_HPP

#include <cstddef>
#include <cstdint>

#include "thread_pool.hpp"

namespace bobbin {

/// Starts its tasks on a pool in submit order, at most `max_concurrency` at a time. With 1, each
/// task observes the writes of its predecessor. A waiting task occupies no thread. The destructor
/// neither waits nor cancels.
class strand : public detail::executor<strand> {
public:
    /// `capacity` limits the number of waiting tasks; beyond it the rejection policy applies.
    explicit strand(pool_ref pool, std::int32_t max_concurrency = 1,
                    std::size_t capacity = unbounded)
        : pool_(detail::executor_access::get_target(pool)) {
        bobbin_strand* created = nullptr;
        detail::check_status(bobbin_strand_new(pool.raw(), max_concurrency, capacity, &created));
        handle_ = decltype(handle_)(created);
    }

    operator strand_ref() const noexcept { return {raw()}; }

    /// Returns the C handle without transferring ownership, or null after a move.
    bobbin_strand* raw() const noexcept { return handle_.get(); }

private:
    friend detail::executor_access;

    detail::submission prepare_submission(const task_options& options) const noexcept {
        // A null pool makes the library reject a submit to a moved-from strand, which would
        // otherwise run unordered.
        detail::submission prepared(raw() ? pool_ : detail::pool_target{}, options);
        prepared.raw.strand = raw();
        return prepared;
    }

    detail::pool_target pool_;
    detail::unique_handle<bobbin_strand, bobbin_strand_free> handle_;
};

}  // namespace bobbin

#endif
