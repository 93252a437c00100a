// A bounded bobbin pool as a Boost.Asio executor, with one Asio strand per connection.
#include <bobbin.hpp>
#include <boost/asio/execution.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <cstdio>
#include <utility>
#include <vector>

namespace asio = boost::asio;

class pool_executor {
public:
    pool_executor(bobbin::pool_ref pool, asio::execution_context& context) noexcept
        : pool_(pool), context_(&context) {}

    // An Asio strand resubmits itself from a destructor, where a rejection would call
    // std::terminate. `overflow` never rejects, blocks or runs the handler inline.
    template <class Handler>
    void execute(Handler&& handler) const {
        bobbin::task_options options;
        options.rejection = bobbin::rejection::overflow;
        pool_.execute(std::forward<Handler>(handler), options);
    }

    asio::execution_context& query(asio::execution::context_t) const noexcept { return *context_; }

    static constexpr auto query(asio::execution::blocking_t) noexcept {
        return asio::execution::blocking.never;
    }

    bool operator==(const pool_executor& other) const noexcept {
        return pool_.raw() == other.pool_.raw() && context_ == other.context_;
    }
    bool operator!=(const pool_executor& other) const noexcept { return !(*this == other); }

private:
    bobbin::pool_ref pool_;
    asio::execution_context* context_;
};

struct connection {
    asio::strand<pool_executor> strand;
    int next_sequence_number = 0;  // Accessed only in `strand`.
};

int main() {
    constexpr int connection_count = 50;
    constexpr int message_count = 200;

    asio::execution_context context;  // Owns the strands' state, so it must outlive the pool.
    bobbin::config config;
    config.max_threads = 4;
    config.queue_capacity = 2;
    bobbin::thread_pool pool(config);
    const pool_executor executor(pool, context);

    std::vector<connection> connections;
    for (int i = 0; i < connection_count; ++i) connections.push_back({asio::make_strand(executor)});
    for (int sequence_number = 0; sequence_number < message_count; ++sequence_number) {
        for (connection& target : connections) {
            asio::post(target.strand, [&target, sequence_number] {
                if (target.next_sequence_number == sequence_number) ++target.next_sequence_number;
            });
        }
    }
    pool.wait_idle();

    int in_order_count = 0;
    for (const connection& target : connections) in_order_count += target.next_sequence_number;
    std::printf("%d messages handled in order\n", in_order_count);
    return in_order_count == connection_count * message_count ? 0 : 1;
}
