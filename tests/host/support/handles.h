/* One handle of each type on a saturated pool, and a check of every call that takes a handle. */
#ifndef HOST_HANDLES_H
#define HOST_HANDLES_H

#include "pools.h"

struct handles {
    bobbin_pool *pool;
    bobbin_future *future;
    bobbin_group *group;
    bobbin_completions *queue;
    bobbin_promise *promise;
    bobbin_strand *strand;
    struct latch latch;
};

/* Creates a saturated one-worker pool with BOBBIN_REJECT_BLOCK. The task of `future` and `group`
 * blocks on `latch`, and the task of `queue` is queued behind it. `promise` is pending and
 * `strand` is idle. */
void create_handles(struct handles *handles);
void free_handles(struct handles *handles);
/* Checks that every call on `handles` returns `expected` and has no effect. */
void check_every_call_returns(struct handles *handles, bobbin_status expected);

#endif
