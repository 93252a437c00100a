// RAII helpers.
#ifndef BOBBIN_HANDLE_HPP
#define BOBBIN_HANDLE_HPP

#include <utility>

namespace bobbin::detail {

/// Owns a C handle. Unlike std::unique_ptr, it keeps the pointer readable while `Free` runs:
/// freeing a pool or a group waits for tasks, which may still submit through the object under
/// destruction.
template <class Raw, void (*Free)(Raw*)>
class unique_handle {
public:
    unique_handle() noexcept = default;
    explicit unique_handle(Raw* raw) noexcept : raw_(raw) {}
    unique_handle(unique_handle&& other) noexcept : raw_(other.release()) {}

    unique_handle& operator=(unique_handle&& other) noexcept {
        Raw* const replacement = other.release();
        if (raw_) Free(raw_);
        raw_ = replacement;
        return *this;
    }

    ~unique_handle() {
        if (raw_) Free(raw_);
    }

    Raw* get() const noexcept { return raw_; }
    Raw* release() noexcept { return std::exchange(raw_, nullptr); }

private:
    Raw* raw_ = nullptr;
};

/// Calls a function when it goes out of scope.
template <class F>
class scope_exit {
public:
    explicit scope_exit(F function) noexcept : function_(function) {}
    scope_exit(const scope_exit&) = delete;
    ~scope_exit() { function_(); }

private:
    F function_;
};

}  // namespace bobbin::detail

#endif
