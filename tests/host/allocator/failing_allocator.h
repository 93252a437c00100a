/* Interposes on the malloc family and mmap to inject allocation failures, in the library and in the
 * libc functions that it calls. */
#ifndef HOST_FAILING_ALLOCATOR_H
#define HOST_FAILING_ALLOCATOR_H

#include <stdbool.h>

/* Runs `scenario` in two child processes for each n: in one only allocation n fails, and in the
 * other allocation n and all later ones fail. Stops at the first n that the scenario does not
 * reach. Fails the test unless each child exits normally, with no thread or library allocation
 * remaining. */
void fail_each_allocation(void (*scenario)(void));
/* Returns whether an allocation has failed in this process. */
bool has_allocation_failed(void);

#endif
