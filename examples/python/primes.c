/* The C function for native_cores.py. */

#include <stddef.h>

/* Sets flags[n] for each prime n of the range. Larger numbers take longer, so chunks vary in cost. */
void mark_primes(void *flags, size_t begin, size_t end) {
  for (size_t n = begin; n < end; n++) {
    size_t divisor = 2;
    while (divisor * divisor <= n && n % divisor != 0) divisor++;
    ((unsigned char *)flags)[n] = n >= 2 && divisor * divisor > n;
  }
}
