// Parallel loops.
#include <climits>

#include "harness.hpp"

TEST(parallel_for_visits_each_index_once) {
    bobbin::thread_pool pool(3);
    std::vector<int> visit_counts(10'000);
    pool.parallel_for(0, visit_counts.size(), [&](std::size_t i) { ++visit_counts[i]; });
    pool.parallel_for(-5000, 5000, [&](int i) { ++visit_counts[i + 5000]; });
    pool.parallel_for(
        0, 10'000,
        [&](int first, int last) {
            CHECK(last - first == 100);
            for (; first < last; ++first) ++visit_counts[first];
        },
        100);
    pool.parallel_for(7, 7, [&](int i) { ++visit_counts[i]; });
    CHECK(visit_counts == std::vector<int>(10'000, 3));
}

TEST(parallel_for_covers_limits_of_index_type) {
    bobbin::thread_pool pool(2);
    std::atomic<int> count{0};
    const auto increment_count = [&](auto) { ++count; };
    pool.parallel_for(std::int8_t{-128}, std::int8_t{127}, increment_count);
    pool.parallel_for(LONG_MAX - 5, LONG_MAX, increment_count);
    pool.parallel_for(LONG_MIN, LONG_MIN + 5, increment_count);
    CHECK(count == 265);
}

TEST(parallel_for_rethrows_after_running_bodies_return) {
    bobbin::thread_pool pool(3);
    const auto body = [](int i) {
        const tracked running;
        if (i % 100 == 99) throw test_exception{1};
    };
    CHECK_THROWS_ID(pool.parallel_for(0, 100'000, body, 1), 1);
    CHECK(tracked::live_count == 0);
    CHECK(pool.try_parallel_for(0, 100, body) == status::failed);
}

TEST(parallel_for_calls_body_per_index_whenever_it_accepts_one_index) {
    struct overloaded_body {
        std::atomic<int>& sum;
        void operator()(int index) const { sum += index; }
        void operator()(int, int) const { CHECK(false); }
    };
    bobbin::thread_pool pool(2);
    std::atomic<int> sum{0};
    const auto add = [&](int index) { sum += index; };
    const auto compute_sum = [&](const auto& body) {
        pool.parallel_for(0, 1000, body, 100);
        return sum.exchange(0);
    };
    CHECK(compute_sum([&](int index, int scale = 2) { sum += index * scale; }) == 999'000);
    CHECK(compute_sum([&](auto index, auto...) { sum += index; }) == 499'500);
    CHECK(compute_sum(std::bind(add, std::placeholders::_1)) == 499'500);
    CHECK(compute_sum(overloaded_body{sum}) == 499'500);
    const auto add_length = [&](int first, int last) { sum += last - first; };
    CHECK(compute_sum(std::bind(add_length, std::placeholders::_1, std::placeholders::_2)) == 1000);
}

TEST(parallel_for_skips_empty_and_reversed_ranges) {
    bobbin::thread_pool pool(2);
    const auto check_skips = [&](const auto& body) {
        pool.parallel_for(3, 3, body);
        pool.parallel_for(5L, -5L, body);
        pool.parallel_for(1, std::size_t{0}, body);
        pool.parallel_for(std::size_t{0}, -1, body);
        pool.parallel_for(0U, -1, body);
        CHECK(pool.try_parallel_for(LONG_MAX, LONG_MIN, body) == status::ok);
    };
    check_skips([](auto) { CHECK(false); });
    check_skips([](auto, auto) { CHECK(false); });
}

TEST(parallel_for_rejects_negative_begin_with_unsigned_index_type) {
    bobbin::thread_pool pool(1);
    const auto body = [](auto) { CHECK(false); };
    CHECK_ERROR(pool.parallel_for(-5, std::size_t{10}, body), status::invalid, "begin (-5)");
    CHECK(pool.try_parallel_for(-5, UINT_MAX, body) == status::invalid);
    CHECK(pool.try_parallel_for(-5, SIZE_MAX, body) == status::invalid);
}
