#include "failing_allocator.h"

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process.h"
#include "sync.h"

enum { EXIT_NO_FAILURE = 3, TIMEOUT_SECONDS = 60, MAX_LIVE_BLOCKS = 4096 };

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

/* Allocations are numbered from 0, and those in this half-open range fail. */
static atomic_int allocation_count, first_failing = INT_MAX, end_failing = INT_MAX;

/* The blocks that libbobbin allocated directly. libc keeps some of its own until the process exits,
 * such as the TLS vectors of cached stacks. */
static void *_Atomic live_blocks[MAX_LIVE_BLOCKS];
static atomic_int live_block_count;
static uintptr_t library_begin, library_end;

bool has_allocation_failed(void) { return allocation_count > first_failing; }

static bool should_fail(void) {
    int index = allocation_count++;
    if (index < first_failing || index >= end_failing) return false;
    errno = ENOMEM;
    return true;
}

/* Replaces the first element of live_blocks that equals `from`. Returns false if there is none. */
static bool replace_live_block(void *from, void *to) {
    for (int i = 0; i < MAX_LIVE_BLOCKS; i++)
        if (live_blocks[i] == from &&
            atomic_compare_exchange_strong(&live_blocks[i], &(void *){from}, to))
            return true;
    return false;
}

static void *track_block(void *block, void *caller) {
    if (block && (uintptr_t)caller >= library_begin && (uintptr_t)caller < library_end) {
        CHECK(replace_live_block(NULL, block));
        live_block_count++;
    }
    return block;
}

static void untrack_block(void *block) {
    if (block && live_block_count) live_block_count -= replace_live_block(block, NULL);
}

void *malloc(size_t size) {
    return should_fail() ? NULL : track_block(__libc_malloc(size), __builtin_return_address(0));
}

void *calloc(size_t count, size_t size) {
    if (should_fail()) return NULL;
    return track_block(__libc_calloc(count, size), __builtin_return_address(0));
}

void *realloc(void *block, size_t size) {
    if (should_fail()) return NULL;
    untrack_block(block);
    return track_block(__libc_realloc(block, size), __builtin_return_address(0));
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    if (should_fail()) return ENOMEM;
    *block = track_block(__libc_memalign(alignment, size), __builtin_return_address(0));
    return *block ? 0 : ENOMEM;
}

void free(void *block) {
    untrack_block(block);
    __libc_free(block);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    if (should_fail()) return MAP_FAILED;
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

static int find_library_code(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    if (!strstr(object->dlpi_name, "libbobbin")) return 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
        library_begin = object->dlpi_addr + segment->p_vaddr;
        library_end = library_begin + segment->p_memsz;
    }
    return 1;
}

struct trial {
    void (*scenario)(void);
    int first_failing, end_failing;
};

static void run_trial_in_child(void *arg) {
    struct trial *trial = arg;
    alarm(TIMEOUT_SECONDS);
    allocation_count = 0;
    first_failing = trial->first_failing;
    end_failing = trial->end_failing;
    trial->scenario();
    bool has_failed = has_allocation_failed();
    end_failing = 0;
    WAIT_UNTIL(count_threads() == 1);
    CHECK_EQ(live_block_count, 0);
    if (!has_failed) _exit(EXIT_NO_FAILURE);
}

/* Returns whether the scenario reached a failing allocation. */
static bool run_trial(struct trial trial) {
    int status = wait_for_child(fork_child(run_trial_in_child, &trial));
    if (status != EXIT_SUCCESS && status != EXIT_NO_FAILURE)
        FAIL("%s when allocation %d%s failed", status < 0 ? strsignal(-status) : "a check failed",
             trial.first_failing, trial.end_failing == INT_MAX ? " and all later ones" : "");
    return status == EXIT_SUCCESS;
}

void fail_each_allocation(void (*scenario)(void)) {
    set_limit(RLIMIT_CORE, 0);
    CHECK(dl_iterate_phdr(find_library_code, NULL));
    int index = 0;
    for (; run_trial((struct trial){scenario, index, index + 1}); index++)
        run_trial((struct trial){scenario, index, INT_MAX});
    CHECK_GE(index, 2);
}
