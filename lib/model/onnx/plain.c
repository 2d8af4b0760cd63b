#include "model/onnx/plain.h"

/* Floats smaller than this are copied, so that only matrices stay unaligned in their file. */
#define IN_PLACE_BYTES (64 * KIB)

int64_t whole_wrapped(int64_t whole, clinfer_element element)
{
    size_t spare = 64 - element_bits(element);
    if (element == CLINFER_BOOL)
        return whole != 0;
    if (spare == 0 || spare == 64)
        return whole;
    uint64_t high = (uint64_t)whole << spare;
    return element_is_signed(element) ? (int64_t)high >> spare : (int64_t)(high >> spare);
}

static double load_real(clinfer_element element, const char *data, size_t index)
{
    if (element > CLINFER_UINT64)
        return narrow_at(element, data, index);
    return element == CLINFER_FLOAT16 ? half_load(data + index * 2)
                                      : wide_load(plain_type(element), data, index);
}

static int64_t load_whole(clinfer_element element, const char *data, size_t index)
{
    int64_t whole = 0;
    if (element == CLINFER_INT64)
        return integer_at(TYPE_I64, data, index);
    if (element > CLINFER_UINT64)
        return (int64_t)narrow_at(element, data, index);
    size_t size = element_size(element);
    memcpy(&whole, data + index * size, size);
    return whole_wrapped(whole, element);
}

static void store_real(clinfer_element element, char *out, size_t index, double real)
{
    float single = (float)real;
    if (element == CLINFER_FLOAT16)
        half_store(out + index * 2, (float)function_value(FUNCTION_HALF, real, 0, 0));
    else if (element == CLINFER_FLOAT64)
        memcpy(out + index * sizeof real, &real, sizeof real);
    else
        memcpy(out + index * sizeof single, &single, sizeof single);
}

/* Rounds once: by way of a double, a float could be rounded twice. */
static double real_from_whole(int64_t whole, clinfer_element from, clinfer_element to)
{
    if (to == CLINFER_FLOAT32)
        return from == CLINFER_UINT64 ? (float)(uint64_t)whole : (float)whole;
    return from == CLINFER_UINT64 ? (double)(uint64_t)whole : (double)whole;
}

static int64_t truncated(double real, clinfer_element to)
{
    if (to == CLINFER_UINT64 && real >= 0x1p63)
        return real >= 0x1p64 ? -1 : (int64_t)(uint64_t)real;
    return float_to_integer(real);
}

void elements_convert(clinfer_element from, const void *data, size_t count, clinfer_element to,
                      void *out)
{
    size_t size = element_size(to);
    if (from == to && to != CLINFER_BOOL && count) {
        memcpy(out, data, count * size);
        return;
    }
    bool from_real = element_is_real(from), to_real = element_is_real(to);
    for (size_t index = 0; index < count; index++) {
        double real = from_real ? load_real(from, data, index) : 0;
        int64_t whole = from_real ? truncated(real, to) : load_whole(from, data, index);
        if (to_real)
            store_real(to, out, index, from_real ? real : real_from_whole(whole, from, to));
        else if (to == CLINFER_BOOL)
            ((uint8_t *)out)[index] = whole != 0 || real != 0;
        else
            memcpy((char *)out + index * size, &whole, size);
    }
}

void reals_round(float *reals, size_t count, clinfer_element to, struct rounding rounding)
{
    for (size_t index = 0; index < count; index++)
        reals[index] = narrow_rounded(to, reals[index], rounding);
}

void elements_hold(clinfer_element from, const void *data, size_t count, clinfer_element to,
                   void *out)
{
    clinfer_element held = plain_element(to);
    if (held == to || from == to) {
        elements_convert(from, data, count, held, out);
        return;
    }
    if (element_is_narrow(to)) {
        elements_convert(from, data, count, held, out);
        int64_t *wholes = out;
        for (size_t index = 0; held == CLINFER_INT64 && index < count; index++) {
            int64_t wrapped = whole_wrapped(wholes[index], to);
            /* A float out of range has no defined cast, and gives 0 in ONNX's reference. */
            wholes[index] = element_is_real(from) && wrapped != wholes[index] ? 0 : wrapped;
        }
        if (held == CLINFER_FLOAT32)
            reals_round(out, count, to, (struct rounding){0});
        return;
    }
    int64_t declared[256];
    for (size_t done = 0, run; done < count; done += run) {
        run = size_min(count - done, COUNT_OF(declared));
        elements_convert(from, (const char *)data + done * element_size(from), run, to, declared);
        elements_convert(to, declared, run, held, (char *)out + done * element_size(held));
    }
}

int64_t value_whole(const struct onnx_value *value, size_t index)
{
    if (value->stored)
        return load_whole(value->element, value->stored->data, index);
    return element_is_real(value->element)
               ? float_to_integer(value_real(value, index))
               : integer_at(plain_type(value->element), value->data, index);
}

double value_real(const struct onnx_value *value, size_t index)
{
    if (value->stored)
        return (double)value_whole(value, index);
    return value->element == CLINFER_UINT64
               ? (double)(uint64_t)integer_at(TYPE_I64, value->data, index)
               : wide_load(plain_type(value->element), value->data, index);
}

size_t constant_size(const struct onnx_value *value)
{
    return value->matrix   ? tensor_bytes(value->matrix)
           : value->stored ? divide_up(value_count(value) * element_bits(value->element), 8)
                           : value_bytes(value);
}

bool value_take_array(struct onnx_value *value, const struct array *array, struct arena *arena)
{
    value->shape = array->shape;
    bool aligned = (uintptr_t)array->data % sizeof(float) == 0;
    bool in_place = array->element == CLINFER_FLOAT32 && value->element == CLINFER_FLOAT32 &&
                    value_bytes(value) >= IN_PLACE_BYTES && (aligned || array->mapped);
    void *copy = in_place ? NULL : arena_allocate(arena, value_bytes(value), 1);
    if (copy)
        elements_hold(array->element, array->data, value_count(value), value->element, copy);
    value->stored = NULL;
    value->data = in_place ? array->data : copy;
    value->mapped = in_place && array->mapped;
    return value->data != NULL;
}
