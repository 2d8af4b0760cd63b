/* Size arithmetic. Whatever comes from a file goes through the checked forms. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* These return false on overflow. */
static inline bool size_add(size_t a, size_t b, size_t *sum)
{
    return !__builtin_add_overflow(a, b, sum);
}

static inline bool size_multiply(size_t a, size_t b, size_t *product)
{
    return !__builtin_mul_overflow(a, b, product);
}

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* `a` - `b`, but not below 0. */
static inline size_t size_less(size_t a, size_t b)
{
    return a - size_min(a, b);
}

static inline size_t divide_up(size_t value, size_t step)
{
    return value / step + (value % step != 0);
}

static inline size_t round_up(size_t value, size_t step)
{
    return divide_up(value, step) * step;
}
