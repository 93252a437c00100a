// Helpers shared by the C++ implementations.
#pragma once

#include <array>
#include <cstdio>
#include <cstring>
#include <optional>
#include <vector>

#include "implementation.h"

// Submits every task, then collects every value.
template <class Submit>
size_t sum_futures(value_fn fn, size_t count, Submit submit) {
    std::vector<decltype(submit(fn, count))> futures;
    futures.reserve(count);
    for (size_t i = 0; i < count; i++) futures.push_back(submit(fn, i));
    size_t sum = 0;
    for (auto &future : futures) sum += std::move(future).get();
    return sum;
}

// Stored outside the closure, so that the closure's size equals the copy size.
alignas(128) inline task_fn copied_task_fn;

// Models a capture such as a smart pointer, without the cost of its pointee.
struct owning_words : std::array<size_t, OWNING_COPY / sizeof(size_t)> {
    ~owning_words() { __asm__ volatile(""); }
};

template <class Words, class Execute>
void execute_capturing(const void *data, Execute execute) {
    Words words;
    std::memcpy(words.data(), data, sizeof words);
    execute([words] { copied_task_fn(const_cast<size_t *>(words.data())); });
}

template <class Execute>
void execute_capturing(task_fn fn, const void *data, size_t size, Execute execute) {
    if (copied_task_fn != fn) copied_task_fn = fn;
    if (size == SMALL_COPY) execute_capturing<std::array<size_t, SMALL_COPY / 8>>(data, execute);
    else if (size == OWNING_COPY) execute_capturing<owning_words>(data, execute);
    else execute_capturing<std::array<size_t, LARGE_COPY / 8>>(data, execute);
}
