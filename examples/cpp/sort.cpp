// A parallel quicksort with join. parallel_for generates the input, and parallel_reduce computes
// a checksum of it.
// Usage: sort [COUNT]
#include <algorithm>
#include <bobbin.hpp>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

static std::uint64_t hash_index(std::uint64_t index) {
    index *= 0x9e3779b97f4a7c15;
    return index ^ (index >> 29);
}

// Falls back to std::sort for a short range, or after `depth_limit` partitions, which bounds the
// worst case at O(n log n).
static void quicksort(bobbin::thread_pool& pool, std::uint64_t* first, std::uint64_t* last,
                      int depth_limit) {
    if (last - first < 4096 || depth_limit == 0) return std::sort(first, last);
    const std::uint64_t pivot = first[(last - first) / 2];
    auto* const less_end = std::partition(first, last, [&](auto value) { return value < pivot; });
    auto* const greater_begin =
        std::partition(less_end, last, [&](auto value) { return value == pivot; });
    pool.join([&] { quicksort(pool, first, less_end, depth_limit - 1); },
              [&] { quicksort(pool, greater_begin, last, depth_limit - 1); });
}

static std::uint64_t compute_checksum(bobbin::thread_pool& pool,
                                      const std::vector<std::uint64_t>& values) {
    const auto sum_chunk = [&](std::size_t first, std::size_t last) {
        return std::accumulate(values.data() + first, values.data() + last, std::uint64_t{0});
    };
    return pool.parallel_reduce(0, values.size(), 0, sum_chunk, std::plus<>());
}

int main(int argc, char** argv) {
    std::vector<std::uint64_t> values(argc > 1 ? std::stoul(argv[1]) : 1'000'000);
    bobbin::thread_pool pool;
    pool.parallel_for(0, values.size(), [&](std::size_t i) { values[i] = hash_index(i); });
    const std::uint64_t expected_checksum = compute_checksum(pool, values);

    quicksort(pool, values.data(), values.data() + values.size(), 64);

    const bool is_correct = std::is_sorted(values.begin(), values.end()) &&
                            compute_checksum(pool, values) == expected_checksum;
    std::printf("%zu values, %s\n", values.size(), is_correct ? "sorted" : "NOT sorted");
    return is_correct ? 0 : 1;
}
