// The compiler extensions that the other headers use, each with a form for other compilers.
#ifndef BOBBIN_COMPILER_HPP
#define BOBBIN_COMPILER_HPP

#include <atomic>

#if defined(__GNUC__)
#define BOBBIN_DETAIL_COLD [[gnu::cold]]
#define BOBBIN_DETAIL_NOINLINE [[gnu::noinline]]
#elif defined(_MSC_VER)
#define BOBBIN_DETAIL_COLD
#define BOBBIN_DETAIL_NOINLINE __declspec(noinline)
#else
#define BOBBIN_DETAIL_COLD
#define BOBBIN_DETAIL_NOINLINE
#endif

// Gives an inline variable hidden visibility. It would otherwise be a GNU unique symbol, which
// stops dlclose unloading the module. A Windows module exports nothing by default.
#if defined(__GNUC__) && !defined(_WIN32)
#define BOBBIN_DETAIL_HIDDEN [[gnu::visibility("hidden")]]
#else
#define BOBBIN_DETAIL_HIDDEN
#endif

namespace bobbin::detail {

// Atomic operations on a plain byte, for types that a std::atomic member would make immovable.
// std::atomic_ref needs C++20.

#if defined(__GNUC__)
inline unsigned char load_acquire(unsigned char& byte) noexcept {
    return __atomic_load_n(&byte, __ATOMIC_ACQUIRE);
}

inline unsigned char exchange_acq_rel(unsigned char& byte, unsigned char value) noexcept {
    return __atomic_exchange_n(&byte, value, __ATOMIC_ACQ_REL);
}
#else
using atomic_byte = std::atomic<unsigned char>;
static_assert(sizeof(atomic_byte) == 1 && atomic_byte::is_always_lock_free);

inline unsigned char load_acquire(unsigned char& byte) noexcept {
    return reinterpret_cast<atomic_byte&>(byte).load(std::memory_order_acquire);
}

inline unsigned char exchange_acq_rel(unsigned char& byte, unsigned char value) noexcept {
    return reinterpret_cast<atomic_byte&>(byte).exchange(value, std::memory_order_acq_rel);
}
#endif

}  // namespace bobbin::detail

#endif
