#!/bin/sh
# Usage: install.sh install|uninstall BUILT_LIBRARY_DIRECTORY
#
# Run from the project's root, with VERSION, PREFIX, LIBDIR, INCLUDEDIR and DESTDIR in the
# environment. PKG_CONFIG_PREFIX, if set, replaces PREFIX in the pkg-config file. TARGET, if set, is
# the Rust target of the libraries.
set -eu

action=$1
build_directory=$2
lib=$DESTDIR$LIBDIR
include=$DESTDIR$INCLUDEDIR

case ${TARGET:-} in
*-apple-*) link_name=libbobbin.dylib load_name=libbobbin.0.dylib file_name=libbobbin.$VERSION.dylib ;;
*-windows-*) file_name=../bin/bobbin.dll ;;
*) link_name=libbobbin.so load_name=libbobbin.so.0 file_name=libbobbin.so.$VERSION ;;
esac
case ${TARGET:-} in
'') pointer_bits=$(getconf LONG_BIT) ;;
i686-*) pointer_bits=32 ;;
*) pointer_bits=64 ;;
esac
case ${TARGET:-} in
*-windows-*) system_libraries='-lntdll -luserenv -lws2_32 -ldbghelp' ;;
*) system_libraries='-lpthread -ldl -lm' ;;
esac

require_absolute() {
    case $2 in
    /*) ;;
    *)
        echo "$1 must be an absolute path, not '$2'" >&2
        exit 2
        ;;
    esac
}

# Prints directory $1 for a pkg-config file: relative to ${prefix} where possible, so that the
# installation is relocatable.
print_pkg_config_path() {
    case $1 in
    "$PREFIX"/*) printf '${prefix}%s' "$(quote_for_pkg_config "${1#"$PREFIX"}")" ;;
    *) quote_for_pkg_config "$1" ;;
    esac
}

quote_for_pkg_config() { printf %s "$1" | sed "s/[ \"'#\\]/\\\\&/g"; }

print_substitution() { printf 's|@%s@|%s|\n' "$1" "$(printf %s "$2" | sed 's/[|&\]/\\&/g')"; }

print_substitutions() {
    print_substitution VERSION "$VERSION"
    print_substitution SHARED_LIBRARY "$file_name"
    print_substitution SYSTEM_LIBRARIES "$system_libraries"
    print_substitution POINTER_BITS "$pointer_bits"
    print_substitution PREFIX "${PKG_CONFIG_PREFIX:-$(quote_for_pkg_config "$PREFIX")}"
    print_substitution LIBDIR "$(print_pkg_config_path "$LIBDIR")"
    print_substitution INCLUDEDIR "$(print_pkg_config_path "$INCLUDEDIR")"
    print_substitution LIB_TO_INCLUDE "$(realpath -m --relative-to="$lib" -- "$include")"
}

install_file() {
    case $1 in
    library) install -D -m 755 -- "$2" "$3" ;;
    data) install -D -m 644 -- "$2" "$3" ;;
    link) ln -sfn -- "$2" "$3" ;;
    template) sed "$(print_substitutions)" "$2" | install -D -m 644 -- /dev/stdin "$3" ;;
    esac
    printf 'installed %s\n' "$3"
}

uninstall_file() { rm -fv -- "$3"; }

# Calls "$1" KIND SOURCE DESTINATION for each installed file. Install and uninstall share this list.
for_each_file() {
    case ${TARGET:-} in
    *-windows-*)
        "$1" library "$build_directory/bobbin.dll" "$lib/$file_name"
        for name in libbobbin.dll.a bobbin.dll.lib; do
            "$1" data "$build_directory/$name" "$lib/$name"
        done
        ;;
    *)
        "$1" library "$build_directory/$load_name" "$lib/$file_name"
        "$1" link "$file_name" "$lib/$load_name"
        "$1" link "$load_name" "$lib/$link_name"
        "$1" data packaging/tsan.supp "$lib/bobbin/tsan.supp"
        ;;
    esac
    "$1" data "$build_directory/libbobbin.a" "$lib/libbobbin.a"
    "$1" template packaging/bobbin.pc.in "$lib/pkgconfig/bobbin.pc"
    "$1" data bindings/cpp/cmake/bobbin-targets.cmake "$lib/cmake/bobbin/bobbin-targets.cmake"
    for name in bobbin-config.cmake bobbin-config-version.cmake; do
        "$1" template "bindings/cpp/cmake/$name.in" "$lib/cmake/bobbin/$name"
    done
    for header in $(find include -name '*.h' -o -name '*.hpp' | sort); do
        "$1" data "$header" "$include/${header#include/}"
    done
}

require_absolute PREFIX "${PREFIX:-/}"
require_absolute LIBDIR "$LIBDIR"
require_absolute INCLUDEDIR "$INCLUDEDIR"

for_each_file "${action}_file"

if [ "$action" = uninstall ]; then
    for directory in "$lib/bobbin" "$lib/cmake/bobbin" "$include/bobbin"; do
        [ ! -d "$directory" ] || find "$directory" -type d -empty -delete
    done
fi
