/* A stand-in for the system DLL that Rust's standard library imports, and wine 8 lacks. */
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *buffer, SIZE_T size) {
    return RtlGenRandom(buffer, (ULONG)size);
}
