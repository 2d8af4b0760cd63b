/* CLBlast, opened at run time so that the program starts without it. */
#pragma once

#include "base/error.h"

#include <CL/cl.h>

/* Values of CLBlast's C enums. */
enum {
    CLBLAST_ROW_MAJOR = 101,
    CLBLAST_NO_TRANSPOSE = 111,
    CLBLAST_TRANSPOSE = 112,
    CLBLAST_SINGLE = 32,
};

struct clblast {
    int (*sgemm)(int layout, int transpose_a, int transpose_b, size_t m, size_t n, size_t k,
                 float alpha, cl_mem a, size_t a_offset, size_t a_stride, cl_mem b, size_t b_offset,
                 size_t b_stride, float beta, cl_mem c, size_t c_offset, size_t c_stride,
                 cl_command_queue *queue, cl_event *event, cl_mem temporary);
    int (*sgemm_temporary_size)(int layout, int transpose_a, int transpose_b, size_t m, size_t n,
                                size_t k, size_t a_offset, size_t a_stride, size_t b_offset,
                                size_t b_stride, size_t c_offset, size_t c_stride,
                                cl_command_queue *queue, size_t *size);
    int (*override_parameters)(cl_device_id device, const char *kernel, int precision, size_t count,
                               const char **names, const size_t *values);
    int (*clear_cache)(void);
    char path[1024];
    char identity[1200]; /* changes when the library file does */
};

/* Opens the library once for the process. It stays loaded. */
clinfer_status clblast_load(const struct clblast **clblast, clinfer_error *error);
