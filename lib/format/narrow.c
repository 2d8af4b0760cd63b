#include "format/narrow.h"

#include <math.h>

/* What a float has beyond its largest value. */
enum beyond {
    BEYOND_NOTHING,
    BEYOND_NAN,
    BEYOND_INFINITY,
};

static const struct layout {
    int fraction_bits, bias;
    double largest;
    enum beyond beyond;
    bool unsigned_zero; /* the code of -0 is NaN */
} layouts[] = {
    [NARROW_BFLOAT16] = {7, 127, 0x1.fep127, BEYOND_INFINITY, false},
    [NARROW_E4M3] = {3, 7, 448, BEYOND_NAN, false},
    [NARROW_E4M3_UNSIGNED_ZERO] = {3, 8, 240, BEYOND_NAN, true},
    [NARROW_E5M2] = {2, 15, 57344, BEYOND_INFINITY, false},
    [NARROW_E5M2_UNSIGNED_ZERO] = {2, 16, 57344, BEYOND_NAN, true},
    [NARROW_E2M1] = {1, 1, 6, BEYOND_NOTHING, false},
    [NARROW_E2M3] = {3, 1, 7.5, BEYOND_NOTHING, false},
    [NARROW_E3M2] = {2, 3, 28, BEYOND_NOTHING, false},
};

#define E8M0_BIAS 127

static unsigned code_at(const uint8_t *data, size_t bits, size_t index)
{
    size_t first = index * bits;
    unsigned code = data[first / 8];
    if (first % 8 + bits > 8)
        code |= (unsigned)data[first / 8 + 1] << 8;
    return code >> first % 8 & ((1U << bits) - 1);
}

double narrow_at(clinfer_element element, const void *data, size_t index)
{
    size_t bits = element_bits(element);
    unsigned code = code_at(data, bits, index), sign = (1U << bits) / 2;
    if (!element_is_real(element))
        return element_is_signed(element) ? (double)(code ^ sign) - sign : code;
    if ((int)element == NARROW_E8M0)
        return code == UINT8_MAX ? NAN : ldexp(1, (int)code - E8M0_BIAS);
    const struct layout *layout = &layouts[element];
    unsigned one = 1U << layout->fraction_bits, exponent = (code & ~sign) / one;
    double size = ldexp(code % one + (exponent ? one : 0),
                        (int)exponent + !exponent - layout->bias - layout->fraction_bits);
    if (size > layout->largest)
        size = layout->beyond == BEYOND_INFINITY && code % one == 0 ? INFINITY : NAN;
    if (layout->unsigned_zero && code == sign)
        size = NAN;
    return code & sign ? -size : size;
}

static float power_of_two(float real, struct rounding rounding)
{
    if (!isfinite(real))
        return NAN;
    int exponent = -E8M0_BIAS;
    double fraction = real == 0 ? 0 : frexpf(fabsf(real), &exponent);
    bool up = rounding.direction == ROUND_UP
                  ? fraction > 0.5
                  : rounding.direction == ROUND_NEAREST && fraction >= 0.75;
    double power = fmax(ldexp(1, exponent - !up), 0x1p-127);
    return power <= 0x1p127 ? (float)power : rounding.saturates ? 0x1p127F : NAN;
}

float narrow_rounded(clinfer_element element, float real, struct rounding rounding)
{
    if ((int)element == NARROW_E8M0)
        return power_of_two(real, rounding);
    const struct layout *layout = &layouts[element];
    if (isnan(real))
        return layout->beyond == BEYOND_NOTHING ? -0.0F : real;
    double size = fabsf(real), normal = fmax(size, ldexp(1, 1 - layout->bias));
    double step = isfinite(size) ? ldexp(1, ilogb(normal) - layout->fraction_bits) : 1;
    size = nearbyint(size / step) * step;
    if (size > layout->largest) {
        bool saturates = rounding.saturates && element_bits(element) == 8;
        size = saturates || layout->beyond == BEYOND_NOTHING ? layout->largest
               : layout->beyond == BEYOND_NAN                ? NAN
                                                             : INFINITY;
    }
    return size == 0 && layout->unsigned_zero ? 0 : copysignf((float)size, real);
}

bool narrow_widen(struct array *array, struct arena *arena)
{
    if (!element_is_narrow(array->element))
        return true;
    clinfer_element wide = element_widened(array->element);
    size_t count = shape_count(&array->shape);
    void *data = arena_allocate(arena, count, element_size(wide));
    for (size_t index = 0; data && index < count; index++) {
        double value = narrow_at(array->element, array->data, index);
        if (wide == CLINFER_FLOAT32)
            ((float *)data)[index] = (float)value;
        else
            ((int8_t *)data)[index] = (int8_t)value;
    }
    *array = (struct array){.shape = array->shape, .data = data, .element = wide};
    return data != NULL;
}
