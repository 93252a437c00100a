/* Instrumented code unpoisons the stack before a noreturn call. The C tests are not instrumented,
 * so without this wrapper the library's unwound frames would stay poisoned for later calls. */
void __asan_handle_no_return(void);
_Noreturn void __real_pthread_exit(void *result);

_Noreturn void __wrap_pthread_exit(void *result) {
    __asan_handle_no_return();
    __real_pthread_exit(result);
}
