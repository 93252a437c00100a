// Signals, fork and unwinding by pthread_exit.
#include "harness.hpp"

#ifdef _WIN32
SKIPPED_TEST(block_signals_blocks_signals_in_tasks, "Windows has no signal masks")
SKIPPED_TEST(inherited_handles_throw_forked_and_destruct_in_child, "Windows has no fork")
SKIPPED_TEST(pthread_exit_unwinds_and_fails_task, "ExitThread does not unwind the stack")
#else
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

TEST(block_signals_blocks_signals_in_tasks) {
    const auto is_sigusr1_blocked = [] {
        sigset_t mask;
        pthread_sigmask(SIG_BLOCK, nullptr, &mask);
        return sigismember(&mask, SIGUSR1) == 1;
    };
    bobbin::config config;
    CHECK(!bobbin::thread_pool(config).submit(is_sigusr1_blocked).get());
    config.block_signals = true;
    bobbin::thread_pool pool(config);
    CHECK(pool.submit(is_sigusr1_blocked).get() && pool.config().block_signals);
    config.inherit_signals = true;
    CHECK_ERROR(bobbin::thread_pool{config}, status::invalid, "block_signals");
}

TEST(inherited_handles_throw_forked_and_destruct_in_child) {
    std::optional<bobbin::thread_pool> pool(1);
    std::optional<bobbin::group> group(*pool);
    std::optional<bobbin::completion_queue<void>> queue(*pool);
    // A worker that was still starting could hold the sanitizer's allocator lock across the fork.
    pool->submit(do_nothing).get();
    pool->wait_idle();
    pool->pause();
    auto queued = group->submit(do_nothing);
    queue->submit(0, do_nothing);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        CHECK_ERROR(pool->execute(do_nothing), status::forked);
        CHECK_ERROR(queued.get(), status::forked);
        CHECK_ERROR(group->wait(), status::forked);
        queued = {};
        queue.reset();
        group.reset();
        pool.reset();
        _exit(0);
    }
    int final_status = -1;
    CHECK(waitpid(child, &final_status, 0) == child && final_status == 0);
    pool->resume();
}

#ifndef __GLIBC__
SKIPPED_TEST(pthread_exit_unwinds_and_fails_task, "only glibc's pthread_exit unwinds the stack")

TEST(pthread_exit_fails_task_and_destroys_its_captures) {
    bobbin::thread_pool pool(1);
    auto task = pool.submit([capture = tracked()] { pthread_exit(nullptr); });
    CHECK_ERROR(task.get(), status::failed, "exited its thread");
    CHECK(tracked::live_count == 0);
}
#else
TEST(pthread_exit_unwinds_and_fails_task) {
    bobbin::thread_pool pool(1);
    auto task = pool.submit([capture = tracked()] {
        const tracked local;
        pthread_exit(nullptr);
    });
    CHECK_ERROR(task.get(), status::failed, "exited its thread");
    CHECK(tracked::live_count == 0);
}
#endif
#endif
