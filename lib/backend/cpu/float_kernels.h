/* The floating-point kernels, written once over a vector type. A level includes this file after
 * defining LANES, REGISTERS, `vector`, and these:
 *
 *     vector splat(float)
 *     vector multiply_add(vector a, vector b, vector c)        a * b + c
 *     vector larger(vector a, vector b)                        a NaN in b is kept
 *     vector load_halves(const void *), load_brain_halves(const void *), load_bytes(const void *)
 *     void store_sums(const vector v[4], float out[4])         the sum of each vector's lanes
 */
#pragma once

#include "backend/cpu/kernels.h"

#include <math.h>

typedef uint32_t vector_bits __attribute__((vector_size(sizeof(vector))));

#define SIGN_BIT 0x80000000U
#define DOT_ROWS 4
#define DOT_INPUTS (REGISTERS == 32 ? 5 : 3)
#define WEIGHTED_VECTORS 20

ALWAYS_INLINE size_t element_size(enum type type)
{
    return type == TYPE_F32 ? sizeof(float) : sizeof(uint16_t);
}

/* `count` values from `index` on, and zeros in the other lanes. */
ALWAYS_INLINE vector load(enum type type, const void *data, size_t index, size_t count)
{
    const uint8_t *source = (const uint8_t *)data + index * element_size(type);
    uint8_t padded[sizeof(vector)];
    if (count < LANES) {
        memset(padded, 0, sizeof padded);
        source = memcpy(padded, source, count * element_size(type));
    }
    if (type != TYPE_F32)
        return type == TYPE_F16 ? load_halves(source) : load_brain_halves(source);
    vector value;
    memcpy(&value, source, sizeof value);
    return value;
}

ALWAYS_INLINE void store(float *out, vector value, size_t count)
{
    if (count >= LANES)
        memcpy(out, &value, sizeof value);
    else
        for (size_t lane = 0; lane < count; lane++)
            out[lane] = value[lane];
}

ALWAYS_INLINE void decode_elements(enum type type, const void *data, size_t count, float *out)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store(out + i, load(type, data, i, LANES), LANES);
    if (i < count)
        store(out + i, load(type, data, i, count - i), count - i);
}

static void decode_q8_0(const uint8_t *block, size_t count, float *out)
{
    for (size_t start = 0; start < count; start += BLOCK_VALUES, block += 2 + BLOCK_VALUES) {
        vector scale = splat(half_load(block));
#pragma GCC unroll 8
        for (size_t i = 0; i < BLOCK_VALUES; i += LANES)
            store(out + start + i, scale * load_bytes(block + 2 + i), LANES);
    }
}

static void decode(enum type type, const void *data, size_t count, float *out)
{
    if (type == TYPE_F16)
        decode_elements(TYPE_F16, data, count, out);
    else if (type == TYPE_BF16)
        decode_elements(TYPE_BF16, data, count, out);
    else if (type == TYPE_F32)
        decode_elements(TYPE_F32, data, count, out);
    else if (type == TYPE_Q8_0)
        decode_q8_0(data, count, out);
    else
        type_decode(type, data, count, out);
}

ALWAYS_INLINE void dot_step(enum type type, const uint8_t *const rows[DOT_ROWS], struct floats x,
                            size_t column, size_t count, vector sums[DOT_INPUTS][DOT_ROWS])
{
    vector inputs[DOT_INPUTS];
#pragma GCC unroll 5
    for (size_t i = 0; i < x.rows; i++)
        inputs[i] = load(TYPE_F32, x.data + i * x.stride, column, count);
#pragma GCC unroll 4
    for (size_t j = 0; j < DOT_ROWS; j++) {
        vector weights = load(type, rows[j], column, count);
#pragma GCC unroll 5
        for (size_t i = 0; i < x.rows; i++)
            sums[i][j] = multiply_add(weights, inputs[i], sums[i][j]);
    }
}

/* Four rows from `first`, with a constant number of inputs. */
ALWAYS_INLINE void dot_tile(enum type type, const struct matrix *matrix, size_t first,
                            struct floats x, float *out, size_t out_stride)
{
    const uint8_t *rows[DOT_ROWS];
    vector sums[DOT_INPUTS][DOT_ROWS];
#pragma GCC unroll 4
    for (size_t j = 0; j < DOT_ROWS; j++) {
        rows[j] = matrix_row(matrix, first + j);
#pragma GCC unroll 5
        for (size_t i = 0; i < x.rows; i++)
            sums[i][j] = splat(0);
    }
    size_t column = 0;
    for (; column + LANES <= matrix->width; column += LANES)
        dot_step(type, rows, x, column, LANES, sums);
    if (column < matrix->width)
        dot_step(type, rows, x, column, matrix->width - column, sums);
#pragma GCC unroll 5
    for (size_t i = 0; i < x.rows; i++) {
        float totals[DOT_ROWS];
        store_sums(sums[i], totals);
        if (first + DOT_ROWS <= matrix->rows)
            memcpy(out + i * out_stride + first, totals, sizeof totals);
        else
            memcpy(out + i * out_stride + first, totals, (matrix->rows - first) * sizeof(float));
    }
}

ALWAYS_INLINE void dot_typed(enum type type, const struct matrix *matrix, struct floats x,
                             struct floats out)
{
    for (size_t first = 0; first < matrix->rows; first += DOT_ROWS) {
        size_t i = 0;
        for (; i + DOT_INPUTS <= x.rows; i += DOT_INPUTS)
            dot_tile(type, matrix, first,
                     (struct floats){x.data + i * x.stride, DOT_INPUTS, x.stride},
                     out.data + i * out.stride, out.stride);
        for (; i + 2 <= x.rows; i += 2)
            dot_tile(type, matrix, first, (struct floats){x.data + i * x.stride, 2, x.stride},
                     out.data + i * out.stride, out.stride);
        if (i < x.rows)
            dot_tile(type, matrix, first, (struct floats){x.data + i * x.stride, 1, x.stride},
                     out.data + i * out.stride, out.stride);
    }
}

static void dot_floats(const struct matrix *matrix, struct floats x, struct floats out)
{
    if (matrix->type == TYPE_F16)
        dot_typed(TYPE_F16, matrix, x, out);
    else if (matrix->type == TYPE_BF16)
        dot_typed(TYPE_BF16, matrix, x, out);
    else
        dot_typed(TYPE_F32, matrix, x, out);
}

/* `vectors` of `count` values from `column` on, for x.rows outputs. The two sizes are constants
 * whose product is at most WEIGHTED_VECTORS. */
ALWAYS_INLINE void weighted_tile(enum type type, const struct matrix *matrix, size_t column,
                                 size_t vectors, size_t count, struct floats x, struct floats out)
{
    vector sums[WEIGHTED_VECTORS];
#pragma GCC unroll 20
    for (size_t s = 0; s < x.rows * vectors; s++)
        sums[s] = load(TYPE_F32, out.data + s / vectors * out.stride, column + s % vectors * LANES,
                       count);
    for (size_t j = 0; j < matrix->rows; j++) {
        const uint8_t *row = matrix->data + j * matrix->stride;
#pragma GCC unroll 20
        for (size_t s = 0; s < x.rows * vectors; s++)
            sums[s] = multiply_add(load(type, row, column + s % vectors * LANES, count),
                                   splat(x.data[s / vectors * x.stride + j]), sums[s]);
    }
#pragma GCC unroll 20
    for (size_t s = 0; s < x.rows * vectors; s++)
        store(out.data + s / vectors * out.stride + column + s % vectors * LANES, sums[s], count);
}

ALWAYS_INLINE void weighted_rows(enum type type, const struct matrix *matrix, size_t first,
                                 size_t count, struct floats x, struct floats out)
{
    x = (struct floats){x.data + first * x.stride, count, x.stride};
    out.data += first * out.stride;
    size_t vectors = count == 1 ? 8 : REGISTERS / 8, column = 0;
    for (; column + vectors * LANES <= matrix->width; column += vectors * LANES)
        weighted_tile(type, matrix, column, vectors, LANES, x, out);
    if (vectors > 4 && column + 4 * LANES <= matrix->width) {
        weighted_tile(type, matrix, column, 4, LANES, x, out);
        column += 4 * LANES;
    }
    for (; column + LANES <= matrix->width; column += LANES)
        weighted_tile(type, matrix, column, 1, LANES, x, out);
    if (column < matrix->width)
        weighted_tile(type, matrix, column, 1, matrix->width - column, x, out);
}

ALWAYS_INLINE void weighted_typed(enum type type, const struct matrix *matrix, struct floats x,
                                  struct floats out)
{
    if (x.rows == 5) { /* Whisper's usual beams */
        weighted_rows(type, matrix, 0, 5, x, out);
        return;
    }
    size_t i = 0;
    for (; i + 4 <= x.rows; i += 4)
        weighted_rows(type, matrix, i, 4, x, out);
    for (; i < x.rows; i++)
        weighted_rows(type, matrix, i, 1, x, out);
}

static void add_weighted(const struct matrix *matrix, struct floats x, struct floats out)
{
    if (matrix->type == TYPE_F16)
        weighted_typed(TYPE_F16, matrix, x, out);
    else
        weighted_typed(TYPE_F32, matrix, x, out);
}

ALWAYS_INLINE vector choose(vector_bits mask, vector yes, vector no)
{
    return (vector)((mask & (vector_bits)yes) | (~mask & (vector_bits)no));
}

ALWAYS_INLINE vector negative_magnitude(vector x)
{
    return (vector)((vector_bits)x | SIGN_BIT);
}

/* Adding this rounds to a whole number, which is then in the low bits. */
#define EXP_ROUNDER 0x1.8p23F

/* e^x / 2^whole - 1, where `whole` is nearest to x / ln 2. */
ALWAYS_INLINE vector exp_rest(vector x, vector whole)
{
    const float ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F;
    vector rest = multiply_add(whole, splat(-ln2_low), multiply_add(whole, splat(-ln2_high), x));
    static const float taylor[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1};
    vector series = splat(1.0F / 5040);
#pragma GCC unroll 8
    for (size_t i = 0; i < COUNT_OF(taylor); i++)
        series = multiply_add(series, rest, splat(taylor[i]));
    return series * rest;
}

/* For x <= 0, e^x = *power * (1 + result), where *power is a power of two. It is 0 below -64:
 * such terms cannot matter beside 1, and would make slow subnormal products. */
ALWAYS_INLINE vector exp_parts(vector x, vector *power)
{
    vector_bits vanishes = (vector_bits)(x < -64.0F);
    x = larger(splat(-64), x);
    vector shifted = multiply_add(x, splat((float)M_LOG2E), splat(EXP_ROUNDER));
    *power = (vector)(~vanishes & (((vector_bits)shifted + 127) << 23));
    return exp_rest(x, shifted - EXP_ROUNDER);
}

ALWAYS_INLINE vector exp_negative(vector x)
{
    vector power;
    vector fraction = exp_parts(x, &power);
    return multiply_add(power, fraction, power);
}

ALWAYS_INLINE vector sigmoid(vector x)
{
    vector small = exp_negative(negative_magnitude(x));
    return choose((vector_bits)(x < 0.0F), small, splat(1)) / (small + 1.0F);
}

ALWAYS_INLINE vector hyperbolic_tangent(vector x)
{
    vector power;
    vector fraction = exp_parts(negative_magnitude(x) * 2.0F, &power);
    vector minus_one = multiply_add(power, fraction, power - 1.0F);
    vector_bits magnitude = (vector_bits)(minus_one / (minus_one + 2.0F)) & ~SIGN_BIT;
    return (vector)(magnitude | ((vector_bits)x & SIGN_BIT));
}

/* By formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7 of erf. */
ALWAYS_INLINE vector normal_distribution(vector x)
{
    static const float terms[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
    vector z = negative_magnitude(x) * (float)M_SQRT1_2;
    vector t = 1.0F / multiply_add(z, splat(-0.3275911F), splat(1));
    vector series = splat(1.061405429F);
#pragma GCC unroll 4
    for (size_t i = 0; i < COUNT_OF(terms); i++)
        series = multiply_add(series, t, splat(terms[i]));
    vector tail = series * t * exp_negative(-z * z) * 0.5F;
    return choose((vector_bits)(x < 0.0F), tail, 1.0F - tail);
}

ALWAYS_INLINE vector activated(enum activation activation, float constant, vector x)
{
    switch (activation) {
    case ACTIVATION_SILU:
        return x * sigmoid(x);
    case ACTIVATION_GELU:
        return x * normal_distribution(x);
    case ACTIVATION_GELU_TANH: /* (1 + tanh(y)) / 2 = sigmoid(2y) */
        return x * sigmoid((float)(2 * M_2_SQRTPI * M_SQRT1_2) * (x + 0.044715F * x * x * x));
    case ACTIVATION_SOFT_CAP:
        return constant * hyperbolic_tangent(x / constant);
    case ACTIVATION_RELU:
        return choose((vector_bits)(x < 0.0F), splat(0), x);
    case ACTIVATION_LEAKY_RELU:
        return choose((vector_bits)(x < 0.0F), x * constant, x);
    case ACTIVATION_TANH:
        return hyperbolic_tangent(x);
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_NONE:
        break;
    }
    return x;
}

static void activate(enum activation activation, float constant, const float *x, size_t count,
                     float *out)
{
    for (size_t i = 0; i < count; i += LANES)
        store(out + i, activated(activation, constant, load(TYPE_F32, x, i, count - i)), count - i);
}

static float find_peak(const float *x, size_t count, float peak)
{
    vector peaks = splat(peak);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        peaks = larger(peaks, load(TYPE_F32, x, i, LANES));
#pragma GCC unroll 16
    for (size_t lane = 0; lane < LANES; lane++)
        peak = peaks[lane] > peak ? peaks[lane] : peak;
    for (; i < count; i++)
        peak = x[i] > peak ? x[i] : peak;
    return peak;
}

static float exponentiate(float *x, size_t count, float *peak)
{
    *peak = find_peak(x, count, *peak);
    vector peaks = splat(*peak), sums = splat(0);
    float sum = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vector terms = exp_negative(load(TYPE_F32, x, i, LANES) - peaks);
        store(x + i, terms, LANES);
        sums += terms;
    }
    if (i < count)
        store(x + i, exp_negative(load(TYPE_F32, x, i, count - i) - peaks), count - i);
    for (; i < count; i++)
        sum += x[i];
#pragma GCC unroll 16
    for (size_t lane = 0; lane < LANES; lane++)
        sum += sums[lane];
    return sum;
}

#include "backend/cpu/array_kernels.h"
#include "backend/cpu/strip_kernels.h"

static void use_float_kernels(struct kernels *kernels)
{
    use_array_kernels(kernels);
    use_strip_kernels(kernels);
    kernels->decode = decode;
    kernels->dot_floats = dot_floats;
    kernels->add_weighted = add_weighted;
    kernels->activate = activate;
    kernels->exponentiate = exponentiate;
}
