// bobbin for C++17 and later: a thread pool with futures, groups, timers and parallel loops.
//
//     bobbin::thread_pool pool(4);
//     auto future = pool.submit([] { return 42; });
//     future.get();
//
// This is the only header to include. It translates to the C ABI of bobbin.h and schedules nothing.
#ifndef BOBBIN_HPP
#define BOBBIN_HPP

// MSVC reports C++98 in __cplusplus unless it is given /Zc:__cplusplus.
#ifdef _MSVC_LANG
#define BOBBIN_DETAIL_STANDARD _MSVC_LANG
#else
#define BOBBIN_DETAIL_STANDARD __cplusplus
#endif

#if BOBBIN_DETAIL_STANDARD < 201703L
#error "bobbin.hpp needs C++17 or later; bobbin.h supports earlier standards"
#else
// windows.h defines min and max as macros.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include "bobbin/combinators.hpp"
#include "bobbin/completion_queue.hpp"
#include "bobbin/first_success.hpp"
#include "bobbin/group.hpp"
#include "bobbin/promise.hpp"
#include "bobbin/strand.hpp"
#include "bobbin/this_task.hpp"
#include "bobbin/thread_pool.hpp"
#if BOBBIN_DETAIL_STANDARD >= 202002L && defined(__cpp_impl_coroutine)
#include "bobbin/coroutine.hpp"
#endif

#pragma pop_macro("max")
#pragma pop_macro("min")
#endif

#endif
