/* Dense arrays of ONNX's and NumPy's element types. */
#pragma once

#include "tensor/shape.h"

#include <clinfer/network.h>

/* No size, and no array's number of elements, is larger. */
#define ARRAY_LIMIT ((size_t)INT32_MAX)

struct array {
    struct shape shape;
    const void *data;        /* borrowed; it may be unaligned */
    clinfer_element element; /* or one of narrow.h; of ONNX's other types there is no data */
    bool mapped;             /* `data` is in a file mapping */
};

/* 0 for a type that is not a clinfer_element. */
size_t element_size(clinfer_element element);
/* These two also know the types of narrow.h, which they widen to a clinfer_element. */
size_t element_bits(clinfer_element element);
clinfer_element element_widened(clinfer_element element);
/* "float32". It also knows the names of ONNX's other types. */
const char *element_name(clinfer_element element);

static inline bool element_is_real(clinfer_element element)
{
    element = element > CLINFER_UINT64 ? element_widened(element) : element;
    return element == CLINFER_FLOAT32 || element == CLINFER_FLOAT16 || element == CLINFER_FLOAT64;
}

static inline bool element_is_signed(clinfer_element element)
{
    element = element > CLINFER_UINT64 ? element_widened(element) : element;
    return element == CLINFER_INT8 || element == CLINFER_INT16 || element == CLINFER_INT32 ||
           element == CLINFER_INT64;
}

/* False if the rank, a size or their product is negative or beyond the limits. */
bool array_shape_from(const int64_t *sizes, size_t rank, struct shape *shape);
bool array_shape_fits(const struct shape *shape);
clinfer_array array_publish(const struct array *array, const char *name);

struct sizes_text {
    char text[MAX_RANK * 22 + 3];
};

/* "[1, ?, 3]" */
struct sizes_text sizes_text(const int64_t *sizes, size_t rank);
struct sizes_text shape_text(const struct shape *shape);
