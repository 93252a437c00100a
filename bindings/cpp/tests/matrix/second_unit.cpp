// A second translation unit: a non-inline definition in the header would cause a link error.
#include <bobbin.hpp>

int multiply_in_second_unit(bobbin::thread_pool& pool, int value) {
    return pool.submit([value] { return value * *bobbin::this_task::local<int>(); }).get();
}
