/* libFuzzer's entry point, for the target that FUZZ_TARGET names. */
#include "tests/fuzz/targets.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data,
                           size_t size) // NOLINT(readability-identifier-naming)
{
    static target_fn *target;
    if (!target)
        target = target_named(getenv("FUZZ_TARGET"));
    target(data, size);
    return 0;
}
