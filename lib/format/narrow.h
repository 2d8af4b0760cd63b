/* ONNX's element types that C and NumPy lack: bfloat16, floats of 4 to 8 bits, and integers of 2
 * and 4. A file holds them as a stream of bits. Callers see them as float32, int8 or uint8. */
#pragma once

#include "base/arena.h"
#include "format/array.h"

enum narrow_element {
    NARROW_BFLOAT16 = 16,
    NARROW_E4M3,
    NARROW_E4M3_UNSIGNED_ZERO,
    NARROW_E5M2,
    NARROW_E5M2_UNSIGNED_ZERO,
    NARROW_UINT4,
    NARROW_INT4,
    NARROW_E2M1,
    NARROW_E8M0,
    NARROW_UINT2,
    NARROW_INT2,
    NARROW_E2M3,
    NARROW_E3M2,
};

/* Only E8M0, which has nothing but powers of two, has a choice of direction. */
struct rounding {
    bool saturates;
    enum {
        ROUND_UP,
        ROUND_DOWN,
        ROUND_NEAREST
    } direction;
};

static inline bool element_is_narrow(clinfer_element element)
{
    return element_bits(element) && !element_size(element);
}

static inline bool element_is_narrow_real(clinfer_element element)
{
    return element_is_narrow(element) && element_is_real(element);
}

double narrow_at(clinfer_element element, const void *data, size_t index);
/* The nearest value of a narrow float. */
float narrow_rounded(clinfer_element element, float real, struct rounding rounding);
/* Replaces a narrow array by one of element_widened. False when out of memory. */
bool narrow_widen(struct array *array, struct arena *arena);
