#include "tensor/transpose.h"

#include "base/sizes.h"

/* Rows taken together, so that both sides move through whole cache lines. */
#define BAND 16

typedef float quad __attribute__((vector_size(16), aligned(1), may_alias));

/* Compilers make one shuffle of each of these. */
#define LOW(a, b) ((quad){(a)[0], (b)[0], (a)[1], (b)[1]})
#define HIGH(a, b) ((quad){(a)[2], (b)[2], (a)[3], (b)[3]})

static inline void transpose_4x4(const unaligned_float *in, size_t in_stride, float *out,
                                 size_t out_stride)
{
    quad a = *(const quad *)in, b = *(const quad *)(in + in_stride);
    quad c = *(const quad *)(in + 2 * in_stride), d = *(const quad *)(in + 3 * in_stride);
    quad low_even = LOW(a, c), low_odd = LOW(b, d), high_even = HIGH(a, c), high_odd = HIGH(b, d);
    *(quad *)out = LOW(low_even, low_odd);
    *(quad *)(out + out_stride) = HIGH(low_even, low_odd);
    *(quad *)(out + 2 * out_stride) = LOW(high_even, high_odd);
    *(quad *)(out + 3 * out_stride) = HIGH(high_even, high_odd);
}

void transpose_floats(const unaligned_float *in, size_t in_stride, size_t rows, size_t columns,
                      float *out, size_t out_stride)
{
    size_t whole_rows = rows - rows % 4, whole_columns = columns - columns % 4;
    for (size_t band = 0; band < whole_rows; band += BAND)
        for (size_t j = 0; j < whole_columns; j += 4)
            for (size_t i = band; i < size_min(band + BAND, whole_rows); i += 4)
                transpose_4x4(in + i * in_stride + j, in_stride, out + j * out_stride + i,
                              out_stride);
    for (size_t i = 0; i < rows; i++)
        for (size_t j = i < whole_rows ? whole_columns : 0; j < columns; j++)
            out[j * out_stride + i] = in[i * in_stride + j];
}
