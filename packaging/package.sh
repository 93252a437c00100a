#!/bin/sh
# Usage: package.sh VERSION TARGET ARCHIVE_SUFFIX WHEEL_PLATFORM SHARED_LIBRARY WORK_DIRECTORY
#
# Writes a release archive and a wheel to WORK_DIRECTORY/output. The static library is next to
# SHARED_LIBRARY. Run from the project's root, with the tools of dist-requirements.txt on PATH.
set -eu

version=$1
target=$2
name=bobbin-$version-$3
platform=$4
library=$(realpath "$5")
work=$(realpath -m "$6")
notices=$work/$name/THIRD-PARTY-NOTICES.txt

rm -rf "$work"
mkdir -p "$work/output"
VERSION=$version TARGET=$target DESTDIR=$work/$name PREFIX= LIBDIR=/lib INCLUDEDIR=/include \
    PKG_CONFIG_PREFIX='${pcfiledir}/../..' packaging/install.sh install "${library%/*}" >/dev/null
python packaging/print_notices.py "$target" >"$notices"

tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner \
    --file "$work/output/$name.tar.gz" --directory "$work" "$name"
BOBBIN_WHEEL_LIBRARY=$library BOBBIN_WHEEL_PLATFORM=$platform BOBBIN_WHEEL_NOTICES=$notices \
    python -m hatchling build --target wheel --directory "$work/output" >/dev/null
