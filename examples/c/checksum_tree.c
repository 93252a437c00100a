/* Checksums every file under a directory, with tasks that submit tasks.
 *
 *     checksum_tree DIR           prints pool statistics, then times the pool and two baselines
 *     checksum_tree --list DIR    prints each file's checksum in the format of `cksum --zero`
 *
 * Symbolic links are not followed. Exits with status 1 if any entry is unreadable. */
#include <bobbin.h>

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { CORE_THREADS = 2, MAX_THREADS = 8, KEEP_ALIVE_MS = 300, REPORT_INTERVAL_MS = 100 };

static bobbin_pool *pool;
static bool list_files, report_errors = true;
static atomic_uint_fast64_t file_count, byte_count, crc_sum, error_count;

/* Dispatches `task` for one entry. An implementation that retains `path` must copy it. */
typedef void (*dispatch_fn)(bobbin_task_fn task, char *path);
static dispatch_fn dispatch_file, dispatch_directory;

static void check_status(bobbin_status status) {
    if (status != BOBBIN_OK) errx(2, "%s: %s", bobbin_status_name(status), bobbin_last_error());
}

static void report_error(const char *path) {
    if (report_errors) fprintf(stderr, "cannot read %s: %s\n", path, strerror(errno));
    error_count++;
}

/* The CRC that POSIX specifies for cksum. */

static uint32_t crc_table[256];

static void fill_crc_table(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte << 24;
        for (int bit = 0; bit < 8; bit++) crc = crc << 1 ^ (crc >> 31 ? 0x04C11DB7 : 0);
        crc_table[byte] = crc;
    }
}

static uint32_t update_crc(uint32_t crc, uint8_t byte) {
    return crc << 8 ^ crc_table[crc >> 24 ^ byte];
}

/* Task functions. */

static void checksum_file(void *path) {
    int fd = open(path, O_RDONLY);
    if (fd < 0) {
        report_error(path);
        return;
    }
    uint8_t block[32768];
    uint32_t crc = 0;
    uint64_t size = 0;
    ssize_t length;
    for (; (length = read(fd, block, sizeof block)) > 0; size += (uint64_t)length)
        for (ssize_t i = 0; i < length; i++) crc = update_crc(crc, block[i]);
    if (length < 0) report_error(path);
    close(fd);
    if (length < 0) return;

    for (uint64_t remaining = size; remaining; remaining >>= 8)
        crc = update_crc(crc, (uint8_t)remaining);
    crc = ~crc;
    file_count++;
    byte_count += size;
    crc_sum += crc;
    if (list_files) printf("%" PRIu32 " %" PRIu64 " %s%c", crc, size, (char *)path, '\0');
}

static void scan_directory(void *path) {
    DIR *directory = opendir(path);
    if (!directory) {
        report_error(path);
        return;
    }
    for (struct dirent *entry; errno = 0, (entry = readdir(directory));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        char *child;
        if (asprintf(&child, "%s/%s", (char *)path, entry->d_name) < 0) err(2, "asprintf");
        struct stat info;
        if (lstat(child, &info) != 0) report_error(child);
        else if (S_ISDIR(info.st_mode)) dispatch_directory(scan_directory, child);
        else if (S_ISREG(info.st_mode)) dispatch_file(checksum_file, child);
        free(child);
    }
    if (errno) report_error(path);
    closedir(directory);
}

/* Dispatch strategies. */

static void dispatch_to_pool(bobbin_task_fn task, char *path) {
    check_status(bobbin_execute_copy(pool, task, path, strlen(path) + 1));
}

static void dispatch_inline(bobbin_task_fn task, char *path) { task(path); }

static sem_t thread_finished;
static size_t running_thread_count;

static void *run_file_thread(void *path) {
    checksum_file(path);
    free(path);
    sem_post(&thread_finished);
    return NULL;
}

static void wait_for_threads(size_t max_running_count) {
    for (; running_thread_count > max_running_count; running_thread_count--)
        sem_wait(&thread_finished);
}

static void dispatch_to_new_thread(bobbin_task_fn task, char *path) {
    (void)task;
    wait_for_threads(500); /* each opens a file, and RLIMIT_NOFILE is often 1,024 */
    pthread_t thread;
    char *copy = strdup(path);
    if (!copy || (errno = pthread_create(&thread, NULL, run_file_thread, copy)))
        err(2, "pthread_create");
    pthread_detach(thread);
    running_thread_count++;
}

static double get_time_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void start_walk(char *root, dispatch_fn file_dispatcher, dispatch_fn directory_dispatcher) {
    file_count = byte_count = crc_sum = 0;
    dispatch_file = file_dispatcher;
    dispatch_directory = directory_dispatcher;
    dispatch_directory(scan_directory, root);
}

static void time_walk(const char *strategy, char *root, dispatch_fn file_dispatcher,
                      dispatch_fn directory_dispatcher) {
    double start_ms = get_time_ms();
    start_walk(root, file_dispatcher, directory_dispatcher);
    check_status(bobbin_pool_wait_idle(pool, BOBBIN_FOREVER));
    wait_for_threads(0);
    printf("%-24s %9.1f ms   sum of checksums %" PRIuFAST64 "\n", strategy,
           get_time_ms() - start_ms, crc_sum);
}

static bobbin_stats print_pool_stats(double start_ms) {
    bobbin_stats stats;
    check_status(bobbin_pool_stats(pool, &stats, sizeof stats));
    printf("%6.0f %8" PRIuFAST64 " %8" PRIu64 " %8d  ", get_time_ms() - start_ms, file_count,
           (uint64_t)stats.queued, (int)stats.threads);
    for (int i = 0; i < (int)stats.threads; i++) putchar(i < (int)stats.active ? '#' : '.');
    putchar('\n');
    return stats;
}

static void monitor_walk(char *root) {
    printf("Checksumming %s on %d to %d threads, with a keep-alive of %d ms.\n\n", root,
           CORE_THREADS, MAX_THREADS, KEEP_ALIVE_MS);
    puts("    ms    files   queued  threads  (# busy, . idle)");
    double start_ms = get_time_ms();
    print_pool_stats(start_ms);
    start_walk(root, dispatch_to_pool, dispatch_to_pool);
    while (bobbin_pool_wait_idle(pool, BOBBIN_MS(REPORT_INTERVAL_MS)) == BOBBIN_ERR_TIMEOUT)
        print_pool_stats(start_ms);
    bobbin_stats stats;
    while ((stats = print_pool_stats(start_ms)).threads > CORE_THREADS)
        bobbin_sleep(BOBBIN_MS(REPORT_INTERVAL_MS));
    printf("\n%" PRIuFAST64 " files, %" PRIuFAST64 " bytes: %" PRIu64 " tasks on %d threads.\n\n",
           file_count, byte_count, stats.completed, (int)stats.threads_started);
}

int main(int argc, char **argv) {
    list_files = argc > 1 && !strcmp(argv[1], "--list");
    if (argc != (list_files ? 3 : 2)) errx(2, "usage: checksum_tree [--list] DIR");
    char *root = argv[argc - 1];
    fill_crc_table();
    sem_init(&thread_finished, 0, 0);

    bobbin_config config;
    bobbin_config_init(&config, sizeof config);
    config.core_threads = CORE_THREADS;
    config.max_threads = MAX_THREADS;
    config.keep_alive_ns = BOBBIN_MS(KEEP_ALIVE_MS);
    check_status(bobbin_pool_new(&config, &pool));

    if (list_files) {
        start_walk(root, dispatch_to_pool, dispatch_to_pool);
    } else {
        monitor_walk(root);
        report_errors = false;
        puts("Again, now that the files are cached:");
        time_walk("one thread", root, dispatch_inline, dispatch_inline);
        time_walk("a thread for each file", root, dispatch_to_new_thread, dispatch_inline);
        time_walk("the pool", root, dispatch_to_pool, dispatch_to_pool);
    }
    bobbin_pool_free(pool); /* waits for all tasks, including those submitted by tasks */
    return error_count ? 1 : 0;
}
