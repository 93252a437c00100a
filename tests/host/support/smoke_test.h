#ifndef HOST_SMOKE_TEST_H
#define HOST_SMOKE_TEST_H

/* Uses every feature and checks the results. Its threads share non-atomic memory that only the
 * library synchronizes, and it calls no cancellation point itself. */
void run_smoke_test(void);

#endif
