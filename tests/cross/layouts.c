/* Compiled for each ABI. A struct's size is its version, so a field appended later must change the
 * size: no struct may end in padding. */
#include <bobbin.h>

#define ASSERT_ENDS_WITH(type, field)                                           \
    _Static_assert(offsetof(type, field) + sizeof((type *)0)->field == sizeof(type), \
                   #type " does not end exactly with " #field)

ASSERT_ENDS_WITH(bobbin_config, inline_policy);
ASSERT_ENDS_WITH(bobbin_task_options, strand);
ASSERT_ENDS_WITH(bobbin_stats, expired);
ASSERT_ENDS_WITH(bobbin_worker_info, age_ns);
