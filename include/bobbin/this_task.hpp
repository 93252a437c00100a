// Functions that query or modify the calling task.
#ifndef BOBBIN_THIS_TASK_HPP
#define BOBBIN_THIS_TASK_HPP

#include <any>
#include <cstdint>

#include "../bobbin.h"
#include "duration.hpp"

namespace bobbin::this_task {

/// Returns true after a cancel with interrupt, an expired deadline or shutdown_now. A task that has
/// observed true finishes as `interrupted`, and its value is discarded.
inline bool interrupted() noexcept { return bobbin_interrupted() != 0; }

/// Sleeps, and returns false if interrupted. The task has then observed the interrupt.
inline bool sleep_for(duration sleep_duration) noexcept {
    return bobbin_sleep(sleep_duration.raw()) == BOBBIN_OK;
}

/// Sets this task's final status to `failed` without throwing.
inline void fail(std::int32_t code) noexcept { bobbin_task_fail(code); }

/// Returns the worker's index, or -1 unless this thread is a worker of the task's pool.
inline int worker_index() noexcept { return bobbin_worker_index(); }

/// Returns the value that hooks::make_local created for this worker, or null if this thread is not
/// a worker or the value is not a T. Requires a pool created by bobbin::thread_pool, because a pool
/// created in C stores an arbitrary pointer.
template <class T>
T* local() noexcept {
    return std::any_cast<T>(static_cast<std::any*>(bobbin_worker_local()));
}

}  // namespace bobbin::this_task

#endif
