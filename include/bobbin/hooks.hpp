// Pool hooks as C++ callables.
#ifndef BOBBIN_HOOKS_HPP
#define BOBBIN_HOOKS_HPP

#include <any>
#include <functional>
#include <memory>
#include <utility>

#include "config.hpp"
#include "error.hpp"

namespace bobbin {

/// Each hook is optional and may run on several threads concurrently. The hooks are destroyed after
/// the pool has terminated and its thread_pool is destroyed. An exception from a hook is passed to
/// on_exception.
struct hooks {
    /// Receives each exception thrown by a task, on the task's thread, even if a future, group or
    /// completion also rethrows it. An exception from this hook is ignored.
    std::function<void(std::exception_ptr)> on_exception{};
    /// Starts a thread that calls `run`; the application joins it. Returns false or throws if it
    /// cannot start one.
    std::function<bool(std::function<void()> run)> thread_factory{};
    std::function<void(int index)> on_thread_start{};
    /// Creates the value of this_task::local, which is destroyed on its worker after
    /// on_thread_stop.
    std::function<std::any(int index)> make_local{};
    std::function<void(int index)> on_thread_stop{};
    std::function<void()> before_task{};
    std::function<void(status final_status)> after_task{};
    std::function<void(status final_status)> on_unrun{};
    /// Returns the rejection policy for one submit to a full pool. An exception selects `abort`.
    std::function<rejection()> on_reject{};
    std::function<void()> on_terminated{};
};

namespace detail {

/// The `context` of every pool created in C++. It holds a reference to itself until termination,
/// which keeps a detached pool's hooks alive. The thread_pool holds another, because a submit may
/// still be in on_reject after termination.
class pool_context {
public:
    static std::shared_ptr<pool_context> create(hooks&& user_hooks) {
        // make_shared would emit a GNU unique symbol, which stops dlclose unloading the module.
        return std::shared_ptr<pool_context>(new pool_context(std::move(user_hooks)));
    }

    static status create_pool(const std::shared_ptr<pool_context>& context,
                              const config& pool_config, bobbin_pool** out) {
        bobbin_config raw;
        bobbin_config_init(&raw, sizeof raw);
        copy_to_raw(raw, pool_config);
        context->install_hooks(raw);
        const status create_status{bobbin_pool_new(&raw, out)};
        if (create_status == status::ok) context->self_ = context;
        return create_status;
    }

    /// Returns the context of `pool`, or null unless `create_pool` created it.
    static const pool_context* find(bobbin_pool* pool) noexcept {
        bobbin_config raw;
        if (bobbin_pool_get_config(pool, &raw, sizeof raw) != BOBBIN_OK) return nullptr;
        return raw.on_terminated == on_terminated ? &from_context(raw.context) : nullptr;
    }

    /// Returns the context of the running task's pool, which `create_pool` must have created.
    static const pool_context& get_current() noexcept {
        return from_context(bobbin_task_context());
    }

    void report_exception(const std::exception_ptr& exception) const {
        if (!hooks_.on_exception) return;
        invoke_catching([&] { hooks_.on_exception(exception); }, [](const std::exception_ptr&) {});
    }

private:
    explicit pool_context(hooks&& user_hooks) : hooks_(std::move(user_hooks)) {}

    static pool_context& from_context(void* context) noexcept {
        return *static_cast<pool_context*>(context);
    }

    template <class Body>
    void invoke_reporting(Body&& body) const {
        invoke_catching(
            body, [this](const std::exception_ptr& exception) { report_exception(exception); });
    }

    template <class Hook, class... Args>
    void call_hook(const Hook& hook, Args... args) const {
        if (hook) invoke_reporting([&] { hook(args...); });
    }

    // Installs only the hooks that are set, so that the others add no per-task overhead.
    void install_hooks(bobbin_config& raw) noexcept {
        raw.context = this;
        raw.on_terminated = on_terminated;
        if (hooks_.thread_factory) raw.thread_factory = thread_factory;
        if (hooks_.on_thread_start || hooks_.make_local) raw.on_thread_start = on_thread_start;
        if (hooks_.on_thread_stop || hooks_.make_local) raw.on_thread_stop = on_thread_stop;
        if (hooks_.before_task) raw.before_task = before_task;
        if (hooks_.after_task) raw.after_task = call_status_hook<&hooks::after_task>;
        if (hooks_.on_unrun) raw.on_unrun = call_status_hook<&hooks::on_unrun>;
        if (hooks_.on_reject) raw.on_reject = on_reject;
    }

    static std::int32_t thread_factory(void* context, bobbin_task_fn run, void* worker) {
        // Holds a reference: the new thread may destroy the pool before the factory returns.
        const auto self = from_context(context).self_;
        bool started = false;
        self->invoke_reporting(
            [&] { started = self->hooks_.thread_factory([=] { run(worker); }); });
        return started ? 0 : 1;
    }

    static void* on_thread_start(void* context, std::int32_t index) {
        const auto& self = from_context(context);
        self.call_hook(self.hooks_.on_thread_start, index);
        std::any* local = nullptr;
        if (self.hooks_.make_local) {
            self.invoke_reporting([&] { local = new std::any(self.hooks_.make_local(index)); });
        }
        return local;
    }

    static void on_thread_stop(void* context, std::int32_t index, void* local) {
        from_context(context).call_hook(from_context(context).hooks_.on_thread_stop, index);
        delete static_cast<std::any*>(local);
    }

    static void before_task(void* context, bobbin_task_fn, void*) {
        from_context(context).call_hook(from_context(context).hooks_.before_task);
    }

    template <std::function<void(status)> hooks::* Hook>
    static void call_status_hook(void* context, bobbin_task_fn, void*, bobbin_status final_status) {
        from_context(context).call_hook(from_context(context).hooks_.*Hook, status{final_status});
    }

    static std::int32_t on_reject(void* context, bobbin_task_fn, void*) {
        auto policy = rejection::abort;
        from_context(context).invoke_reporting(
            [&] { policy = from_context(context).hooks_.on_reject(); });
        return static_cast<std::int32_t>(policy);
    }

    static void on_terminated(void* context) {
        const auto self = std::move(from_context(context).self_);
        self->call_hook(self->hooks_.on_terminated);
    }

    const hooks hooks_;
    std::shared_ptr<pool_context> self_;
};

}  // namespace detail
}  // namespace bobbin

#endif
