// Boost.Asio: post to a thread_pool.
#include <boost/asio/post.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/version.hpp>
#include <future>

#include "adapter.hpp"

namespace asio = boost::asio;

static std::optional<asio::thread_pool> pool;

void print_version() { std::printf("%d.%d\n", BOOST_VERSION / 100000, BOOST_VERSION / 100 % 1000); }

uint32_t pool_get_features() { return JOINS_THREADS; }

void pool_open(const pool_spec *spec) { pool.emplace(spec->workers); }

void pool_close() {
    pool->join();
    pool.reset();
}

void pool_execute(task_fn fn, void *arg) {
    asio::post(*pool, [=] { fn(arg); });
}

void pool_execute_copy(task_fn fn, const void *data, size_t size) {
    execute_capturing(fn, data, size, [](auto task) { asio::post(*pool, task); });
}

static std::future<size_t> submit(value_fn fn, size_t index) {
    std::promise<size_t> promise;
    auto future = promise.get_future();
    asio::post(*pool, [=, promise = std::move(promise)]() mutable { promise.set_value(fn(index)); });
    return future;
}

size_t pool_call(value_fn fn, size_t index) { return submit(fn, index).get(); }

size_t pool_sum_futures(value_fn fn, size_t count) { return sum_futures(fn, count, submit); }

static std::vector<asio::strand<asio::thread_pool::executor_type>> strands;

void pool_create_strands(size_t count) {
    while (strands.size() < count) strands.push_back(asio::make_strand(*pool));
}

void pool_execute_in_strand(size_t strand, task_fn fn, void *arg) {
    asio::post(strands[strand], [=] { fn(arg); });
}

void pool_free_strands() { strands.clear(); }
