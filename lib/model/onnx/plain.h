/* Between ONNX's element types and the four that values are held in. */
#pragma once

#include "format/narrow.h"
#include "model/onnx/program.h"
#include "tensor/plain.h"

static inline enum type plain_type(clinfer_element element)
{
    return element == CLINFER_FLOAT64 ? TYPE_F64
           : element_is_real(element) ? TYPE_F32
           : element == CLINFER_BOOL  ? TYPE_BOOL
                                      : TYPE_I64;
}

/* The element type that reads such a value's memory. */
static inline clinfer_element plain_element(clinfer_element element)
{
    if (plain_type(element) == TYPE_F32)
        return CLINFER_FLOAT32;
    return plain_type(element) == TYPE_I64 && element != CLINFER_UINT64 ? CLINFER_INT64 : element;
}

static inline size_t value_count(const struct onnx_value *value)
{
    return shape_count(&value->shape);
}

static inline size_t value_bytes(const struct onnx_value *value)
{
    return type_bytes(plain_type(value->element), value_count(value));
}

/* What a constant takes as a weight. */
size_t constant_size(const struct onnx_value *value);

/* Converts as C does, but a float beyond the range of 64 bits gives the nearest end, and NaN gives
 * 0. Neither side needs alignment, and only `from` may be narrow. */
void elements_convert(clinfer_element from, const void *data, size_t count, clinfer_element to,
                      void *out);
/* The same, rounded or wrapped as for `to`, but written as plain_element(to). */
void elements_hold(clinfer_element from, const void *data, size_t count, clinfer_element to,
                   void *out);
/* Rounds floats, in place, to a narrow type. */
void reals_round(float *reals, size_t count, clinfer_element to, struct rounding rounding);
/* What is left of an integer in a type that may be narrower. */
int64_t whole_wrapped(int64_t whole, clinfer_element element);

/* Of a value that is known on the host, or is still `stored`. */
int64_t value_whole(const struct onnx_value *value, size_t index);
double value_real(const struct onnx_value *value, size_t index);

/* Sets the shape and contents, converting into the arena unless the array can be used in place.
 * False when out of memory. */
bool value_take_array(struct onnx_value *value, const struct array *array, struct arena *arena);
