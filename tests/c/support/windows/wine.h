/* Measurements for which wine has no Windows API. It runs a program as a Linux process, so these
 * functions make Linux system calls. */
#ifndef TEST_WINE_H
#define TEST_WINE_H

#include <stdint.h>

int get_linux_process_id(void);
int get_linux_thread_id(void);
/* Returns the resident size of the private memory, except for stacks: wine writes 960 KiB of each
 * when its thread starts. */
int64_t measure_resident_bytes_without_stacks(void);

#endif
