#include "graph/functions.h"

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

bool function_takes_integers(enum function function)
{
    return (function <= FUNCTION_TRUNCATE && function != FUNCTION_HALF &&
            function != FUNCTION_SIGN) ||
           (function >= FUNCTION_ADD && function <= FUNCTION_MULTIPLY) ||
           (function >= FUNCTION_REMAINDER && function <= FUNCTION_MAX) ||
           (function >= FUNCTION_EQUAL && function <= FUNCTION_GREATER_EQUAL) ||
           function == FUNCTION_RELU || function == FUNCTION_WHERE;
}

int64_t function_integer(enum function function, int64_t x, int64_t y, int64_t z)
{
    /* A comparison needs only the order, which a double holds. */
    if (function >= FUNCTION_EQUAL && function <= FUNCTION_GREATER_EQUAL)
        return (int64_t)function_value(function, x > y, x < y, 0);
    switch (function) {
    case FUNCTION_NEGATE:
    case FUNCTION_ABS:
        return x < 0 || function == FUNCTION_NEGATE ? (int64_t)(0 - (uint64_t)x) : x;
    case FUNCTION_RELU:
        return x < 0 ? 0 : x;
    case FUNCTION_ADD:
        return (int64_t)((uint64_t)x + (uint64_t)y);
    case FUNCTION_SUBTRACT:
        return (int64_t)((uint64_t)x - (uint64_t)y);
    case FUNCTION_MULTIPLY:
        return (int64_t)((uint64_t)x * (uint64_t)y);
    case FUNCTION_REMAINDER:
        return y == 0 || y == -1 ? 0 : x % y;
    case FUNCTION_MIN:
    case FUNCTION_MAX:
        return (x < y) == (function == FUNCTION_MIN) ? x : y;
    case FUNCTION_WHERE:
        return x ? y : z;
    default:
        return x;
    }
}
