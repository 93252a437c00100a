#include "harness.hpp"

#include <cstring>

// Provided by AddressSanitizer; gcc has no header that declares it.
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, size_t),
                                                         void (*)(const volatile void*));

namespace {

thread_local int allocation_count = 0;

[[maybe_unused]] const int hook_count = __sanitizer_install_malloc_and_free_hooks(
    [](const volatile void*, size_t) { ++allocation_count; }, [](const volatile void*) {});

}  // namespace

test_registration::test_registration(const char* file, const char* name, void (*run)())
    : test_{file, name, run, DEFAULT_WATCHDOG_SECONDS, nullptr} {
    test_register(&test_);
}

void check_condition(bool condition, const char* text, const char* file, int line) {
    if (condition) return;
    std::fprintf(stderr, "%s:%d: check failed: %s\n", file, line, text);
    std::fflush(stderr);
    std::_Exit(1);
}

bool throws_error(const std::function<void()>& call, status expected, const char* substring) {
    try {
        call();
    } catch (const bobbin::error& error) {
        if (error.status() == expected && std::strstr(error.what(), substring)) return true;
        std::fprintf(stderr, "threw: %s\n", error.what());
    }
    return false;
}

int catch_exception_id(const std::function<void()>& call) {
    try {
        call();
    } catch (const test_exception& exception) {
        return exception.id;
    }
    return -1;
}

int get_exception_id(const std::exception_ptr& exception) {
    return catch_exception_id([&] { std::rethrow_exception(exception); });
}

int count_allocations(const std::function<void()>& call) {
    const int initial_count = allocation_count;
    call();
    return allocation_count - initial_count;
}

void wait_until(const std::function<bool()>& condition) {
    while (!condition()) std::this_thread::sleep_for(100us);
}

void latch::open() {
    const std::lock_guard<std::mutex> lock(mutex_);
    open_ = true;
    opened_.notify_all();
}

void latch::wait() {
    std::unique_lock<std::mutex> lock(mutex_);
    opened_.wait(lock, [this] { return open_; });
}

worker_blocker::worker_blocker(bobbin::thread_pool& pool, const bobbin::task_options& options) {
    task_ = pool.submit(
        [this] {
            started_.open();
            released_.wait();
        },
        options);
    started_.wait();
}

void worker_blocker::release() {
    released_.open();
    task_.wait();
}

bobbin::config make_single_thread_config(std::size_t queue_capacity) {
    bobbin::config config;
    config.core_threads = config.max_threads = 1;
    config.queue_capacity = queue_capacity;
    return config;
}

tracked::tracked(int id) : id_(new int(id)) { ++live_count; }

tracked::tracked(tracked&& other) noexcept : id_(std::exchange(other.id_, nullptr)) {
    ++live_count;
}

tracked::~tracked() {
    delete id_;
    --live_count;
}
