#include "wine.h"

#include <windows.h>

enum { LINUX_MINCORE = 27, LINUX_GETPID = 39, LINUX_GETTID = 186, PAGE_SIZE = 4096 };

static int call_linux(int64_t number, void *first, size_t second, void *third) {
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return (int)number;
}

int get_linux_process_id(void) { return call_linux(LINUX_GETPID, NULL, 0, NULL); }

int get_linux_thread_id(void) { return call_linux(LINUX_GETTID, NULL, 0, NULL); }

static int64_t count_resident_pages(char *start, size_t size) {
    int64_t count = 0;
    for (size_t offset = 0, length; offset < size; offset += length) {
        unsigned char is_resident[1024] = {0};
        length = min(size - offset, sizeof is_resident * PAGE_SIZE);
        /* This fails, and the pages count as absent, if another thread has unmapped them. */
        call_linux(LINUX_MINCORE, start + offset, length, is_resident);
        for (size_t page = 0; page < length / PAGE_SIZE; page++) count += is_resident[page] & 1;
    }
    return count;
}

int64_t measure_resident_bytes_without_stacks(void) {
    int64_t page_count = 0;
    void *stack = NULL;
    MEMORY_BASIC_INFORMATION region;
    for (char *address = NULL; VirtualQuery(address, &region, sizeof region);
         address += region.RegionSize) {
        if (region.State != MEM_COMMIT || region.Type != MEM_PRIVATE) continue;
        /* Only a stack has a guard page, which lies below the part in use. */
        if (region.Protect & PAGE_GUARD) stack = region.AllocationBase;
        if (region.AllocationBase != stack)
            page_count += count_resident_pages(address, region.RegionSize);
    }
    return page_count * PAGE_SIZE;
}
