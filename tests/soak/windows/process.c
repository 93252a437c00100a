#include <windows.h>

#include <stdlib.h>
#include <winternl.h>

#include "../os_process.h"
#include "runner.h"
#include "windows/wine.h"

/* Wine implements neither GetProcessHandleCount nor another direct query for these counts. */
static SYSTEM_PROCESS_INFORMATION query_process(void) {
    static _Alignas(SYSTEM_PROCESS_INFORMATION) char entries[1 << 22];
    CHECK_EQ(NtQuerySystemInformation(SystemProcessInformation, entries, sizeof entries, NULL), 0);
    for (char *entry = entries;;) {
        SYSTEM_PROCESS_INFORMATION *process = (SYSTEM_PROCESS_INFORMATION *)entry;
        if ((uintptr_t)process->UniqueProcessId == GetCurrentProcessId()) return *process;
        CHECK(process->NextEntryOffset);
        entry += process->NextEntryOffset;
    }
}

int count_threads(void) { return (int)query_process().NumberOfThreads; }

int count_handles(void) { return (int)query_process().HandleCount; }

int64_t measure_resident_bytes(void) { return measure_resident_bytes_without_stacks(); }

static bool (*should_fail_start)(void);

static HANDLE WINAPI create_thread_or_fail(SECURITY_ATTRIBUTES *attributes, SIZE_T stack_size,
                                           LPTHREAD_START_ROUTINE run, void *arg, DWORD flags,
                                           DWORD *id) {
    if (!should_fail_start()) return CreateThread(attributes, stack_size, run, arg, flags, id);
    SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return NULL;
}

/* Returns the entry for `name` in the library's import address table. */
static ULONGLONG *find_library_import(const char *name) {
    char *base = (char *)GetModuleHandleA("bobbin.dll");
    CHECK(base);
    IMAGE_NT_HEADERS *headers = (IMAGE_NT_HEADERS *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    DWORD offset =
        headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (IMAGE_IMPORT_DESCRIPTOR *module = (void *)(base + offset); module->Name; module++) {
        ULONGLONG *names = (ULONGLONG *)(base + module->OriginalFirstThunk);
        for (size_t i = 0; names[i]; i++) {
            if (IMAGE_SNAP_BY_ORDINAL(names[i])) continue;
            if (strcmp((char *)((IMAGE_IMPORT_BY_NAME *)(base + names[i]))->Name, name) == 0)
                return (ULONGLONG *)(base + module->FirstThunk) + i;
        }
    }
    FAIL("bobbin.dll does not import %s", name);
}

void intercept_thread_starts(bool (*should_fail)(void)) {
    should_fail_start = should_fail;
    ULONGLONG *entry = find_library_import("CreateThread");
    DWORD protection;
    CHECK(VirtualProtect(entry, sizeof *entry, PAGE_READWRITE, &protection));
    *entry = (uintptr_t)create_thread_or_fail;
    CHECK(VirtualProtect(entry, sizeof *entry, protection, &protection));
}

static DWORD WINAPI terminate_after(void *timeout_ms) {
    Sleep((DWORD)(uintptr_t)timeout_ms);
    return TerminateProcess(GetCurrentProcess(), EXIT_FAILURE);
}

void schedule_termination(unsigned timeout_seconds) {
    CreateThread(NULL, 0, terminate_after, (void *)(timeout_seconds * (uintptr_t)1000), 0, NULL);
}
