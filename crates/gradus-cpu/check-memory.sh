#!/usr/bin/env bash
# Looks for kernels that step outside their memory, on x86-64 Linux: with guard pages, and for AVX2 with valgrind.
# GRADUS_SUITE_SEED draws other cases.
set -euo pipefail
cd "$(dirname "$0")"

tests=$(cargo test --locked -p gradus-cpu --lib --no-run --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
export GRADUS_THREADS=3

# The kernels' own tests try every instruction set, and the suite takes the one that is named.
for edge in start end; do
    echo "Guard pages at the $edge"
    export GRADUS_TEST_MEMORY=$edge GRADUS_SUITE_ROUNDS=150
    GRADUS_ISA=avx512 "$tests" --quiet
    if grep -qw avx512vl /proc/cpuinfo; then
        GRADUS_ISA=avx2 "$tests" --quiet the_suite_stays
    else
        echo "The suite and the random cases, on AVX-512 in an emulator"
        GRADUS_ISA=avx512 GRADUS_SUITE_ROUNDS=30 ../../tools/emulate-avx512.sh "$tests" the_suite_stays tests::random_ products_match
    fi
done

export GRADUS_TEST_MEMORY=exact GRADUS_ISA=avx2 GRADUS_THREADS=1 GRADUS_SUITE_ROUNDS=10
# A vector that is only partly inside its block must count, and so must one that starts well past it.
memcheck=(valgrind --quiet --error-exitcode=9 --partial-loads-ok=no --redzone-size=256 --fair-sched=yes
    --suppressions=valgrind.supp "$tests" --quiet)
for place in input output scratch part vector; do
    for offset in -1 100; do
        GRADUS_TEST_TOUCH="$place $offset" "${memcheck[@]}" one_byte_too_far &>/dev/null && status=0 || status=$?
        ((status == 9)) || { echo "valgrind missed byte $offset of the $place." >&2 && exit 1; }
    done
done
echo "valgrind"
"${memcheck[@]}" --skip one_byte_too_far "$@"
