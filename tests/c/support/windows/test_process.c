/* Windows has no fork, so each child runs this program again with -r. */
#include "test_process.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <windows.h>

static HANDLE job, processes[MAX_JOBS];
static DWORD process_count;

void init_test_processes(void) {
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    /* A crash then ends the process and starts no debugger. */
    SetErrorMode(SEM_NOGPFAULTERRORBOX);
}

/* Returns a job that terminates its processes when this process exits. */
static HANDLE create_job(void) {
    HANDLE created = CreateJobObjectW(NULL, NULL);
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE};
    CHECK(SetInformationJobObject(created, JobObjectExtendedLimitInformation, &limits,
                                  sizeof limits));
    return created;
}

intptr_t start_test_process(const struct test_case *test, const char *name) {
    if (!job) job = create_job();
    char program[4096], command[512];
    CHECK(GetModuleFileNameA(NULL, program, sizeof program));
    snprintf(command, sizeof command, "tests -r %s", name);
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    CHECK(CreateProcessA(program, command, NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL, &startup,
                         &child));
    CHECK(AssignProcessToJobObject(job, child.hProcess));
    ResumeThread(child.hThread);
    CloseHandle(child.hThread);
    processes[process_count++] = child.hProcess;
    return (intptr_t)child.hProcess;
}

void wait_for_any_exit(void) {
    WaitForMultipleObjects(process_count, processes, FALSE, EXIT_POLL_INTERVAL_MS);
}

static void release_process(HANDLE process) {
    HANDLE *slot = processes;
    while (*slot != process) slot++;
    *slot = processes[--process_count];
    CloseHandle(process);
}

bool try_reap_process(intptr_t process, struct exit_result *result) {
    if (WaitForSingleObject((HANDLE)process, 0) != WAIT_OBJECT_0) return false;
    DWORD code;
    CHECK(GetExitCodeProcess((HANDLE)process, &code));
    static char description[32];
    snprintf(description, sizeof description, "exception 0x%08lx", code);
    /* An exception code has its top bit set. */
    *result = (struct exit_result){(int)code, (int)code < 0 ? description : NULL};
    release_process((HANDLE)process);
    return true;
}

void kill_process(intptr_t process) {
    TerminateProcess((HANDLE)process, EXIT_FAILURE);
    WaitForSingleObject((HANDLE)process, INFINITE);
    release_process((HANDLE)process);
}
