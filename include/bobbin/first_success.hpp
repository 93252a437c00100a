// The first successful result among several tasks.
#ifndef BOBBIN_FIRST_SUCCESS_HPP
#define BOBBIN_FIRST_SUCCESS_HPP

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "completion_queue.hpp"

namespace bobbin {

/// Runs candidates that return a T. The first to succeed cancels and interrupts the others. The
/// destructor does the same and waits for them. Not thread-safe.
template <class T>
class first_success {
public:
    explicit first_success(pool_ref pool) : queue_(pool), candidates_(new group(pool)) {}
    first_success(const first_success&) = delete;
    first_success& operator=(const first_success&) = delete;
    ~first_success() {
        candidates_->cancel(true);
        detail::join_members(candidates_->raw());
    }

    template <class F>
    void submit(F&& candidate, const task_options& options = {}) {
        detail::check_status(try_submit(std::forward<F>(candidate), options));
    }

    template <class F>
    [[nodiscard]] status try_submit(F&& candidate, task_options options = {}) {
        options.group = *candidates_;
        auto callback_arg = std::make_unique<std::shared_ptr<group>>(candidates_);
        const auto submitted =
            queue_.template submit_entry<detail::callable_lifetime::until_return>(
                std::size_t{candidate_count_}, std::forward<F>(candidate), options);
        if (submitted.status != status::ok) return submitted.status;
        ++candidate_count_;
        // If the callback cannot be allocated, the other candidates run until `wait` cancels them.
        if (bobbin_future_add_callback(submitted.value.raw(), cancel_on_success,
                                       callback_arg.get()) == BOBBIN_OK) {
            static_cast<void>(callback_arg.release());
        }
        return status::ok;
    }

    /// Returns `ok` as soon as one candidate succeeds. If none does, returns the final status of
    /// the first candidate, or `invalid` if there are no candidates. A worker runs a candidate
    /// inline only if no other worker can.
    status wait() {
        if (candidate_count_ == 0) return status::invalid;
        while (!has_winner() && queue_.pending() > 0) {
            auto next = queue_.try_next();
            if (next.status != status::ok) return next.status;
            if (next.value->ending() == status::ok || next.value->tag() == 0)
                selected_ = std::move(next.value);
        }
        if (has_winner()) candidates_->cancel(true);
        return selected_->ending();
    }

    /// Returns the winner's value, or throws the first candidate's failure. If the wait would
    /// deadlock, cancels the candidates before throwing. May be called once.
    T get() {
        if (candidate_count_ == 0) detail::throw_invalid("first_success has no candidates");
        const status wait_status = wait();
        if (detail::is_final_status(wait_status)) return selected_->get();
        const error failure = detail::make_call_error(wait_status);
        candidates_->cancel(true);
        detail::throw_error(failure);
    }

private:
    static void cancel_on_success(void* arg, bobbin_status final_status) {
        const std::unique_ptr<std::shared_ptr<group>> candidates(
            static_cast<std::shared_ptr<group>*>(arg));
        if (final_status == BOBBIN_OK) (*candidates)->cancel(true);
    }

    bool has_winner() const noexcept { return selected_ && selected_->ending() == status::ok; }

    completion_queue<T, std::size_t> queue_;              // The tag is the candidate's index.
    std::optional<completion<T, std::size_t>> selected_;  // The winner, or else candidate 0.
    std::size_t candidate_count_ = 0;
    std::shared_ptr<group> candidates_;  // Shared with callbacks, which may outlive this object.
};

}  // namespace bobbin

#endif
