#!/bin/sh
# Usage: check-glibc.sh MIN_VERSION SHARED_LIBRARY
#
# Fails, listing each incompatible symbol, unless the library loads on glibc MIN_VERSION.
set -eu

min_version=$1
library=$2
tables=$(LC_ALL=C "${READELF:-readelf}" --wide --dyn-syms --version-info "$library")

printf '%s\n' "$tables" | awk -v min_version="$min_version" '
    function to_number(version, part) {
        split(version, part, ".")
        return part[1] * 1000000 + part[2] * 1000 + part[3]
    }
    # A name without a number, such as GLIBC_ABI_DT_RELR, also requires a recent glibc.
    function is_too_new(name) {
        return name ~ /^GLIBC_/ && (name !~ /^GLIBC_[0-9]/ || to_number(substr(name, 7)) > to_number(min_version))
    }
    function report_error(text) { print text; error_count++ }

    # The symbol table comes first, and lists the symbols that need each version.
    / UND [^ ]/ {
        symbol = $0
        sub(/.* UND /, "", symbol)
        split(symbol, word, /[@ ]/)
        if (word[2] != "") symbols[word[2]] = symbols[word[2]] " " word[1]
        # A link against an old glibc leaves a newer function without any version.
        else if ($5 != "WEAK") report_error("needs " word[1] ", which no linked library defines")
    }
    $2 == "Name:" && is_too_new($3) { report_error("needs " $3 ":" symbols[$3]) }
    END { exit error_count > 0 }
' >&2 || {
    echo "$library does not load on glibc $min_version" >&2
    exit 1
}
echo "$library needs nothing newer than glibc $min_version"
