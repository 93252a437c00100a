#include "os.h"

#include <stdio.h>
#include <windows.h>

#include "runner.h"

enum { SECOND_NS = 1000000000, TICK_NS = 100, MAX_HEAP_COUNT = 16 };

/* Unlike Sleep, this accepts less than a millisecond. A negative tick count is relative. */
LONG NTAPI NtDelayExecution(BOOLEAN is_alertable, const LARGE_INTEGER *ticks);

int64_t now_ns(void) {
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return count.QuadPart / frequency.QuadPart * SECOND_NS +
           count.QuadPart % frequency.QuadPart * SECOND_NS / frequency.QuadPart;
}

void sleep_ns(int64_t duration_ns) {
    int64_t end_ns = now_ns() + duration_ns;
    for (int64_t remaining_ns; (remaining_ns = end_ns - now_ns()) > 0;)
        NtDelayExecution(FALSE, &(LARGE_INTEGER){.QuadPart = -(remaining_ns / TICK_NS + 1)});
}

void futex_wait(void *word, int expected) {
    WaitOnAddress(word, &expected, sizeof expected, INFINITE);
}

void futex_wake_all(void *word) { WakeByAddressAll(word); }

int get_thread_id(void) { return (int)GetCurrentThreadId(); }

bool is_thread_alive(int thread_id) {
    HANDLE thread = OpenThread(SYNCHRONIZE | THREAD_QUERY_INFORMATION, FALSE, (DWORD)thread_id);
    if (!thread) return false;
    bool is_alive = GetProcessIdOfThread(thread) == GetCurrentProcessId() &&
                    WaitForSingleObject(thread, 0) == WAIT_TIMEOUT;
    CloseHandle(thread);
    return is_alive;
}

int get_current_cpu(void) { return (int)GetCurrentProcessorNumber(); }

void exit_thread(void *unused) { ExitThread((DWORD)(uintptr_t)unused); }

bool is_waitable_ready(intptr_t waitable) {
    DWORD result = WaitForSingleObject((HANDLE)waitable, 0);
    CHECK_NE(result, WAIT_FAILED);
    return result == WAIT_OBJECT_0;
}

static char temporary_path[MAX_PATH];

static void remove_temporary_file(void) { remove(temporary_path); }

const char *get_temporary_file(void) {
    if (*temporary_path) return temporary_path;
    char directory[MAX_PATH];
    CHECK(GetTempPathA(sizeof directory, directory));
    CHECK(GetTempFileNameA(directory, "bob", 0, temporary_path));
    atexit(remove_temporary_file);
    return temporary_path;
}

int64_t measure_heap_bytes(void) {
    HANDLE heaps[MAX_HEAP_COUNT];
    DWORD heap_count = GetProcessHeaps(MAX_HEAP_COUNT, heaps);
    CHECK_LE(heap_count, MAX_HEAP_COUNT);
    int64_t bytes = 0;
    for (DWORD i = 0; i < heap_count; i++) {
        CHECK(HeapLock(heaps[i]));
        for (PROCESS_HEAP_ENTRY entry = {0}; HeapWalk(heaps[i], &entry);)
            if (entry.wFlags & PROCESS_HEAP_ENTRY_BUSY) bytes += entry.cbData;
        CHECK(HeapUnlock(heaps[i]));
    }
    return bytes;
}
