// A queue of finished tasks, for event loops.
#ifndef BOBBIN_COMPLETION_QUEUE_HPP
#define BOBBIN_COMPLETION_QUEUE_HPP

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "group.hpp"

namespace bobbin {
namespace detail {

/// Records the queues of the tasks that are on this thread's stack.
class BOBBIN_DETAIL_HIDDEN queue_task_scope {
public:
    explicit queue_task_scope(const bobbin_completions* queue) noexcept
        : queue_(queue), outer_(std::exchange(innermost_, this)) {}
    queue_task_scope(const queue_task_scope&) = delete;
    ~queue_task_scope() { innermost_ = outer_; }

    static bool is_inside_task_of(const bobbin_completions* queue) noexcept {
        const queue_task_scope* scope = innermost_;
        while (scope && scope->queue_ != queue) scope = scope->outer_;
        return scope != nullptr;
    }

private:
    static inline thread_local const queue_task_scope* innermost_ = nullptr;
    const bobbin_completions* queue_;
    const queue_task_scope* outer_;
};

/// The argument of a task. The library passes it to the queue's reader, which deletes it.
template <class T, class Tag>
struct queue_entry {
    queue_entry(Tag&& source, exception_sinks task_sinks)
        : tag(std::move(source)), sinks(task_sinks) {}
    virtual ~queue_entry() { task_outcome.abandon(); }

    Tag tag;
    exception_sinks sinks;
    outcome<T> task_outcome;
    const bobbin_completions* queue = nullptr;
};

/// The point at which the callable of a task that ran is destroyed.
enum class callable_lifetime { until_read, until_return };

template <class T, class Tag, class F, callable_lifetime Lifetime>
struct typed_queue_entry final : queue_entry<T, Tag> {
    template <class Source>
    typed_queue_entry(Tag&& source_tag, exception_sinks task_sinks, Source&& source)
        : queue_entry<T, Tag>(std::move(source_tag), task_sinks),
          callable(std::in_place, std::forward<Source>(source)) {}

    static void run(void* arg) {
        auto& self = static_cast<typed_queue_entry&>(*static_cast<queue_entry<T, Tag>*>(arg));
        const queue_task_scope scope(self.queue);
        run_and_store(self.task_outcome, self.sinks,
                      [&]() -> decltype(auto) { return invoke_once(*self.callable); });
        if constexpr (Lifetime == callable_lifetime::until_return) self.callable.reset();
    }

    std::optional<F> callable;
};

}  // namespace detail

/// A handle to a task whose value goes to a completion queue. The destructor neither waits nor
/// cancels.
class ticket : public detail::task_handle<ticket> {
public:
    ticket() noexcept = default;

private:
    friend detail::handle_access;

    explicit ticket(bobbin_future* raw) noexcept : handle_(raw) {}
    detail::wait_target get_wait_target() const noexcept { return {handle_.get()}; }

    detail::unique_handle<bobbin_future, bobbin_future_free> handle_;
};

/// The order in which a completion_queue delivers its tasks.
enum class delivery_order : std::int32_t {
    completion = BOBBIN_ORDER_COMPLETION,
    submit = BOBBIN_ORDER_SUBMIT,
};

/// A finished task. It owns the task's callable.
template <class T, class Tag>
class completion {
public:
    Tag& tag() noexcept { return entry_->tag; }
    const Tag& tag() const noexcept { return entry_->tag; }
    status ending() const noexcept { return ending_; }

    /// Returns the code that the task passed to this_task::fail.
    std::int32_t code() const noexcept { return code_; }

    /// Returns the value or throws, as future::get does. May be called once.
    T get() {
        if (std::exchange(is_consumed_, true)) {
            detail::throw_invalid("completion::get was already called");
        }
        return entry_->task_outcome.take(ending_, code_);
    }

private:
    template <class, class>
    friend class completion_queue;
    completion(void* entry, bobbin_status ending, std::int32_t code) noexcept
        : entry_(static_cast<detail::queue_entry<T, Tag>*>(entry)), ending_{ending}, code_(code) {}

    std::unique_ptr<detail::queue_entry<T, Tag>> entry_;
    status ending_;
    std::int32_t code_;
    bool is_consumed_ = false;
};

/// Delivers each accepted task exactly once with its tag, whatever its final status. Submitting and
/// reading are thread-safe. The destructor waits for the tasks and discards unread entries. Inside
/// one of those tasks, it instead cancels the ones that have not started.
template <class T, class Tag = std::size_t>
class completion_queue {
public:
    /// Creates a queue that holds at most `capacity` tasks that are unfinished or unread. A further
    /// submit waits for the reader, for at most task_options::admit_timeout if that is set.
    explicit completion_queue(pool_ref pool, std::size_t capacity = unbounded,
                              delivery_order order = delivery_order::completion) {
        auto created = std::make_unique<state>(pool, capacity != unbounded);
        bobbin_group* members = nullptr;
        detail::check_status(bobbin_group_new(&members));
        created->members = decltype(created->members)(members);
        bobbin_completions* queue = nullptr;
        detail::check_status(
            bobbin_completions_new_bounded(capacity, static_cast<std::int32_t>(order), &queue));
        created->queue = decltype(created->queue)(queue);
        state_ = decltype(state_)(created.release());
    }

    template <class F>
    ticket submit(Tag tag, F&& callable, const task_options& options = {}) {
        return detail::check_status(try_submit(std::move(tag), std::forward<F>(callable), options));
    }

    template <class F>
    result<ticket> try_submit(Tag tag, F&& callable, const task_options& options = {}) {
        return submit_entry<detail::callable_lifetime::until_read>(
            std::move(tag), std::forward<F>(callable), options);
    }

    /// Waits for the next finished task, even if none is pending yet. A worker runs one of the
    /// queue's tasks inline only if no other worker can.
    completion<T, Tag> next() { return *next_for(forever); }

    /// Returns std::nullopt on timeout.
    std::optional<completion<T, Tag>> next_for(duration timeout) {
        auto next_result = try_next(timeout);
        detail::check_timed_wait(static_cast<bobbin_status>(next_result.status));
        return std::move(next_result.value);
    }

    result<std::optional<completion<T, Tag>>> try_next(duration timeout = forever) {
        return read_next(state_.get(), timeout);
    }

    /// Returns std::nullopt if no task has finished.
    std::optional<completion<T, Tag>> poll() { return next_for({}); }

    /// Rejects further submits with status::shutdown. After the last entry is read, a read also
    /// fails with that status.
    void close() { detail::check_status(bobbin_completions_close(raw())); }

    /// Returns the number of tasks that were accepted and have not been read.
    std::size_t pending() const noexcept { return state_.get() ? state_.get()->pending.load() : 0; }

    /// Returns a file descriptor that is readable while a completion is available. The queue owns
    /// it; do not read or close it. Fails with status::invalid on Windows.
    int fd() const { return detail::check_status(try_fd()); }

    result<int> try_fd() const noexcept {
        int descriptor = -1;
        const status created{bobbin_completions_fd(raw(), &descriptor)};
        return {created, descriptor};
    }

    /// Returns the HANDLE of an event that is set while a completion is available. The queue owns
    /// it; do not set, reset or close it. Fails with status::invalid except on Windows.
    void* handle() const { return detail::check_status(try_handle()); }

    result<void*> try_handle() const noexcept {
        void* event = nullptr;
        const status created{bobbin_completions_get_handle(raw(), &event)};
        return {created, event};
    }

    /// Returns the C handle without transferring ownership, or null after a move. Only this object
    /// may read from it.
    bobbin_completions* raw() const noexcept { return get_raw(state_.get()); }

private:
    template <class>
    friend class first_success;

    struct state {
        state(pool_ref target_pool, bool has_capacity)
            : pool(detail::executor_access::get_target(target_pool)), is_bounded(has_capacity) {}

        detail::pool_target pool;
        detail::unique_handle<bobbin_group, bobbin_group_free> members;
        bool is_bounded;
        detail::unique_handle<bobbin_completions, bobbin_completions_free> queue;
        std::atomic<std::size_t> pending{0};
    };

    static bobbin_completions* get_raw(state* self) noexcept {
        return self ? self->queue.get() : nullptr;
    }

    template <detail::callable_lifetime Lifetime, class F>
    result<ticket> submit_entry(Tag&& tag, F&& callable, const task_options& options) {
        using entry_type = detail::typed_queue_entry<T, Tag, std::decay_t<F>, Lifetime>;
        static_assert(std::is_same_v<detail::task_result_t<F>, T>, "the task must return T");
        static_assert(!detail::has_done_callback_v<std::decay_t<F>>,
                      "completion_queue and first_success do not support with_done");
        state* const self = state_.get();
        if (!self) return {status{bobbin_submit(nullptr, nullptr, nullptr, nullptr, nullptr)}, {}};

        detail::submission task_submission(self->pool, options);
        task_submission.raw.completions = raw();
        if (!task_submission.raw.group) task_submission.raw.group = self->members.get();
        auto task = std::make_unique<entry_type>(std::move(tag), task_submission.sinks,
                                                 std::forward<F>(callable));
        detail::queue_entry<T, Tag>* const entry = task.get();
        entry->queue = raw();
        bobbin_future* future = nullptr;
        ++self->pending;
        const status submit_status{bobbin_submit(
            self->pool.raw, detail::select_trampoline(*task->callable, entry_type::run), entry,
            &task_submission.raw, &future)};
        if (submit_status == status::ok) {
            static_cast<void>(task.release());
        } else {
            --self->pending;
            detail::restore_callable<F>(callable, *task->callable);
        }
        return {submit_status, detail::handle_access::create<ticket>(future)};
    }

    static result<std::optional<completion<T, Tag>>> read_next(state* self, duration timeout) {
        void* entry = nullptr;
        bobbin_status final_status = BOBBIN_OK;
        std::int32_t code = 0;
        const status next_status{
            bobbin_completions_next(get_raw(self), timeout.raw(), &entry, &final_status, &code)};
        if (next_status != status::ok) return {next_status, std::nullopt};
        --self->pending;
        return {status::ok, completion<T, Tag>(entry, final_status, code)};
    }

    static void delete_entry(void* entry) noexcept {
        delete static_cast<detail::queue_entry<T, Tag>*>(entry);
    }

    /// Waits for the pending tasks and destroys their entries. If the wait would deadlock, cancels
    /// the tasks that have not started, and the last task to finish destroys the remaining entries.
    static void destroy_state(state* self) {
        const std::unique_ptr<state> owner(self);
        // Releases tasks that wait for capacity, since the queue no longer has a reader.
        if (self->is_bounded) bobbin_completions_close(self->queue.get());
        // A task with its own task_options::group is not one of `members`.
        const bool is_inside_task = detail::queue_task_scope::is_inside_task_of(self->queue.get());
        if (is_inside_task) bobbin_group_cancel(self->members.get(), 0);
        const bool can_wait = !is_inside_task && detail::join_members(self->members.get());
        const duration timeout = can_wait ? forever : duration{};
        while (self->pending > 0 && read_next(self, timeout).status == status::ok) {
        }
        if (self->pending > 0) bobbin_completions_free_with(self->queue.release(), delete_entry);
    }

    detail::unique_handle<state, destroy_state> state_;
};

}  // namespace bobbin

#endif
