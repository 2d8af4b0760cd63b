/* Values for a kernel's arguments. */
#pragma once

#include "base/sizes.h"
#include "platform/context.h"

struct argument {
    size_t size;
    union {
        cl_mem memory;
        cl_uint number;
        cl_float real;
        cl_uint numbers[16];
    };
};

static inline struct argument pass_memory(cl_mem memory)
{
    return (struct argument){sizeof(cl_mem), .memory = memory};
}

static inline struct argument pass_number(size_t number)
{
    return (struct argument){sizeof(cl_uint), .number = (cl_uint)number};
}

static inline struct argument pass_real(float real)
{
    return (struct argument){sizeof(cl_float), .real = real};
}

/* A vector of 2, 4, 8 or 16 numbers, for the caller to fill. */
static inline struct argument pass_zeros(size_t count)
{
    return (struct argument){.size = count * sizeof(cl_uint), .numbers = {0}};
}

static inline struct argument pass_vector(const size_t *numbers, size_t count)
{
    struct argument argument = pass_zeros(count);
    for (size_t index = 0; index < count; index++)
        argument.numbers[index] = (cl_uint)numbers[index];
    return argument;
}

#define PASS_VECTOR(...) pass_vector((size_t[]){__VA_ARGS__}, COUNT_OF(((size_t[]){__VA_ARGS__})))

/* For a launch whose arguments come from several places. */
struct arguments {
    struct argument items[40];
    size_t count;
};

static inline void arguments_add(struct arguments *arguments, const struct argument *items,
                                 size_t count)
{
    for (size_t index = 0; index < count; index++)
        arguments->items[arguments->count++] = items[index];
}

#define ADD_ARGUMENTS(arguments, ...)                                                              \
    arguments_add(arguments, (struct argument[]){__VA_ARGS__},                                     \
                  COUNT_OF(((struct argument[]){__VA_ARGS__})))
