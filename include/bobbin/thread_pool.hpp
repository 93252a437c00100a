// The thread pool.
#ifndef BOBBIN_THREAD_POOL_HPP
#define BOBBIN_THREAD_POOL_HPP

#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "pool_interface.hpp"

namespace bobbin {

/// Owns a pool; pool_interface.hpp and executor.hpp declare its operations. Move, `detach` and the
/// destructor are not thread-safe.
///
/// The destructor waits until the pool is idle, then joins its threads. Inside one of the pool's
/// own tasks or callbacks it detaches instead.
class thread_pool : public detail::pool_interface<thread_pool> {
public:
    /// Creates a pool with one thread for each CPU available to this process.
    thread_pool() : thread_pool(bobbin::config{}) {}

    /// Creates a pool of `thread_count` threads, started on demand.
    template <class Count, std::enable_if_t<std::is_integral_v<Count>, int> = 0>
    explicit thread_pool(Count thread_count, hooks pool_hooks = {})
        : thread_pool(make_fixed_config(thread_count), std::move(pool_hooks)) {}

    explicit thread_pool(const bobbin::config& pool_config, hooks pool_hooks = {})
        : thread_pool(detail::check_status(try_create(pool_config, std::move(pool_hooks)))) {}

    static result<thread_pool> try_create(const bobbin::config& pool_config,
                                          hooks pool_hooks = {}) {
        auto context = detail::pool_context::create(std::move(pool_hooks));
        bobbin_pool* raw = nullptr;
        const status created = detail::pool_context::create_pool(context, pool_config, &raw);
        return {created, thread_pool(std::move(context), raw)};
    }

    /// Releases ownership. The pool finishes its tasks and then frees itself and its hooks.
    void detach() noexcept {
        bobbin_pool_detach(handle_.release());
        context_.reset();
    }

private:
    friend detail::executor_access;

    thread_pool(std::shared_ptr<detail::pool_context> context, bobbin_pool* pool) noexcept
        : context_(std::move(context)), handle_(pool) {}

    template <class Count>
    static bobbin::config make_fixed_config(Count thread_count) {
        bobbin::config pool_config;
        pool_config.max_threads = static_cast<std::int32_t>(thread_count);
        const bool changed_sign = std::is_unsigned_v<Count> && pool_config.max_threads < 0;
        if (changed_sign || static_cast<Count>(pool_config.max_threads) != thread_count) {
            detail::throw_invalid("thread_count (" + detail::format_integer(thread_count) +
                                  ") is out of range for max_threads");
        }
        pool_config.core_threads = pool_config.max_threads;
        return pool_config;
    }

    detail::pool_target get_target() const noexcept { return {handle_.get(), context_.get()}; }

    std::shared_ptr<detail::pool_context> context_;
    detail::unique_handle<bobbin_pool, bobbin_pool_free> handle_;
};

/// A copyable, non-owning reference to a pool, with every operation of thread_pool except `detach`.
/// It must not be used after the pool is freed.
class pool_ref : public detail::pool_interface<pool_ref> {
public:
    pool_ref(thread_pool& pool) noexcept : target_(detail::executor_access::get_target(pool)) {}

    /// Wraps a pool that was created in any language. Its `context` is not accessed unless a
    /// thread_pool created it.
    explicit pool_ref(bobbin_pool* pool) noexcept
        : target_{pool, detail::pool_context::find(pool)} {}

private:
    friend detail::executor_access;

    detail::pool_target get_target() const noexcept { return target_; }

    detail::pool_target target_;
};

/// Returns the statistics of `pools` as one Prometheus exposition. Pools that have the same name are
/// distinguished by a `pool_id` label.
inline std::string format_metrics(const std::vector<pool_ref>& pools) {
    std::vector<bobbin_pool*> handles;
    for (const pool_ref& pool : pools) handles.push_back(pool.raw());
    return detail::format_raw_metrics(handles);
}

}  // namespace bobbin

#endif
