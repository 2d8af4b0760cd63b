#!/usr/bin/env bash
# Fuzzes each parser under AddressSanitizer and UBSan: run.sh FOLDER LENGTH [TARGET]...
# LENGTH is for each target: seconds, or a number of new inputs such as 500runs.
# FOLDER holds the build, the corpus, and in found/ each input that failed.
set -euo pipefail
top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
mkdir -p "${1:?name a folder to work in}/found"
cd "$1"
length=${2:?give the length for each target}
shift 2

if [[ ! -f Makefile ]]; then
    autoreconf --install "$top"
    "$top/configure" --quiet CC="${CLANG:-$(command -v clang-15 || echo clang)}" \
        CFLAGS='-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'
fi
make -s -j"$(nproc)" tests/fuzz/fuzzer KERNEL_CFLAGS=-O0 >/dev/null
[[ -d seeds ]] || python3 -B "$top/tests/fuzz/seeds.py" seeds
(($#)) || { cd seeds && set -- * && cd ..; }

status=0
for target; do
    mkdir -p "corpus/$target"
    limit=-max_total_time=$length
    [[ $length != *runs ]] ||
        limit=-runs=$((${length%runs} + $(find {seeds,corpus}/"$target" -type f | wc -l)))
    # A sound ONNX model may ask for any amount of memory, so there the allocation fails instead.
    options=allocator_may_return_null=1
    [[ $target != onnx && $target != voice ]] || options+=:max_allocation_size_mb=32
    if FUZZ_TARGET=$target ASAN_OPTIONS=$options UBSAN_OPTIONS=print_stacktrace=1 \
        tests/fuzz/fuzzer -seed=1 "$limit" -timeout=60 -rss_limit_mb=4096 \
        -malloc_limit_mb=1024 -artifact_prefix="found/$target-" "corpus/$target" "seeds/$target" \
        &>"$target.log"; then
        echo "$target: $(tail -n 1 "$target.log")"
    else
        tail -n 60 "$target.log"
        status=1
    fi
done
exit "$status"
