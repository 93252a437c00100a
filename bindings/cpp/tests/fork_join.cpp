// join, parallel_for_slots and parallel_reduce.
#include <climits>
#include <cmath>

#include "harness.hpp"

static int fibonacci(bobbin::thread_pool& pool, int n) {
    if (n < 2) return n;
    const auto [left, right] =
        pool.join([&] { return fibonacci(pool, n - 1); }, [&] { return fibonacci(pool, n - 2); });
    return left + right;
}

TEST(recursive_join_computes_result_on_any_thread) {
    for (const int thread_count : {1, 4}) {
        bobbin::thread_pool pool(thread_count);
        CHECK(fibonacci(pool, 20) == 6765);
        CHECK(pool.submit([&] { return fibonacci(pool, 20); }).get() == 6765);
    }
}

TEST(join_returns_values_references_and_monostate) {
    bobbin::thread_pool pool(2);
    int target = 0;
    const auto [value, reference] =
        pool.join([] { return tracked(3); }, [&]() -> int& { return target; });
    CHECK(value.id() == 3 && &reference == &target && tracked::live_count == 1);
    auto increment = [count = 0]() mutable { return ++count; };
    const std::pair<std::monostate, int> values = pool.join(do_nothing, increment);
    CHECK(values.second == 1 && increment() == 2);
    void (*const null_function)() = nullptr;
    CHECK_ERROR(pool.join(do_nothing, null_function), status::invalid);
}

TEST(join_starts_right_side_while_left_side_blocks) {
    bobbin::thread_pool pool(2);
    latch right_started;
    const auto [left_index, right_index] = pool.join(
        [&] {
            right_started.wait();
            return pool.get_worker_index();
        },
        [&] {
            right_started.open();
            return pool.get_worker_index();
        });
    CHECK(left_index == -1 && right_index >= 0);
}

TEST(join_rethrows_after_both_sides_finish) {
    bobbin::thread_pool pool(2);
    const auto make_throwing_side = [](int id) {
        return [id]() -> int { throw test_exception{id}; };
    };
    int run_count = 0;
    const auto succeed = [&] { return tracked(++run_count); };
    CHECK_THROWS_ID(pool.join(make_throwing_side(1), succeed), 1);
    CHECK_THROWS_ID(pool.join(succeed, make_throwing_side(2)), 2);
    CHECK_THROWS_ID(pool.join(make_throwing_side(3), make_throwing_side(4)), 3);
    CHECK_ERROR(pool.join(succeed, [] { bobbin::this_task::fail(5); }), status::failed);
    const auto [join_status, values] = pool.try_join(succeed, make_throwing_side(6));
    CHECK(join_status == status::failed && !values);
    CHECK(run_count == 4 && tracked::live_count == 0);
}

TEST(exception_caught_around_join_does_not_fail_enclosing_task_or_join) {
    bobbin::thread_pool pool(2);
    const auto catch_inner = [&] {
        return catch_exception_id(
            [&] { pool.join([] { throw test_exception{1}; }, [] { throw test_exception{2}; }); });
    };
    CHECK(pool.submit(catch_inner).get() == 1);
    CHECK(pool.join(catch_inner, catch_inner) == std::pair(1, 1));
}

TEST(parallel_for_slots_visits_each_index_with_exclusive_slot) {
    bobbin::thread_pool pool(4);
    std::array<std::atomic<bool>, 3> is_slot_in_use{};
    std::array<long, 3> sums{};
    pool.parallel_for_slots(-1000, 5000, 3, [&](int slot, int index, int scale = 1) {
        CHECK(!is_slot_in_use.at(slot).exchange(true));
        sums[slot] += index * scale;
        is_slot_in_use[slot] = false;
    });
    CHECK(sums[0] + sums[1] + sums[2] == 11'997'000);

    int chunk_count = 0;
    const auto count_chunk = [&](int slot, int first, int last) {
        chunk_count += slot == 0 && last - first == 10;
    };
    pool.parallel_for_slots(0, 100, 1, count_chunk, 10);
    pool.parallel_for_slots(100, 0, 1, count_chunk, 10);
    CHECK(chunk_count == 10);
    CHECK_ERROR(pool.parallel_for_slots(0, 1, 0, count_chunk), status::invalid, "slot_count (0)");
    CHECK_THROWS_ID(pool.parallel_for_slots(0, 9, 2, [](int, int) { throw test_exception{1}; }), 1);
}

TEST(parallel_reduce_combines_chunks_in_index_order) {
    bobbin::thread_pool pool(4);
    const auto format_range = [](int first, int last) {
        std::string text;
        for (; first < last; ++first) text += std::to_string(first) + ",";
        return text;
    };
    const auto concatenate = [&](int begin, int end, std::size_t grain) {
        return pool.parallel_reduce(begin, end, "", format_range, std::plus<>(), grain);
    };
    for (const std::size_t grain : std::vector<std::size_t>{0, 1, 7, 2000, SIZE_MAX}) {
        CHECK(concatenate(-500, 501, grain) == format_range(-500, 501));
        CHECK(concatenate(3, 3, grain).empty() && concatenate(3, -3, grain).empty());
    }
}

TEST(parallel_reduce_floating_point_result_is_independent_of_thread_count) {
    const auto sum_range = [](int first, int last) {
        double sum = 0;
        for (; first < last; ++first) sum += std::sin(first) * std::pow(10.0, first % 17);
        return sum;
    };
    const auto reduce = [&](int thread_count, std::size_t grain) {
        return bobbin::thread_pool(thread_count)
            .parallel_reduce(0, 20'000, 0, sum_range, std::plus<>(), grain);
    };
    CHECK(reduce(1, 3) != reduce(1, 20'000));  // The sum is sensitive to association.
    for (const int thread_count : {2, 3, 8}) {
        CHECK(reduce(thread_count, 3) == reduce(1, 3) && reduce(thread_count, 0) == reduce(1, 0));
    }
}

TEST(parallel_reduce_keeps_logarithmic_number_of_partial_results) {
    bobbin::thread_pool pool(2);
    const auto map = [](int first, int last) {
        CHECK(tracked::live_count < 200);
        return tracked(last - first);
    };
    const auto combine = [](tracked left, tracked right) {
        return tracked(left.id() + right.id());
    };
    CHECK(pool.parallel_reduce(0, 50'000, tracked(0), map, combine, 1).id() == 50'000);
}

TEST(parallel_reduce_covers_full_range_of_index_type) {
    bobbin::thread_pool pool(2);
    const auto get_length = [](std::ptrdiff_t first, std::ptrdiff_t last) {
        return std::size_t(last) - std::size_t(first);
    };
    CHECK(pool.parallel_reduce(PTRDIFF_MIN, PTRDIFF_MAX, 0, get_length, std::plus<>()) ==
          SIZE_MAX);
    CHECK_ERROR(pool.parallel_reduce(-1, std::size_t{5}, 0, get_length, std::plus<>()),
                status::invalid, "begin (-1)");
}

TEST(parallel_reduce_stops_and_rethrows_after_failure) {
    bobbin::thread_pool pool(3);
    const auto return_one = [](long, long) { return 1; };
    const auto throw_at_first = [](long first, long) {
        return first == 0 ? throw test_exception{1} : 0;
    };
    const auto throwing_combine = [](int, int) -> int { throw test_exception{2}; };
    const auto fail = [](long, long) {
        bobbin::this_task::fail(3);
        return 0;
    };
    for (const std::size_t grain : {0, 1}) {
        CHECK_THROWS_ID(pool.parallel_reduce(0, LONG_MAX, 0, throw_at_first, std::plus<>(), grain),
                        1);
        CHECK_THROWS_ID(pool.parallel_reduce(0, LONG_MAX, 0, return_one, throwing_combine, grain),
                        2);
    }
    for (const long end : {1L, LONG_MAX}) {
        CHECK(pool.try_parallel_reduce(0, end, 0, fail, std::plus<>(), 1).status == status::failed);
        CHECK(pool.try_parallel_reduce(0, end, 0, fail, std::plus<>()).status == status::failed);
    }
}
