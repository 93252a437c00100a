// Gives the C++ harness the allocation hook that AddressSanitizer provides in a native build.
#include <cstdlib>
#include <new>

static void (*on_allocation)(const volatile void*, std::size_t);

extern "C" int __sanitizer_install_malloc_and_free_hooks(
    void (*hook)(const volatile void*, std::size_t), void (*)(const volatile void*)) {
    on_allocation = hook;
    return 1;
}

void* operator new(std::size_t size) {
    void* block = std::calloc(1, size ? size : 1);
    if (!block) throw std::bad_alloc();
    if (on_allocation) on_allocation(block, size);
    return block;
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t) noexcept { std::free(block); }
