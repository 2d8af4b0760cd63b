/* An open OpenCL device. Only the device's own ICD is started. */
#pragma once

#include "base/error.h"
#include "platform/device.h"

#include <CL/cl_icd.h>

struct context {
    const struct _cl_icd_dispatch *cl; /* every OpenCL call goes through this table */
    cl_platform_id platform;
    cl_device_id device_id;
    cl_context handle;
    cl_command_queue queue; /* in order */
    struct device device;
};

clinfer_status context_open(const struct device *device, struct context **context,
                            clinfer_error *error);
void context_close(struct context *context);

/* Fills `error` for an OpenCL or CLBlast status from `call`, with the status's name and meaning,
 * and returns CLINFER_ERROR_DEVICE_FULL for a refused allocation, else CLINFER_ERROR_DEVICE. */
clinfer_status context_fail(const struct context *context, const char *call, cl_int status,
                            clinfer_error *error);

/* Builds OpenCL C. A failure's `why` holds the telling line of the compiler's log. Call it only
 * in the probe process: compilers abort and hang. */
clinfer_status context_build(const struct context *context, const char *source, const char *options,
                             cl_program *program, clinfer_error *error);
/* Appends a built program's binary. */
clinfer_status context_save_binary(const struct context *context, cl_program program,
                                   struct bytes *binary, clinfer_error *error);
/* Loads and builds such a binary, with the options it was made with. */
clinfer_status context_load_binary(const struct context *context, const void *binary, size_t size,
                                   const char *options, cl_program *program, clinfer_error *error);
