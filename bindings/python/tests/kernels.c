/* Native functions for the Python tests to submit. */

#include <bobbin.h>
#include <stdatomic.h>

void increment(void *counter) { atomic_fetch_add((atomic_long *)counter, 1); }

void increment_range(void *counters, size_t begin, size_t end) {
  for (size_t i = begin; i < end; i++) increment((atomic_long *)counters + i);
}

/* Returns after two threads have entered it. */
void rendezvous(void *counter) {
  increment(counter);
  while (atomic_load((atomic_long *)counter) < 2) bobbin_sleep(1000);
}

void fail(void *unused) {
  (void)unused;
  bobbin_task_fail(1);
}

void run_until_interrupted(void *counter) {
  increment(counter);
  bobbin_sleep(BOBBIN_FOREVER);
}
