#!/bin/sh
# Usage: wine.sh PROGRAM.exe [ARGUMENT...]
#
# Runs a Windows program in the wine prefix that `make wine-prefix TARGET=x86_64-pc-windows-gnu`
# creates. It finds bobbin.dll, MinGW's runtime DLLs, and those in WINEPATH.
set -eu

build_directory=$(cd "$(dirname "$0")/../.." && pwd)/build/x86_64-pc-windows-gnu
export WINEPREFIX="$build_directory/wine"
export WINEPATH="$build_directory/lib;$build_directory/runtime${WINEPATH:+;$WINEPATH}"
export WINEDEBUG="${WINEDEBUG:--all}"
# No .NET or browser installer, no desktop entries, and no debugger that would wait after a crash.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
# wine converts arguments and file names from the locale's encoding.
export LC_ALL=C.UTF-8
unset DISPLAY
exec wine "$@"
