// The C++ test harness: registration, assertions, latches and an instance-counting type.
#ifndef BOBBIN_TEST_HARNESS_HPP
#define BOBBIN_TEST_HARNESS_HPP

#include <array>
#include <atomic>
#include <bobbin.hpp>
#include <condition_variable>
#include <mutex>
#include <thread>

extern "C" {
#include "os.h"
#include "registry.h"
}

using bobbin::status;
using namespace std::chrono_literals;

/// Registers a test with the C tests' runner, which runs it in a process of its own.
class test_registration {
public:
    test_registration(const char* file, const char* name, void (*run)());

private:
    test_case test_;
};

#define TEST(name)                                                     \
    static void name();                                                \
    static test_registration name##_registration(__FILE__, #name, [] { \
        name();                                                        \
        CHECK(tracked::live_count == 0);                               \
    });                                                                \
    static void name()

/// Exits the test's process if `condition` is false, so it works on any thread.
void check_condition(bool condition, const char* text, const char* file, int line);

#define CHECK(...) check_condition(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

/// Returns true if `call` throws a bobbin::error with status `expected` and `substring` in its
/// message.
bool throws_error(const std::function<void()>& call, status expected, const char* substring = "");

#define CHECK_ERROR(call, ...) CHECK(throws_error([&] { call; }, __VA_ARGS__))

/// The exception type that test tasks throw.
struct test_exception {
    int id;
};

/// Returns the id of the test_exception that `call` throws, or -1.
int catch_exception_id(const std::function<void()>& call);
int get_exception_id(const std::exception_ptr& exception);

#define CHECK_THROWS_ID(call, id) CHECK(catch_exception_id([&] { call; }) == (id))

/// Returns the number of allocations that this thread makes during `call`, including the library's.
int count_allocations(const std::function<void()>& call);

inline void do_nothing() {}

/// Polls `condition`, for states that have no event to wait on. The watchdog is the timeout.
void wait_until(const std::function<bool()>& condition);

class latch {
public:
    void open();
    void wait();

private:
    std::mutex mutex_;
    std::condition_variable opened_;
    bool open_ = false;
};

/// Blocks one worker until released or destroyed.
class worker_blocker {
public:
    explicit worker_blocker(bobbin::thread_pool& pool, const bobbin::task_options& options = {});
    ~worker_blocker() { release(); }
    void release();

private:
    latch started_;
    latch released_;
    bobbin::future<void> task_;
};

/// Returns a configuration with one thread and the given queue_capacity.
bobbin::config make_single_thread_config(std::size_t queue_capacity);

/// A move-only type that counts its instances. It owns memory, so AddressSanitizer detects a double
/// destruction, and `live_count` detects a missing one.
class tracked {
public:
    static inline std::atomic<int> live_count{0};

    tracked() : tracked(0) {}
    explicit tracked(int id);
    tracked(tracked&& other) noexcept;
    ~tracked();

    /// Returns -1 after a move.
    int id() const { return id_ ? *id_ : -1; }

private:
    int* id_;
};

#endif
