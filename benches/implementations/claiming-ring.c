/* The ring buffer plus one atomic read-modify-write per task, as multiple consumers would need. */
#define CLAIMS_EACH_TASK
#include "ring.c"
