/* Single values of the plain types. Loads need no alignment, since they may read a mapped file. */
#pragma once

#include "tensor/type.h"

#include <string.h>

static inline float float_at(const void *data, size_t index)
{
    float value;
    memcpy(&value, (const char *)data + index * sizeof value, sizeof value);
    return value;
}

/* Of any plain type but f32. */
static inline int64_t integer_at(enum type type, const void *data, size_t index)
{
    int32_t narrow;
    int64_t wide;
    if (type == TYPE_BOOL)
        return ((const uint8_t *)data)[index] != 0;
    if (type == TYPE_I32) {
        memcpy(&narrow, (const char *)data + index * sizeof narrow, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, (const char *)data + index * sizeof wide, sizeof wide);
    return wide;
}

static inline float plain_load(enum type type, const void *data, size_t index)
{
    return type == TYPE_F32 ? float_at(data, index) : (float)integer_at(type, data, index);
}

/* Towards zero, saturating, and 0 for NaN: OpenCL's convert_long_sat. */
static inline int64_t float_to_integer(double value)
{
    if (__builtin_isnan(value))
        return 0;
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

/* To any plain type but f32. An i32 wraps. */
static inline void integer_store(enum type type, void *data, size_t index, int64_t value)
{
    if (type == TYPE_BOOL)
        ((uint8_t *)data)[index] = value != 0;
    else if (type == TYPE_I32)
        ((int32_t *)data)[index] = (int32_t)value;
    else
        ((int64_t *)data)[index] = value;
}

static inline void plain_store(enum type type, void *data, size_t index, double value)
{
    if (type == TYPE_F32)
        ((float *)data)[index] = (float)value;
    else
        integer_store(type, data, index, type == TYPE_BOOL ? value != 0 : float_to_integer(value));
}

/* These two also take f64. */
static inline double wide_load(enum type type, const void *data, size_t index)
{
    double value;
    if (type != TYPE_F64)
        return type == TYPE_F32 ? float_at(data, index) : (double)integer_at(type, data, index);
    memcpy(&value, (const char *)data + index * sizeof value, sizeof value);
    return value;
}

static inline void wide_store(enum type type, void *data, size_t index, double value)
{
    if (type == TYPE_F64)
        ((double *)data)[index] = value;
    else
        plain_store(type, data, index, value);
}
