/* Detects quiescence from the kernel's thread states, independently of the library. */
#ifndef ORACLE_QUIESCENCE_H
#define ORACLE_QUIESCENCE_H

/* Returns when all other threads of the process are simultaneously blocked on a futex with no
 * timeout. No thread can then run until the caller wakes one. */
void wait_for_quiescence(void);

#endif
