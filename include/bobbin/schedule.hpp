// The awaitable that resumes a coroutine as a task.
#ifndef BOBBIN_SCHEDULE_HPP
#define BOBBIN_SCHEDULE_HPP

#include <exception>
#include <utility>
#include <vector>

#include "submission.hpp"

namespace bobbin::detail {

/// The coroutine handle type is a template parameter, so this class is also valid C++17.
class [[nodiscard]] schedule_awaiter {
public:
    schedule_awaiter(const submission& options, std::vector<future_ref> dependencies) noexcept
        : options_(options), dependencies_(std::move(dependencies)) {}

    bool await_ready() const noexcept { return false; }

    template <class Handle>
    bool await_suspend(Handle coroutine) {
        coroutine_address_ = coroutine.address();
        // Locals, because the coroutine may resume and destroy this object during the submit.
        const std::vector<future_ref> dependencies = std::move(dependencies_);
        submission options = options_;
        options.set_dependencies(dependencies.data(), dependencies.size());
        options.default_to_overflow();
        options.raw.done = resume_if_never_run<Handle>;
        const status submit_status{
            bobbin_submit(options.pool, resume<Handle>, this, &options.raw, nullptr)};
        if (submit_status == status::ok) return true;
        status_ = submit_status;
        return false;
    }

    /// Throws bobbin::error if the task was rejected or never ran.
    void await_resume() const {
        if (status_ != status::ok) throw_wait_failure(status_, nullptr);
    }

private:
    template <class Handle>
    static void resume(void* arg) {
        const schedule_awaiter& self = *static_cast<schedule_awaiter*>(arg);
        invoke_catching([&] { Handle::from_address(self.coroutine_address_).resume(); },
                        [sinks = self.options_.sinks](const std::exception_ptr& exception) {
                            sinks.report_to_hook(exception);
                        });
    }

    /// For the status of a task that ran, `arg` is already destroyed.
    template <class Handle>
    static void resume_if_never_run(void* arg, bobbin_status final_status) {
        if (final_status == BOBBIN_ERR_CANCELLED || final_status == BOBBIN_ERR_DISCARDED ||
            final_status == BOBBIN_ERR_EXPIRED) {
            static_cast<schedule_awaiter*>(arg)->status_ = status{final_status};
            resume<Handle>(arg);
        }
    }

    submission options_;
    std::vector<future_ref> dependencies_;
    void* coroutine_address_ = nullptr;
    status status_ = status::ok;
};

}  // namespace bobbin::detail

#endif
