/* The inner loops of the array ops. float_kernels.h includes this, and so every level has them. */
#pragma once

ALWAYS_INLINE vector magnitude(vector x)
{
    return (vector)((vector_bits)x & ~SIGN_BIT);
}

#define WHERE(test, yes, no) choose((vector_bits)(test), yes, no)
#define TRUTH(test) ((vector)((vector_bits)(test) & (vector_bits)splat(1)))
#define IS_NAN(x) (((vector_bits)(x) & ~SIGN_BIT) > 0x7f800000U)

/* Results that would be subnormal are 0. */
ALWAYS_INLINE vector exponential(vector x)
{
    const float lowest = -87.3F;
    vector_bits vanishes = (vector_bits)(x < lowest);
    vector bounded = WHERE(x > 89.0F, splat(89), choose(vanishes, splat(0), x));
    vector shifted = multiply_add(bounded, splat((float)M_LOG2E), splat(EXP_ROUNDER));
    vector value = exp_rest(bounded, shifted - EXP_ROUNDER) + 1.0F;
    /* 2^128 is no float, so positive powers come in two factors. */
    vector_bits doubled = (vector_bits)(bounded > 0.0F);
    vector power = (vector)(((vector_bits)shifted + 127 + doubled) << 23);
    return (vector)(~vanishes & (vector_bits)(choose(doubled, value + value, value) * power));
}

/* log((1 + s) / (1 - s)), for s up to 1/3. */
ALWAYS_INLINE vector log_of_ratio(vector s)
{
    vector square = s * s, series = splat(2.0F / 15);
#pragma GCC unroll 8
    for (int odd = 13; odd > 0; odd -= 2)
        series = multiply_add(series, square, splat(2.0F / (float)odd));
    return series * s;
}

ALWAYS_INLINE vector logarithm(vector x)
{
    const uint32_t root_of_half = 0x3f3504f3U, one = 0x3f800000U;
    vector_bits tiny = (vector_bits)(x < 0x1p-126F);
    vector_bits bits = (vector_bits)choose(tiny, x * 0x1p24F, x) + (one - root_of_half);
    vector exponent = (vector)(bits >> 23 | (vector_bits)splat(0x1p23F)) -
                      choose(tiny, splat(0x1p23F + 151), splat(0x1p23F + 127));
    vector mantissa = (vector)((bits & 0x7fffffU) + root_of_half);
    vector value = multiply_add(exponent, splat((float)M_LN2),
                                log_of_ratio((mantissa - 1.0F) / (mantissa + 1.0F)));
    value = WHERE(x > 0.0F, value, WHERE(x == 0.0F, splat(-INFINITY), splat(NAN)));
    return WHERE(x == INFINITY, x, value);
}

ALWAYS_INLINE vector soft_plus(vector x)
{
    vector small = exp_negative(negative_magnitude(x));
    return larger(splat(0), x) + log_of_ratio(small / (small + 2.0F));
}

/* Near 0 by its Taylor series, where the other formula's absolute error would show. */
ALWAYS_INLINE vector error_function(vector x)
{
    static const float taylor[] = {1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1};
    vector series = splat(-1.0F / 1320);
#pragma GCC unroll 8
    for (size_t i = 0; i < COUNT_OF(taylor); i++)
        series = multiply_add(series, x * x, splat(taylor[i]));
    return WHERE(magnitude(x) < 0.5F, series * x * (float)M_2_SQRTPI,
                 2.0F * normal_distribution(x * (float)M_SQRT2) - 1.0F);
}

/* Floats near `rounder` are spaced like halves near x, so the addition does the rounding. */
ALWAYS_INLINE vector nearest_half(vector x)
{
    vector size = magnitude(x), power = (vector)((vector_bits)x & 0x7f800000U);
    vector rounder = WHERE(size > 0x1p-14F, power, splat(0x1p-14F)) * 0x1p13F;
    vector rounded = WHERE(size >= 65520.0F, splat(INFINITY), (size + rounder) - rounder);
    return (vector)((vector_bits)rounded | ((vector_bits)x & SIGN_BIT));
}

ALWAYS_INLINE vector nearest_whole(vector x)
{
    vector size = magnitude(x), rounded = WHERE(size < 0x1p23F, (size + 0x1p23F) - 0x1p23F, size);
    return (vector)((vector_bits)rounded | ((vector_bits)x & SIGN_BIT));
}

/* Up to here, a multiple of each part of pi but the last is exact. */
#define LARGEST_ANGLE 4096.0F

/* Less the nearest multiple of pi, and then by its Taylor series. */
ALWAYS_INLINE vector sine(vector x)
{
    static const float pi[] = {0x1.92p1F, 0x1.fb4p-11F, 0x1.444p-23F, 0x1.68c234p-38F};
    vector rest = magnitude(x), shifted = rest * (float)M_1_PI + 0x1p23F, series = splat(1);
#pragma GCC unroll 4
    for (size_t i = 0; i < COUNT_OF(pi); i++)
        rest = multiply_add(shifted - 0x1p23F, splat(-pi[i]), rest);
#pragma GCC unroll 6
    for (int odd = 13; odd > 1; odd -= 2)
        series = multiply_add(series, rest * rest * (-1.0F / (float)(odd * (odd - 1))), splat(1));
    return (vector)((vector_bits)(series * rest) ^ (vector_bits)shifted << 31 ^
                    ((vector_bits)x & SIGN_BIT));
}

ALWAYS_INLINE vector operand_at(struct map_operand operand, size_t index)
{
    return load(TYPE_F32, operand.values, index & operand.mask, LANES);
}

static bool has_large_angle(struct map_operand angles, size_t count)
{
    vector_bits large = {0};
    for (size_t i = 0; i < count; i += LANES)
        large |= (vector_bits)(magnitude(operand_at(angles, i)) > LARGEST_ANGLE);
    uint32_t any = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        any |= large[lane];
    return any;
}

#define EACH(function, expression)                                                                 \
    case FUNCTION_##function:                                                                      \
        for (size_t i = 0; i < count; i += LANES) {                                                \
            vector x = operand_at(first, i), y = operand_at(second, i), z = operand_at(third, i);  \
            (void)y, (void)z;                                                                      \
            store(out + i, expression, LANES);                                                     \
        }                                                                                          \
        return true

// NOLINTNEXTLINE(readability-function-*): a table, with a loop in each row
static bool map_function(enum function function, const struct map_operand operands[static 3],
                         size_t count, float *out)
{
    const struct map_operand first = operands[0], second = operands[1], third = operands[2];
    if (function == FUNCTION_SIN && has_large_angle(first, count))
        return false;
    switch (function) {
        EACH(IDENTITY, x);
        EACH(HALF, nearest_half(x));
        EACH(NEGATE, -x);
        EACH(ABS, magnitude(x));
        EACH(ROUND, nearest_whole(x));
        EACH(RECIPROCAL, 1.0F / x);
        EACH(EXP, exponential(x));
        EACH(LOG, logarithm(x));
        EACH(ERF, error_function(x));
        EACH(TANH, hyperbolic_tangent(x));
        EACH(SIGMOID, sigmoid(x));
        EACH(RELU, larger(splat(0), x));
        EACH(SOFTPLUS, soft_plus(x));
        EACH(SILU, activated(ACTIVATION_SILU, 0, x));
        EACH(GELU, activated(ACTIVATION_GELU, 0, x));
        EACH(GELU_TANH, activated(ACTIVATION_GELU_TANH, 0, x));
        EACH(SIN, sine(x));
        EACH(NOT, TRUTH(x == 0.0F));
        EACH(ADD, x + y);
        EACH(SUBTRACT, x - y);
        EACH(MULTIPLY, x * y);
        EACH(DIVIDE, x / y);
        EACH(MIN, WHERE((x < y) | IS_NAN(x), x, y));
        EACH(MAX, WHERE((x > y) | IS_NAN(x), x, y));
        EACH(LEAKY_RELU, WHERE(x < 0.0F, x * y, x));
        EACH(EQUAL, TRUTH(x == y));
        EACH(NOT_EQUAL, TRUTH(x != y));
        EACH(LESS, TRUTH(x < y));
        EACH(LESS_EQUAL, TRUTH(x <= y));
        EACH(GREATER, TRUTH(x > y));
        EACH(GREATER_EQUAL, TRUTH(x >= y));
        EACH(AND, TRUTH((x != 0.0F) & (y != 0.0F)));
        EACH(OR, TRUTH((x != 0.0F) | (y != 0.0F)));
        EACH(WHERE, WHERE(x != 0.0F, y, z));
    default:
        return false;
    }
}

#undef EACH
#undef IS_NAN
#undef TRUTH
#undef WHERE

/* Short runs are added as floats, and the runs as doubles. */
static double sum_values(const float *x, size_t count)
{
    double sum = 0;
    size_t i = 0;
    while (i + LANES <= count) {
        vector sums = splat(0);
        for (size_t end = size_min(count, i + 64 * LANES); i + LANES <= end; i += LANES)
            sums += load(TYPE_F32, x, i, LANES);
        float run = 0;
#pragma GCC unroll 16
        for (size_t lane = 0; lane < LANES; lane++)
            run += sums[lane];
        sum += run;
    }
    for (; i < count; i++)
        sum += x[i];
    return sum;
}

static void softmax(const float *x, size_t count, bool take_logarithm, float *out)
{
    float peak = find_peak(x, count, -INFINITY);
    for (size_t i = 0; i < count; i += LANES)
        store(out + i, exp_negative(load(TYPE_F32, x, i, count - i) - peak), count - i);
    float total = (float)sum_values(out, count), factor = take_logarithm ? logf(total) : 1 / total;
    for (size_t i = 0; i < count; i += LANES) {
        vector value = load(TYPE_F32, take_logarithm ? x : out, i, count - i);
        store(out + i, take_logarithm ? value - peak - factor : value * factor, count - i);
    }
}

static void add_outer(float factor, const float *matrix, const float *x, size_t rows,
                      const float *y, size_t width, float *out)
{
    size_t column = 0;
    for (; column + LANES <= width; column += LANES) {
        vector along = load(TYPE_F32, y, column, LANES);
        for (size_t row = 0, at = column; row < rows; row++, at += width)
            store(out + at,
                  multiply_add(splat(x[row]), along, load(TYPE_F32, matrix, at, LANES) * factor),
                  LANES);
    }
    for (; column < width; column++)
        for (size_t row = 0, at = column; row < rows; row++, at += width)
            out[at] = factor * matrix[at] + x[row] * y[column];
}

static void use_array_kernels(struct kernels *kernels)
{
    kernels->map = map_function;
    kernels->sum = sum_values;
    kernels->softmax = softmax;
    kernels->add_outer = add_outer;
}
