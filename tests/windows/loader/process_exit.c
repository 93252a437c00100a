/* Process exit with running and queued tasks. */
#include <stdio.h>

#include "plugin.h"
#include "runner.h"

static void check_exit(const char *plugin, enum free_site free_site, enum workload workload) {
    SECURITY_ATTRIBUTES inheritable = {sizeof inheritable, NULL, TRUE};
    HANDLE freed_event = CreateEventA(&inheritable, TRUE, FALSE, NULL);
    char command[128];
    snprintf(command, sizeof command, "exit-program %s %d %d %d", plugin, free_site, workload,
             (int)(intptr_t)freed_event);
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    CHECK(CreateProcessA(NULL, command, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child));
    DWORD status;
    CHECK_EQ(WaitForSingleObject(child.hProcess, INFINITE), WAIT_OBJECT_0);
    CHECK(GetExitCodeProcess(child.hProcess, &status));
    CHECK_EQ(status, EXIT_STATUS);
    CHECK_EQ(WaitForSingleObject(freed_event, 0), WAIT_OBJECT_0);
}

static void check_exit_with_each_library(enum free_site free_site, enum workload workload) {
    check_exit("plugin-shared.dll", free_site, workload);
    check_exit("plugin-static.dll", free_site, workload);
}

TEST(exit_handler_of_the_program_finishes_every_task) {
    check_exit_with_each_library(FREE_IN_EXPORT, BLOCK_WORKERS);
}

TEST(calls_from_dll_main_return_after_the_workers_are_terminated) {
    check_exit_with_each_library(FREE_IN_DLL_MAIN, CONTEND);
}

TEST(calls_from_the_exit_handler_of_a_dll_return_after_the_workers_are_terminated) {
    check_exit_with_each_library(FREE_IN_ATEXIT, CONTEND);
}

TEST(exit_in_a_task_exits_with_its_status) {
    check_exit_with_each_library(FREE_IN_DLL_MAIN, EXIT_PROCESS);
}
