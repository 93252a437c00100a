/* The interface of runner.c, which the C++ tests share. */
#ifndef TEST_REGISTRY_H
#define TEST_REGISTRY_H

/* qemu and ThreadSanitizer are many times slower. The largest tests divide their task counts by
 * SCALE_DIVISOR, which leaves enough tasks for recursion to overflow a small stack. */
#if defined(UNDER_QEMU) || defined(__SANITIZE_THREAD__)
enum { DEFAULT_WATCHDOG_SECONDS = 600, SCALE_DIVISOR = 20 };
#else
enum { DEFAULT_WATCHDOG_SECONDS = 120, SCALE_DIVISOR = 1 };
#endif

struct test_case {
    const char *file;
    const char *name;
    void (*run)(void);
    int watchdog_seconds;
    struct test_case *next;
};

void test_register(struct test_case *test);
/* Skips a test that this machine cannot run, such as one that needs a privilege. */
__attribute__((noreturn)) void test_skip(const char *reason);

/* Takes the place of a test that does not compile for this operating system. */
#define SKIPPED_TEST(name, reason) \
    TEST(name) { test_skip(reason); }

#endif
