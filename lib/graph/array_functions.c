/* The definitions of single values: functions, padding, indices, random numbers. */
#include "graph/array_op.h"

#include <math.h>

size_t function_arity(enum function function)
{
    return function < FUNCTION_ADD ? 1 : function < FUNCTION_WHERE ? 2 : 3;
}

bool function_is_rare(enum function function)
{
    return (function >= FUNCTION_SIN && function <= FUNCTION_ATANH) || function == FUNCTION_POWER ||
           function == FUNCTION_REMAINDER;
}

static const enum function activation_functions[] = {
    [ACTIVATION_NONE] = FUNCTION_IDENTITY,
    [ACTIVATION_SILU] = FUNCTION_SILU,
    [ACTIVATION_GELU] = FUNCTION_GELU,
    [ACTIVATION_GELU_TANH] = FUNCTION_GELU_TANH,
    [ACTIVATION_SOFT_CAP] = FUNCTION_COUNT,
    [ACTIVATION_RELU] = FUNCTION_RELU,
    [ACTIVATION_LEAKY_RELU] = FUNCTION_LEAKY_RELU,
    [ACTIVATION_TANH] = FUNCTION_TANH,
    [ACTIVATION_SIGMOID] = FUNCTION_SIGMOID,
};

enum function activation_function(enum activation activation)
{
    return activation_functions[activation];
}

enum activation function_activation(enum function function)
{
    for (enum activation activation = 0; activation < COUNT_OF(activation_functions);
         activation++) {
        if (activation_functions[activation] == function)
            return activation;
    }
    return ACTIVATION_NONE;
}

static double nearest_half(double x)
{
    double step = fabs(x) >= 0x1p-14 && isfinite(x) ? ldexp(1, ilogb(x) - 10) : 0x1p-24;
    double rounded = nearbyint(x / step) * step;
    return fabs(rounded) > 65504 ? copysign(INFINITY, x) : rounded;
}

static double unary_value(enum function function, double x)
{
    static double (*const from_libm[FUNCTION_ADD])(double) = {
        [FUNCTION_ABS] = fabs,        [FUNCTION_FLOOR] = floor,    [FUNCTION_CEIL] = ceil,
        [FUNCTION_ROUND] = nearbyint, [FUNCTION_TRUNCATE] = trunc, [FUNCTION_SQRT] = sqrt,
        [FUNCTION_EXP] = exp,         [FUNCTION_LOG] = log,        [FUNCTION_ERF] = erf,
        [FUNCTION_TANH] = tanh,       [FUNCTION_SIN] = sin,        [FUNCTION_COS] = cos,
        [FUNCTION_TAN] = tan,         [FUNCTION_ASIN] = asin,      [FUNCTION_ACOS] = acos,
        [FUNCTION_ATAN] = atan,       [FUNCTION_SINH] = sinh,      [FUNCTION_COSH] = cosh,
        [FUNCTION_ASINH] = asinh,     [FUNCTION_ACOSH] = acosh,    [FUNCTION_ATANH] = atanh,
    };
    switch (function) {
    case FUNCTION_IDENTITY:
        return x;
    case FUNCTION_HALF:
        return nearest_half(x);
    case FUNCTION_NEGATE:
        return -x;
    case FUNCTION_SIGN:
        return x > 0 ? 1 : x < 0 ? -1 : x;
    case FUNCTION_RECIPROCAL:
        return 1 / x;
    case FUNCTION_SIGMOID:
        return 1 / (1 + exp(-x));
    case FUNCTION_RELU:
        return x < 0 ? 0 : x;
    case FUNCTION_SOFTPLUS:
        return (x < 0 ? 0 : x) + log1p(exp(-fabs(x)));
    case FUNCTION_SILU:
        return x / (1 + exp(-x));
    case FUNCTION_GELU:
        return x * erfc(-x / M_SQRT2) / 2;
    case FUNCTION_GELU_TANH:
        return x / (1 + exp(-2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case FUNCTION_IS_NAN:
        return isnan(x) != 0;
    case FUNCTION_IS_INFINITE:
        return isinf(x) != 0;
    case FUNCTION_NOT:
        return x == 0;
    default:
        return from_libm[function](x);
    }
}

double function_value(enum function function, double x, double y, double z)
{
    switch (function) {
    case FUNCTION_ADD:
        return x + y;
    case FUNCTION_SUBTRACT:
        return x - y;
    case FUNCTION_MULTIPLY:
        return x * y;
    case FUNCTION_DIVIDE:
        return x / y;
    case FUNCTION_POWER:
        return pow(x, y);
    case FUNCTION_REMAINDER:
        return fmod(x, y);
    case FUNCTION_MIN:
        return x < y || isnan(x) ? x : y;
    case FUNCTION_MAX:
        return x > y || isnan(x) ? x : y;
    case FUNCTION_LEAKY_RELU:
        return x < 0 ? x * y : x;
    case FUNCTION_ELU:
        return x < 0 ? y * expm1(x) : x;
    case FUNCTION_EQUAL:
        return x == y;
    case FUNCTION_NOT_EQUAL:
        return x != y;
    case FUNCTION_LESS:
        return x < y;
    case FUNCTION_LESS_EQUAL:
        return x <= y;
    case FUNCTION_GREATER:
        return x > y;
    case FUNCTION_GREATER_EQUAL:
        return x >= y;
    case FUNCTION_AND:
        return x != 0 && y != 0;
    case FUNCTION_OR:
        return x != 0 || y != 0;
    case FUNCTION_XOR:
        return (x != 0) != (y != 0);
    case FUNCTION_WHERE:
        return x != 0 ? y : z;
    default:
        return unary_value(function, x);
    }
}

size_t pad_source(const struct array_op *array, size_t index)
{
    size_t length = array->along.length, before = array->before;
    if (index >= before && index - before < length)
        return index - before;
    if (array->mode == PAD_CONSTANT)
        return SIZE_MAX;
    if (array->mode == PAD_EDGE || length == 1)
        return index < before ? 0 : length - 1;
    size_t period = array->mode == PAD_WRAP ? length : 2 * (length - 1);
    size_t phase = (index + period - before % period) % period;
    return phase < length ? phase : period - phase;
}

size_t indexed_offset(const struct node *node, const void *indices, size_t place, bool *inside)
{
    const struct indexing *indexing = &node->array->indexing;
    size_t offset = 0;
    for (size_t axis = 0; axis < indexing->depth; axis++) {
        int64_t index = integer_at(node->in[IN_Y]->type, indices, place + axis);
        int64_t limit = (int64_t)indexing->limits[axis];
        index += index < 0 ? limit : 0;
        int64_t nearest = index < 0 ? 0 : index >= limit ? limit - 1 : index;
        if (inside && nearest != index)
            *inside = false;
        offset += (size_t)nearest * indexing->steps[axis];
    }
    return offset;
}

/* Threefry-2x32 with 20 rounds (Salmon and others, 2011), then Box and Muller's transform. */
float random_value(const struct array_op *array, const uint32_t seed[2], uint32_t index)
{
    static const unsigned turns[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    const uint32_t keys[3] = {seed[0], seed[1], seed[0] ^ seed[1] ^ 0x1bd11bdaU};
    uint32_t first = index + keys[0], second = array->stream + keys[1];
#pragma GCC unroll 20
    for (uint32_t round = 0; round < 20; round++) {
        first += second;
        second = (second << turns[round % 8] | second >> (32 - turns[round % 8])) ^ first;
        if (round % 4 == 3) {
            uint32_t injection = round / 4 + 1;
            first += keys[injection % 3];
            second += keys[(injection + 1) % 3] + injection;
        }
    }
    float unit = (float)(first >> 8) * 0x1p-24F;
    if (array->distribution == RANDOM_UNIFORM)
        return unit;
    return sqrtf(-2 * logf(1 - unit)) * cosf((float)(second >> 8) * (float)(2 * M_PI * 0x1p-24));
}
