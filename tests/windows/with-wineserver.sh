#!/bin/sh
# Usage: with-wineserver.sh PREFIX COMMAND...
#
# Runs COMMAND while the server of the wine prefix stays up. Otherwise the server shuts down between
# programs, and one that starts meanwhile may fail to connect.
set -eu

export WINEPREFIX="$1"
shift
stop_server() {
    wineserver --kill || true
    wineserver --wait
}

stop_server
trap stop_server EXIT
trap 'exit 130' HUP INT TERM
# The server and wine's services would otherwise keep the caller's output open.
{ wineserver --persistent && "$(dirname "$0")/wine.sh" wineboot; } </dev/null >"$WINEPREFIX/boot.log" 2>&1
"$@"
