#include "format/array.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *name;
    unsigned bits;
    clinfer_element widened; /* of a narrow one */
} elements[] = {
    {"undefined", 0, 0},
    {"float32", 32, 0},
    {"uint8", 8, 0},
    {"int8", 8, 0},
    {"uint16", 16, 0},
    {"int16", 16, 0},
    {"int32", 32, 0},
    {"int64", 64, 0},
    {"string", 0, 0},
    {"bool", 8, 0},
    {"float16", 16, 0},
    {"float64", 64, 0},
    {"uint32", 32, 0},
    {"uint64", 64, 0},
    {"complex64", 0, 0},
    {"complex128", 0, 0},
    {"bfloat16", 16, CLINFER_FLOAT32},
    {"float8e4m3fn", 8, CLINFER_FLOAT32},
    {"float8e4m3fnuz", 8, CLINFER_FLOAT32},
    {"float8e5m2", 8, CLINFER_FLOAT32},
    {"float8e5m2fnuz", 8, CLINFER_FLOAT32},
    {"uint4", 4, CLINFER_UINT8},
    {"int4", 4, CLINFER_INT8},
    {"float4e2m1", 4, CLINFER_FLOAT32},
    {"float8e8m0", 8, CLINFER_FLOAT32},
    {"uint2", 2, CLINFER_UINT8},
    {"int2", 2, CLINFER_INT8},
    {"float6e2m3", 6, CLINFER_FLOAT32},
    {"float6e3m2", 6, CLINFER_FLOAT32},
};

_Static_assert(COUNT_OF((clinfer_array){0}.sizes) == MAX_RANK, "shapes are copied both ways");

size_t element_bits(clinfer_element element)
{
    return (size_t)element < COUNT_OF(elements) ? elements[element].bits : 0;
}

clinfer_element element_widened(clinfer_element element)
{
    return element_bits(element) && elements[element].widened ? elements[element].widened : element;
}

size_t element_size(clinfer_element element)
{
    return element_widened(element) == element ? element_bits(element) / 8 : 0;
}

const char *element_name(clinfer_element element)
{
    return (size_t)element < COUNT_OF(elements) ? elements[element].name : "unknown";
}

bool array_shape_fits(const struct shape *shape)
{
    /* An empty axis is no excuse, since an operator may take it away. */
    size_t count = 1;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        if (!size_multiply(count, size_max(shape->sizes[axis], 1), &count) || count > ARRAY_LIMIT)
            return false;
    }
    return true;
}

bool array_shape_from(const int64_t *sizes, size_t rank, struct shape *shape)
{
    *shape = (struct shape){0};
    if (rank > MAX_RANK)
        return false;
    for (; shape->rank < rank; shape->rank++) {
        if (sizes[shape->rank] < 0 || sizes[shape->rank] > (int64_t)ARRAY_LIMIT)
            return false;
        shape->sizes[shape->rank] = (size_t)sizes[shape->rank];
    }
    return array_shape_fits(shape);
}

clinfer_array array_publish(const struct array *array, const char *name)
{
    clinfer_array published = {.name = name,
                               .data = array->data,
                               .element = array->element,
                               .rank = (int32_t)array->shape.rank};
    for (size_t axis = 0; axis < array->shape.rank; axis++)
        published.sizes[axis] = (int64_t)array->shape.sizes[axis];
    return published;
}

struct sizes_text sizes_text(const int64_t *sizes, size_t rank)
{
    struct sizes_text out = {"["};
    size_t length = 1;
    for (size_t axis = 0; axis < size_min(rank, MAX_RANK); axis++) {
        char size[21] = "?";
        if (sizes[axis] != -1)
            snprintf(size, sizeof size, "%" PRId64, sizes[axis]);
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%s",
                                   axis ? ", " : "", size);
    }
    out.text[length] = ']';
    return out;
}

struct sizes_text shape_text(const struct shape *shape)
{
    clinfer_array array = array_publish(&(struct array){.shape = *shape}, NULL);
    return sizes_text(array.sizes, shape->rank);
}
