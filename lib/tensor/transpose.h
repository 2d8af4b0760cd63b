/* Transposing a matrix of floats. */
#pragma once

#include <stddef.h>

/* A weight may lie anywhere in its file. */
typedef float unaligned_float __attribute__((aligned(1)));

/* out[j * out_stride + i] = in[i * in_stride + j], for i below `rows` and j below `columns`. */
void transpose_floats(const unaligned_float *in, size_t in_stride, size_t rows, size_t columns,
                      float *out, size_t out_stride);
