// A poll loop that offloads blocking lookups to a bounded pool. It stops submitting while the pool
// is full, sets a deadline on each lookup, and receives every completion through one file
// descriptor.
#include <poll.h>

#include <bobbin.hpp>
#include <cstdio>
#include <stdexcept>
#include <string>

using namespace std::chrono_literals;

// Simulates a slow service in which some keys are missing and some requests never return.
static std::string fetch_value(int key) {
    if (key % 7 == 6) throw std::runtime_error("no such key");
    if (!bobbin::this_task::sleep_for(key % 10 == 9 ? bobbin::forever : 2ms)) return {};
    return "value " + std::to_string(key * key);
}

static void print_reply(bobbin::completion<std::string, int>& reply) {
    try {
        std::printf("key %2d: %s\n", reply.tag(), reply.get().c_str());
    } catch (const std::exception& failure) {
        std::printf("key %2d failed: %s\n", reply.tag(), failure.what());
    }
}

int main() {
    constexpr int key_count = 20;
    bobbin::config config;
    config.core_threads = 2;
    config.max_threads = 4;
    config.queue_capacity = 4;
    bobbin::thread_pool pool(config);
    bobbin::completion_queue<std::string, int> replies(pool);

    bobbin::task_options options;
    options.deadline = 100ms;
    options.label = "lookup";

    int submitted_count = 0;
    int reply_count = 0;
    while (submitted_count < key_count || replies.pending() > 0) {
        for (; submitted_count < key_count; ++submitted_count) {
            const auto submitted = replies.try_submit(
                submitted_count, [key = submitted_count] { return fetch_value(key); }, options);
            if (submitted.status == bobbin::status::full) break;
            if (submitted.status != bobbin::status::ok) return 1;
        }
        pollfd poll_entry{replies.fd(), POLLIN, 0};  // A server would also poll its sockets.
        poll(&poll_entry, 1, -1);
        for (; auto reply = replies.poll(); ++reply_count) print_reply(*reply);
    }
    std::printf("%d of %d lookups finished, on up to %d threads\n", reply_count, key_count,
                int(pool.stats().largest));
    return reply_count == key_count ? 0 : 1;
}
