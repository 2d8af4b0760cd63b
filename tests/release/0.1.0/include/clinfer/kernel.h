/* A program's own OpenCL kernel, with a C function that stands in for it.
 *
 * The kernel is built and first launched in the probe process, so a driver that crashes or hangs
 * on it costs only speed. Threads and ownership are as in compute.h. */
#ifndef CLINFER_KERNEL_H
#define CLINFER_KERNEL_H

#include <clinfer/compute.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clinfer_kernel clinfer_kernel;

#define CLINFER_MAX_ARGUMENTS 32

/* A buffer; or `size` bytes at `value`; or, with both NULL, `size` bytes of local memory. */
typedef struct clinfer_argument {
    clinfer_buffer *buffer;
    const void *value;
    size_t size;
} clinfer_argument;

/* Zero it and set `size`. */
typedef struct clinfer_launch {
    size_t size;      /* sizeof(clinfer_launch) */
    size_t global[3]; /* work-items along each axis; 0 for an axis after the last */
    size_t local[3];  /* of a work-group; all 0 leaves it to the driver */
    const clinfer_argument *arguments;
    size_t argument_count;
} clinfer_launch;

/* Does the work of the whole launch, on the caller's thread, without calling clinfer.
 * arguments[i] points to a buffer's contents or to a value, and is NULL for local memory. */
typedef void (*clinfer_kernel_fn)(void *user, const clinfer_launch *launch, void *const *arguments);

/* Zero it and set `size`. The texts are copied. */
typedef struct clinfer_kernel_options {
    size_t size;                /* sizeof(clinfer_kernel_options) */
    const char *source;         /* OpenCL C. The cache does not notice changes in included files */
    const char *name;           /* of the __kernel function */
    const char *build_options;  /* for the OpenCL compiler; may be NULL */
    clinfer_kernel_fn fallback; /* NULL: where the kernel cannot run, that is an error */
    void *user;                 /* must last as long as the kernel */
} clinfer_kernel_options;

/* Nothing is built before the first run. */
CLINFER_API clinfer_status clinfer_kernel_create(clinfer_compute *compute,
                                                 const clinfer_kernel_options *options,
                                                 clinfer_kernel **kernel, clinfer_error *error);
CLINFER_API void clinfer_kernel_free(clinfer_kernel *kernel);
/* Runs the kernel; or else its fallback, which the compute handle's report and log then tell. */
CLINFER_API clinfer_status clinfer_kernel_run(clinfer_kernel *kernel, const clinfer_launch *launch,
                                              clinfer_error *error);

#ifdef __cplusplus
}
#endif

#endif
