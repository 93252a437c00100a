// Conversion of std::chrono durations to the nanosecond counts of the C ABI.
#ifndef BOBBIN_DURATION_HPP
#define BOBBIN_DURATION_HPP

#include <chrono>
#include <cstdint>

#include "compiler.hpp"

namespace bobbin {

/// Accepts any std::chrono duration, rounds it up to nanoseconds and saturates at `forever`. An
/// implicit conversion to std::chrono::nanoseconds would reject fractions and overflow on
/// `hours::max()`.
class duration {
public:
    constexpr duration() noexcept = default;

    constexpr duration(std::chrono::nanoseconds value) noexcept : count_(value.count()) {}

    template <class Rep, class Period>
    constexpr duration(std::chrono::duration<Rep, Period> value) noexcept
        : count_(saturate(std::chrono::duration<long double, std::nano>(value).count())) {}

    constexpr std::chrono::nanoseconds nanoseconds() const noexcept {
        return std::chrono::nanoseconds(count_);
    }

    /// Returns the nanosecond count that the C functions take.
    constexpr std::int64_t raw() const noexcept { return count_; }

private:
    static constexpr std::int64_t saturate(long double count) noexcept {
        constexpr auto limit = static_cast<long double>(INT64_MAX);
        if (count >= limit) return INT64_MAX;
        // NaN also takes this branch, so a wait polls and a configuration field is rejected.
        if (!(count > -limit)) return INT64_MIN;
        const auto truncated = static_cast<std::int64_t>(count);
        return static_cast<long double>(truncated) < count ? truncated + 1 : truncated;
    }

    std::int64_t count_ = 0;
};

BOBBIN_DETAIL_HIDDEN inline constexpr duration forever = std::chrono::nanoseconds::max();

}  // namespace bobbin

#endif
