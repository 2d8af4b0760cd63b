/* The element-wise functions of OP_MAP. */
#pragma once

#include "graph/ports.h"

/* A function's place decides its number of operands, whether it is a test, and whether it is rare.
 * kernels/array/map.cl repeats this list, and so do the roles in graph/ops/map.c. */
enum function {
    /* Of one operand. */
    FUNCTION_IDENTITY,
    FUNCTION_HALF, /* the nearest value that f16 has */
    FUNCTION_NEGATE,
    FUNCTION_ABS,
    FUNCTION_SIGN,
    FUNCTION_FLOOR,
    FUNCTION_CEIL,
    FUNCTION_ROUND, /* halves to even */
    FUNCTION_TRUNCATE,
    FUNCTION_RECIPROCAL,
    FUNCTION_SQRT,
    FUNCTION_EXP,
    FUNCTION_LOG,
    FUNCTION_ERF,
    FUNCTION_TANH,
    FUNCTION_SIGMOID,
    FUNCTION_RELU,
    FUNCTION_SOFTPLUS,
    FUNCTION_SILU,
    FUNCTION_GELU,
    FUNCTION_GELU_TANH,
    FUNCTION_SIN,
    FUNCTION_COS,
    FUNCTION_TAN,
    FUNCTION_ASIN,
    FUNCTION_ACOS,
    FUNCTION_ATAN,
    FUNCTION_SINH,
    FUNCTION_COSH,
    FUNCTION_ASINH,
    FUNCTION_ACOSH,
    FUNCTION_ATANH,
    FUNCTION_IS_NAN,
    FUNCTION_IS_INFINITE,
    FUNCTION_NOT,
    /* Of two. */
    FUNCTION_ADD,
    FUNCTION_SUBTRACT,
    FUNCTION_MULTIPLY,
    FUNCTION_DIVIDE,
    FUNCTION_POWER,
    FUNCTION_REMAINDER, /* C's fmod */
    FUNCTION_MIN,       /* NaN if either is, like the next */
    FUNCTION_MAX,
    FUNCTION_LEAKY_RELU, /* x < 0 ? x * y : x, which is also PRelu */
    FUNCTION_ELU,        /* x < 0 ? y * (e^x - 1) : x */
    FUNCTION_EQUAL,
    FUNCTION_NOT_EQUAL,
    FUNCTION_LESS,
    FUNCTION_LESS_EQUAL,
    FUNCTION_GREATER,
    FUNCTION_GREATER_EQUAL,
    FUNCTION_AND,
    FUNCTION_OR,
    FUNCTION_XOR,
    /* Of three. */
    FUNCTION_WHERE,
    FUNCTION_COUNT,
};

size_t function_arity(enum function function);
/* Whether its code is large on a device, and few models need it. */
bool function_is_rare(enum function function);
#define RARE_FUNCTIONS 13
/* The definition of each function. */
double function_value(enum function function, double x, double y, double z);
/* Whether it takes integers to integers or truth values, which fp32 might get wrong. */
bool function_takes_integers(enum function function);
#define INTEGER_FUNCTIONS 21
/* The definition of those. Results wrap, and the remainder of a division by zero is 0. */
int64_t function_integer(enum function function, int64_t x, int64_t y, int64_t z);
/* The function that defines an activation, with the slope as its `y`. FUNCTION_COUNT for
 * ACTIVATION_SOFT_CAP, which has none. */
enum function activation_function(enum activation activation);
/* The reverse. ACTIVATION_NONE for a function that is no activation. */
enum activation function_activation(enum function function);
