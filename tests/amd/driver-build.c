/* driver-build LIBRARY
 *
 * Builds the programs that kernel-sources printed on that driver's first device. After whatever the
 * driver prints for each comes a line that starts with "== built" or "== failed". */
#include "tests/amd/card.h"

#include "base/sizes.h"
#include "platform/context.h"

#include <jansson.h>

static clinfer_status build(const struct context *context, const json_t *wanted,
                            clinfer_error *error)
{
    cl_program program;
    clinfer_status status =
        context_build(context, json_string_value(json_object_get(wanted, "source")),
                      json_string_value(json_object_get(wanted, "options")), &program, error);
    if (status != CLINFER_OK)
        return status;
    /* Rusticl's threads may still be making machine code, and this waits for them. */
    cl_kernel kernels[16];
    cl_uint count = 0;
    cl_int code =
        context->cl->clCreateKernelsInProgram(program, COUNT_OF(kernels), kernels, &count);
    while (count)
        context->cl->clReleaseKernel(kernels[--count]);
    context->cl->clReleaseProgram(program);
    return code ? context_fail(context, "clCreateKernelsInProgram", code, error) : CLINFER_OK;
}

int main(int count, char **arguments)
{
    if (count != 2)
        return 2;
    setvbuf(stdout, NULL, _IONBF, 0);
    struct device device = first_device_of(arguments[1]);
    struct context *context;
    clinfer_error error;
    check(context_open(&device, &context, &error), &error);
    for (json_t *wanted; (wanted = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL));) {
        if (build(context, wanted, &error) == CLINFER_OK)
            puts("\n== built");
        else
            printf("\n== failed: %s\n", error.why);
        json_decref(wanted);
    }
    context_close(context);
    return 0;
}
