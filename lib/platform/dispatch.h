/* The entries of a driver's dispatch table. */
#pragma once

#include <CL/cl_icd.h>

typedef void *(*find_platform_call)(cl_platform_id platform, const char *name);

/* Asks a cl_khr_icd 2.0 driver for every entry. Those that it lacks stay NULL. */
void dispatch_fill(struct _cl_icd_dispatch *table, cl_platform_id platform,
                   find_platform_call find);

/* The name of an entry that clinfer calls and that is NULL, or NULL if there is none. */
const char *dispatch_find_gap(const struct _cl_icd_dispatch *table);

/* Every call that clinfer makes on a context. Those that return an object end in a `status`.
 * The last column is what guarded.c returns for a dead driver. */
/* clang-format off */
#define EVENTS cl_uint waiting, const cl_event *waits, cl_event *event
#define ANSWER size_t room, void *value, size_t *needed
#define EACH_CALL(X, n)                                                                            \
    X(n, cl_int, clBuildProgram, (cl_program a, cl_uint b, const cl_device_id *c, const char *d,   \
      void (*e)(cl_program, void *), void *f), (a, b, c, d, e, f), DIED)                           \
    X(n, cl_mem, clCreateBuffer, (cl_context a, cl_mem_flags b, size_t c, void *d,                 \
      cl_int *status), (a, b, c, d, status), refuse(status))                                       \
    X(n, cl_command_queue, clCreateCommandQueue, (cl_context a, cl_device_id b,                    \
      cl_command_queue_properties c, cl_int *status), (a, b, c, status), refuse(status))           \
    X(n, cl_context, clCreateContext, (const cl_context_properties *a, cl_uint b,                  \
      const cl_device_id *c, void (*d)(const char *, const void *, size_t, void *), void *e,       \
      cl_int *status), (a, b, c, d, e, status), refuse(status))                                    \
    X(n, cl_kernel, clCreateKernel, (cl_program a, const char *b, cl_int *status),                 \
      (a, b, status), refuse(status))                                                              \
    X(n, cl_program, clCreateProgramWithBinary, (cl_context a, cl_uint b, const cl_device_id *c,   \
      const size_t *d, const unsigned char **e, cl_int *f, cl_int *status),                        \
      (a, b, c, d, e, f, status), refuse(status))                                                  \
    X(n, cl_program, clCreateProgramWithSource, (cl_context a, cl_uint b, const char **c,          \
      const size_t *d, cl_int *status), (a, b, c, d, status), refuse(status))                      \
    X(n, cl_int, clEnqueueCopyBuffer, (cl_command_queue a, cl_mem b, cl_mem c, size_t d, size_t e, \
      size_t f, EVENTS), (a, b, c, d, e, f, waiting, waits, event), DIED)                          \
    X(n, cl_int, clEnqueueNDRangeKernel, (cl_command_queue a, cl_kernel b, cl_uint c,              \
      const size_t *d, const size_t *e, const size_t *f, EVENTS),                                  \
      (a, b, c, d, e, f, waiting, waits, event), DIED)                                             \
    X(n, cl_int, clEnqueueReadBuffer, (cl_command_queue a, cl_mem b, cl_bool c, size_t d,          \
      size_t e, void *f, EVENTS), (a, b, c, d, e, f, waiting, waits, event), outwait(&slots[n]))   \
    X(n, cl_int, clEnqueueWriteBuffer, (cl_command_queue a, cl_mem b, cl_bool c, size_t d,         \
      size_t e, const void *f, EVENTS), (a, b, c, d, e, f, waiting, waits, event), DIED)           \
    X(n, cl_int, clFinish, (cl_command_queue a), (a), DIED)                                        \
    X(n, cl_int, clFlush, (cl_command_queue a), (a), DIED)                                         \
    X(n, cl_int, clGetCommandQueueInfo, (cl_command_queue a, cl_command_queue_info b, ANSWER),     \
      (a, b, room, value, needed), DIED)                                                           \
    X(n, cl_int, clGetDeviceInfo, (cl_device_id a, cl_device_info b, ANSWER),                      \
      (a, b, room, value, needed), DIED)                                                           \
    X(n, cl_int, clGetEventProfilingInfo, (cl_event a, cl_profiling_info b, ANSWER),               \
      (a, b, room, value, needed), DIED)                                                           \
    X(n, cl_int, clGetMemObjectInfo, (cl_mem a, cl_mem_info b, ANSWER),                            \
      (a, b, room, value, needed), DIED)                                                           \
    X(n, cl_int, clGetProgramBuildInfo, (cl_program a, cl_device_id b, cl_program_build_info c,    \
      ANSWER), (a, b, c, room, value, needed), DIED)                                               \
    X(n, cl_int, clGetProgramInfo, (cl_program a, cl_program_info b, ANSWER),                      \
      (a, b, room, value, needed), DIED)                                                           \
    X(n, cl_int, clReleaseCommandQueue, (cl_command_queue a), (a), DIED)                           \
    X(n, cl_int, clReleaseContext, (cl_context a), (a), DIED)                                      \
    X(n, cl_int, clReleaseEvent, (cl_event a), (a), DIED)                                          \
    X(n, cl_int, clReleaseKernel, (cl_kernel a), (a), DIED)                                        \
    X(n, cl_int, clReleaseMemObject, (cl_mem a), (a), DIED)                                        \
    X(n, cl_int, clReleaseProgram, (cl_program a), (a), DIED)                                      \
    X(n, cl_int, clRetainMemObject, (cl_mem a), (a), DIED)                                         \
    X(n, cl_int, clRetainProgram, (cl_program a), (a), DIED)                                       \
    X(n, cl_int, clSetKernelArg, (cl_kernel a, cl_uint b, size_t c, const void *d),                \
      (a, b, c, d), DIED)
/* clang-format on */
