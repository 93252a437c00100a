#include "test_process.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t sigchld_set, test_signal_mask;

void init_test_processes(void) {
    sigemptyset(&sigchld_set);
    sigaddset(&sigchld_set, SIGCHLD);
}

intptr_t start_test_process(const struct test_case *test, const char *name) {
    (void)name;
    static bool is_sigchld_blocked;
    if (!is_sigchld_blocked) sigprocmask(SIG_BLOCK, &sigchld_set, &test_signal_mask);
    is_sigchld_blocked = true;
    pid_t child = fork();
    CHECK_GE(child, 0);
    if (child > 0) return child;
    /* A separate process group lets the watchdog kill the test's children too. */
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &test_signal_mask, NULL);
    test->run();
    exit(EXIT_SUCCESS);
}

void wait_for_any_exit(void) {
    sigtimedwait(&sigchld_set, NULL,
                 &(struct timespec){.tv_nsec = EXIT_POLL_INTERVAL_MS * 1000000});
}

bool try_reap_process(intptr_t process, struct exit_result *result) {
    int status;
    if (waitpid((pid_t)process, &status, WNOHANG) != process) return false;
    result->status = WEXITSTATUS(status);
    result->crash_description = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : NULL;
    return true;
}

void kill_process(intptr_t process) {
    kill(-(pid_t)process, SIGKILL);
    waitpid((pid_t)process, NULL, 0);
}
