#!/bin/sh
# Checks the C++ headers as a compiler without GNU extensions sees them, with the predefined macros
# of MSVC and the min and max macros of windows.h. MSVC itself and its library are not available.
# usage: imitate_msvc.sh OUTPUT STANDARD COMPILER [FLAG...]
# Writes the preamble that sets up those macros to OUTPUT, for use with -include.
set -eu
output=$1 standard=$2
shift 2

# The standard library needs the real macros, so its headers come first.
standard_headers=$(cat include/bobbin/*.hpp | sed -n 's/^#include <\(.*\)>$/\1/p' | sort -u)
{
    for header in $standard_headers; do
        case $header in
        *.h) echo "$0: <$header> is not a header of the C++ standard library" >&2 && exit 1 ;;
        coroutine) test "$standard" = 17 && continue ;;
        esac
        echo "#include <$header>"
    done
    cat <<PREAMBLE
#pragma GCC system_header
#pragma push_macro("__cplusplus")
#undef __GNUC__
#undef __clang__
#undef __cplusplus
#define __cplusplus 199711L
#define _MSVC_LANG 20${standard}03L
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#include <bobbin.hpp>
#if !defined(min) || !defined(max)
#error "bobbin.hpp did not restore the min and max macros"
#endif
#undef min
#undef max
#pragma pop_macro("__cplusplus")
PREAMBLE
} >"$output"

# Prints the lines of bobbin's headers that still have a reserved identifier, a GNU attribute or an
# operator keyword, which MSVC lacks in its default C++17 mode.
"$@" -E -x c++ -include "$output" /dev/null -o "$output.i"
awk '
    /^# [0-9]+ "/ { file = $3; next }
    file !~ /include\/bobbin/ { next }
    { line_count++; gsub(/"[^"]*"/, "") }
    /__|gnu *:|(^|[^A-Za-z0-9_])(and|or|not|typeof|asm)[^A-Za-z0-9_]/ { print file ": " $0; failed = 1 }
    END { exit failed || !line_count }
' "$output.i"
