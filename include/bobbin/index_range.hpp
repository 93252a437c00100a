// Conversion between ranges of any integer type and the size_t ranges of the C ABI.
#ifndef BOBBIN_INDEX_RANGE_HPP
#define BOBBIN_INDEX_RANGE_HPP

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "error.hpp"

namespace bobbin::detail {

/// A range of `Index` values, stored as size_t offsets that have the same order.
template <class Index>
struct index_range {
    static_assert(std::is_integral_v<Index> && sizeof(Index) <= sizeof(std::size_t),
                  "begin and end must be integers no wider than size_t");

    static constexpr std::size_t bias = std::is_signed_v<Index> ? SIZE_MAX / 2 + 1 : 0;

    static Index to_index(std::size_t offset) noexcept { return static_cast<Index>(offset - bias); }

    std::size_t first_offset;
    std::size_t last_offset;
};

template <class Integer>
constexpr bool is_negative([[maybe_unused]] Integer value) noexcept {
    if constexpr (std::is_signed_v<Integer>) return value < 0;
    return false;
}

/// Returns [begin, end), which is empty unless begin < end as mathematical integers. If the index
/// type is unsigned and cannot represent `begin`, the offsets are reversed, which the library
/// rejects.
template <class Begin, class End>
auto make_range(Begin begin, End end) noexcept {
    using range = index_range<std::common_type_t<Begin, End>>;
    const std::size_t first = static_cast<std::size_t>(begin) + range::bias;
    const std::size_t last = static_cast<std::size_t>(end) + range::bias;
    if (range::bias == 0 && is_negative(begin)) return range{first, std::min(last, first - 1)};
    if (range::bias == 0 && is_negative(end)) return range{first, first};
    return range{first, std::max(first, last)};
}

/// Calls make_range, and throws if the index type cannot represent `begin`.
template <class Begin, class End>
auto make_checked_range(Begin begin, End end) {
    const auto range = make_range(begin, end);
    if (range.first_offset > range.last_offset) {
        throw_invalid("begin (" + format_integer(begin) + ") is negative, but end (" +
                      format_integer(end) + ") makes the index type unsigned");
    }
    return range;
}

}  // namespace bobbin::detail

#endif
