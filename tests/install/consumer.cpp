// A C++ client. Prints the version if a future returns its task's value.
#include <bobbin.hpp>
#include <cstdio>

int main() {
    bobbin::thread_pool pool(2);
    if (pool.submit([] { return 42; }).get() != 42) return 1;
    std::puts(bobbin_version());
}
