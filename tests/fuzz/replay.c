/* replay TARGET FILE...: runs a target without libFuzzer, and says which files it accepted. */
#include "tests/fuzz/targets.h"

#include "base/mapping.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    target_fn *target = target_named(argc > 1 ? argv[1] : NULL);
    for (int i = 2; i < argc; i++) {
        struct mapping input;
        clinfer_error error;
        if (file_map(argv[i], &input, &error) != CLINFER_OK) {
            fprintf(stderr, "%s: %s\n", error.what, error.why);
            return 2;
        }
        bool accepted = target(input.data ? input.data : (const uint8_t *)"", input.size);
        printf("%s %s\n", accepted ? "accepted" : "refused", argv[i]);
        fflush(stdout);
        file_unmap(&input);
    }
    return 0;
}
