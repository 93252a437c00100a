/* Self-registering tests. runner.c supplies main and runs each test in its own process. It does not
 * link the library, so a program that loads the library with dlopen can use it. */
#ifndef TEST_RUNNER_H
#define TEST_RUNNER_H

#include <stdint.h>
#include <string.h>

#include "registry.h"

/* For MinGW, the `printf` archetype is that of the Microsoft library, which has no %jd. */
#ifdef __MINGW32__
#define PRINTF_ARCHETYPE gnu_printf
#else
#define PRINTF_ARCHETYPE printf
#endif

_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(PRINTF_ARCHETYPE, 3, 4)));

#define TEST_WITH_TIMEOUT(name, seconds)                                           \
    static void case_##name(void);                                                 \
    __attribute__((constructor)) static void register_##name(void) {               \
        static struct test_case test = {__FILE__, #name, case_##name, seconds, 0}; \
        test_register(&test);                                                      \
    }                                                                              \
    static void case_##name(void)

#define TEST(name) TEST_WITH_TIMEOUT(name, DEFAULT_WATCHDOG_SECONDS)

/* Assertions may run on any thread. The first failure exits the test's process. */
#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))

#define CHECK_COMPARE(left, op, right)                                                      \
    do {                                                                                    \
        intmax_t left_ = (intmax_t)(left);                                                  \
        intmax_t right_ = (intmax_t)(right);                                                \
        if (!(left_ op right_))                                                             \
            FAIL("%s %s %s is false: left is %jd, right is %jd", #left, #op, #right, left_, \
                 right_);                                                                   \
    } while (0)

#define CHECK_EQ(left, right) CHECK_COMPARE(left, ==, right)
#define CHECK_NE(left, right) CHECK_COMPARE(left, !=, right)
#define CHECK_LE(left, right) CHECK_COMPARE(left, <=, right)
#define CHECK_GE(left, right) CHECK_COMPARE(left, >=, right)

#define CHECK_STRING_EQ(text, expected)                                     \
    do {                                                                    \
        const char *text_ = (text), *expected_ = (expected);                \
        if (strcmp(text_, expected_) != 0)                                  \
            FAIL("%s is \"%s\", expected \"%s\"", #text, text_, expected_); \
    } while (0)

#define CHECK_CONTAINS(text, part)                                                 \
    do {                                                                           \
        const char *text_ = (text), *part_ = (part);                               \
        if (!strstr(text_, part_))                                                 \
            FAIL("%s is \"%s\", expected to contain \"%s\"", #text, text_, part_); \
    } while (0)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#endif
