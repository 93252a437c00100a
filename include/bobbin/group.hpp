// Tasks that are waited for and cancelled together.
#ifndef BOBBIN_GROUP_HPP
#define BOBBIN_GROUP_HPP

#include <atomic>
#include <memory>
#include <utility>

#include "thread_pool.hpp"

namespace bobbin {
namespace detail {

struct group_state {
    pool_target pool;
    unique_handle<bobbin_group, bobbin_group_free> members;
    exception_slot exception;
    group_state* next_orphan = nullptr;
};

/// Waits for every member of `group`, and returns false if some are still running. If the wait
/// would deadlock (at the nesting limit, or inside a member), first cancels the members that have
/// not started, because they may reference objects that are about to be destroyed.
inline bool join_members(bobbin_group* group) noexcept {
    if (bobbin_group_wait(group, forever.raw()) != BOBBIN_ERR_DEADLOCK) return true;
    bobbin_group_cancel(group, 0);
    return bobbin_group_wait(group, forever.raw()) != BOBBIN_ERR_DEADLOCK;
}

/// Groups that were destroyed while members were running and could still store an exception. The
/// next such destruction frees those that have finished.
BOBBIN_DETAIL_HIDDEN inline std::atomic<group_state*> orphaned_groups{nullptr};

inline void destroy_group(group_state* state) {
    if (join_members(state->members.get())) {
        delete state;
        return;
    }
    state->exception.close();
    state->next_orphan = orphaned_groups.exchange(nullptr);
    while (group_state* const orphan = state) {
        state = orphan->next_orphan;
        if (bobbin_group_wait(orphan->members.get(), 0) != BOBBIN_ERR_TIMEOUT) {
            delete orphan;
            continue;
        }
        while (!orphaned_groups.compare_exchange_weak(orphan->next_orphan, orphan)) {
        }
    }
}

}  // namespace detail

/// A set of tasks. The destructor waits for every member, so members may reference any object that
/// outlives the group. It never throws: call `wait` to observe failures. Members may add members.
class group : public detail::executor<group> {
public:
    /// Creates a group whose `execute` and `submit` use `pool`. Tasks of other pools are added
    /// through task_options::group.
    explicit group(pool_ref pool) {
        auto state = std::make_unique<detail::group_state>();
        bobbin_group* members = nullptr;
        detail::check_status(bobbin_group_new(&members));
        state->pool = detail::executor_access::get_target(pool);
        state->members = decltype(state->members)(members);
        state_ = decltype(state_)(state.release());
    }

    /// Waits for every member, then rethrows the first exception, or throws bobbin::error if a
    /// member's final status was not `ok`; `failed` takes precedence. The group is then reusable.
    void wait() { wait_for(forever); }

    /// Returns false on timeout, and otherwise behaves as `wait`.
    bool wait_for(duration timeout) {
        std::exception_ptr exception;
        const status wait_status = wait_and_take_exception(timeout, exception);
        if (wait_status == status::timeout) return false;
        if (wait_status != status::ok) detail::throw_wait_failure(wait_status, exception);
        return true;
    }

    /// Returns the group's status as bobbin_group_wait does, without throwing.
    [[nodiscard]] status try_wait(duration timeout = forever) {
        std::exception_ptr ignored;
        return wait_and_take_exception(timeout, ignored);
    }

    /// Cancels members that have not started, and those added before the next completed wait.
    void cancel(bool interrupt = false) const noexcept { bobbin_group_cancel(raw(), interrupt); }

    operator group_ref() const noexcept {
        return state_.get() ? group_ref{raw(), &state_.get()->exception} : group_ref{};
    }

    /// Returns the C handle without transferring ownership, or null after a move.
    bobbin_group* raw() const noexcept {
        return state_.get() ? state_.get()->members.get() : nullptr;
    }

private:
    friend detail::executor_access;

    detail::submission prepare_submission(const task_options& options) const noexcept {
        detail::submission prepared(state_.get() ? state_.get()->pool : detail::pool_target{},
                                    options);
        prepared.set_group(*this);
        return prepared;
    }

    status wait_and_take_exception(duration timeout, std::exception_ptr& exception) {
        const status wait_status{bobbin_group_wait(raw(), timeout.raw())};
        if (wait_status != status::ok && detail::is_final_status(wait_status)) {
            exception = state_.get()->exception.take();
        }
        return wait_status;
    }

    detail::unique_handle<detail::group_state, detail::destroy_group> state_;
};

}  // namespace bobbin

#endif
