// C++20 coroutines: 100 concurrent requests on two threads. A suspended request occupies no thread,
// and a strand protects the shared total without a mutex.
#include <bobbin.hpp>
#include <cstdio>
#include <stdexcept>
#include <vector>

using namespace std::chrono_literals;

// Simulates a remote call that takes 10 ms and fails for every tenth item.
static bobbin::future<int> fetch_price(bobbin::pool_ref pool, int item) {
    return pool.after(10ms, [item] {
        if (item % 10 == 0) throw std::runtime_error("out of stock");
        return item * 2;
    });
}

// Returns true if the item's price was added to `total`.
static bobbin::future<bool> add_item(bobbin::pool_ref pool, const bobbin::strand& total_strand,
                                     int& total, int item) {
    co_await pool.schedule();
    try {
        const int price = co_await fetch_price(pool, item);
        co_await total_strand.schedule();
        total += price;
        co_return true;
    } catch (const std::runtime_error&) {
        co_return false;
    }
}

int main() {
    int total = 0;
    bobbin::thread_pool pool(2);
    const bobbin::strand total_strand(pool);

    std::vector<bobbin::future<bool>> requests;
    for (int item = 1; item <= 100; ++item)
        requests.push_back(add_item(pool, total_strand, total, item));
    int added_count = 0;
    for (const bool is_added : bobbin::get_all(std::move(requests))) added_count += is_added;

    std::printf("%d items, total %d\n", added_count, total);
    return added_count == 90 && total == 9000 ? 0 : 1;
}
