#!/usr/bin/env bash
# Cross-compiles the op harness for 64-bit ARM and runs it under qemu-user, with and without the
# dot product extension. Usage: tests/cpu/aarch64.sh BUILD_FOLDER
# The CPU backend needs only libc, so this bypasses configure and its libraries.
set -euo pipefail
top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
mkdir -p "${1:?name a folder to build in}"
cd "$1"

compile=(aarch64-linux-gnu-gcc -std=c11 -O2 -Wall -Wextra -Wconversion -Werror -pthread
    -D_GNU_SOURCE -DWITHOUT_OPENCL -I"$top" -I"$top/lib" -I"$top/lib/include")
sources=()
for source in "$top"/lib/{base,tensor,graph,graph/ops,graph/rewrite,backend/cpu}/*.c "$top"/tests/ops/*.c; do
    case ${source##*/} in
    abbreviations.c | avx* | cache.c | emulated.c | json.c | locate.c | neon_dot.c | opencl.c | utf8.c) ;;
    *) sources+=("$source") ;;
    esac
done
"${compile[@]}" -march=armv8.2-a+dotprod -c "$top/lib/backend/cpu/neon_dot.c"
"${compile[@]}" "${sources[@]}" neon_dot.o -lm -ldl -o ops-test

# Fails unless exactly these levels ran, and passed.
check_processor() {
    local processor=$1 expected=$2 levels
    qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "$processor" ./ops-test "${@:3}" | tee "$processor.log"
    levels=$(awk '$1 == "checking" { print $2 }' "$processor.log" | uniq | xargs)
    if [[ $levels != "$expected" ]]; then
        echo "$processor ran the levels '$levels', not '$expected'" >&2
        return 1
    fi
}

check_processor cortex-a53 'plain neon' &
older=$!
# The extension serves only products with quantised weights.
check_processor cortex-a76 'plain neon neon-dotprod' --op matmul --op qkv &
newer=$!
status=0
wait "$older" || status=1
wait "$newer" || status=1
exit "$status"
