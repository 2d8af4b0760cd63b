/* Integer arithmetic, on the host. It adds to the graph's functions those that only integers have,
 * uint64, and wrapping to narrow types. */
#include "model/onnx/lowering.h"

#include <math.h>

/* An input's values, one for each position of `whole`. */
static const int64_t *spread(struct lowering *at, size_t input, const struct shape *whole)
{
    const struct onnx_value *value = input_of(at, input);
    size_t count = shape_count(whole);
    if (plain_type(value->element) == TYPE_I64 && value_count(value) == count)
        return value->data;
    int64_t *out = lowering_allocate(at, count, sizeof *out);
    size_t strides[MAX_RANK], position[MAX_RANK] = {0}, place = 0;
    shape_strides(&value->shape, whole, strides);
    for (size_t index = 0; out && index < count; index++) {
        out[index] = value_whole(value, place);
        for (size_t axis = whole->rank; axis-- > 0; position[axis] = 0) {
            place += strides[axis];
            if (++position[axis] < whole->sizes[axis])
                break;
            place -= strides[axis] * whole->sizes[axis];
        }
    }
    return out;
}

static int compare(int64_t x, int64_t y, clinfer_element element)
{
    if (element == CLINFER_UINT64)
        return ((uint64_t)x > (uint64_t)y) - ((uint64_t)x < (uint64_t)y);
    return (x > y) - (x < y);
}

static int64_t power(struct lowering *at, int64_t base, int64_t exponent)
{
    bool inverts = exponent < 0 && input_of(at, 1)->element != CLINFER_UINT64;
    if (inverts && base == 0)
        lowering_refuse(at, "an integer is divided by zero");
    if (inverts && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        result *= bits & 1 ? square : 1;
    return (int64_t)result;
}

static int64_t divide(struct lowering *at, int function, int64_t x, int64_t y,
                      clinfer_element element)
{
    bool quotient = function == FUNCTION_DIVIDE;
    if (y == 0) {
        lowering_refuse(at, "an integer is divided by zero");
        return 0;
    }
    if (element == CLINFER_UINT64)
        return (int64_t)(quotient ? (uint64_t)x / (uint64_t)y : (uint64_t)x % (uint64_t)y);
    if (y == -1)
        return quotient ? (int64_t) - (uint64_t)x : 0;
    int64_t rest = x % y;
    return quotient                                                    ? x / y
           : function == WHOLE_MODULO && rest && (rest < 0) != (y < 0) ? rest + y
                                                                       : rest;
}

static int64_t combine(struct lowering *at, int function, int64_t x, int64_t y,
                       clinfer_element element)
{
    uint64_t a = (uint64_t)x, b = (uint64_t)y;
    if (function >= FUNCTION_EQUAL && function <= FUNCTION_GREATER_EQUAL)
        return function_integer((enum function)function, compare(x, y, element), 0, 0);
    switch (function) {
    case FUNCTION_SIGN:
        return compare(x, 0, element);
    case FUNCTION_ABS:
    case FUNCTION_RELU:
        return element == CLINFER_UINT64 ? x : function_integer((enum function)function, x, 0, 0);
    case FUNCTION_MIN:
    case FUNCTION_MAX:
        return (compare(x, y, element) < 0) == (function == FUNCTION_MIN) ? x : y;
    case FUNCTION_POWER:
        return power(at, x, y);
    case FUNCTION_DIVIDE:
    case FUNCTION_REMAINDER:
    case WHOLE_MODULO:
        return divide(at, function, x, y, element);
    case WHOLE_NOT:
        return (int64_t)~a;
    case WHOLE_SHIFT:
        if (attribute_is(at, "direction", "LEFT"))
            return b > 63 ? 0 : (int64_t)(a << b);
        return element_is_signed(element) ? x >> size_min(b, 63) : b > 63 ? 0 : (int64_t)(a >> b);
    case WHOLE_AND:
        return (int64_t)(a & b);
    case WHOLE_OR:
        return (int64_t)(a | b);
    case WHOLE_XOR:
        return (int64_t)(a ^ b);
    default:
        return function_integer((enum function)function, x, y, 0);
    }
}

static void power_of_reals(struct lowering *at, const struct shape *whole, const int64_t *bases,
                           int64_t *out)
{
    size_t count = shape_count(whole), exponents = value_count(input_of(at, 1));
    if (exponents != 1 && exponents != count)
        lowering_lacks(at, "Pow of integers with a float exponent that is broadcast");
    for (size_t index = 0; index < count && !lowering_failed(at); index++) {
        double real = pow((double)bases[index], value_real(input_of(at, 1), index % exponents));
        out[index] = whole_wrapped(float_to_integer(real), input_of(at, 0)->element);
        if ((double)out[index] != trunc(real))
            lowering_refuse(at, "the power %g is not a value of %s", real,
                            element_name(input_of(at, 0)->element));
    }
}

/* Of one input or more, from left to right. */
void exact_binary(struct lowering *at)
{
    struct shape whole = {0};
    for (size_t input = 0; input < at->operation->input_count; input++) {
        struct shape so_far = whole;
        if (input_of(at, input) && !shape_broadcast(&so_far, shape_of(at, input), &whole))
            lowering_refuse(at, "the operands do not broadcast");
    }
    void *out = give_new(at, 0, whole);
    const int64_t *left = out ? spread(at, 0, &whole) : NULL;
    if (!left)
        return;
    int function = at->operation->op->variant;
    if (function == WHOLE_MODULO && whole_attribute(at, "fmod", 0))
        function = FUNCTION_REMAINDER;
    if (function == FUNCTION_POWER && element_is_real(input_of(at, 1)->element)) {
        power_of_reals(at, &whole, left, out);
        return;
    }
    clinfer_element element = input_of(at, 0)->element;
    bool tests = output_of(at, 0)->element == CLINFER_BOOL;
    size_t count = shape_count(&whole);
    if (at->operation->input_count == 1)
        output_of(at, 0)->data = left;
    for (size_t input = 1; input < at->operation->input_count; input++) {
        if (!input_of(at, input))
            continue;
        int step = function != WHOLE_CLIP ? function : input == 1 ? FUNCTION_MAX : FUNCTION_MIN;
        const int64_t *right = spread(at, input, &whole);
        for (size_t index = 0; right && index < count; index++) {
            int64_t result = combine(at, step, left[index], right[index], element);
            if (tests)
                ((uint8_t *)out)[index] = result != 0;
            else
                ((int64_t *)out)[index] = whole_wrapped(result, element);
        }
        left = out;
    }
}

void exact_unary(struct lowering *at)
{
    const struct onnx_value *x = input_of(at, 0);
    int function = at->operation->op->variant;
    int64_t *out = give_new(at, 0, x->shape);
    for (size_t index = 0; out && index < value_count(x); index++)
        out[index] =
            whole_wrapped(combine(at, function, value_whole(x, index), 0, x->element), x->element);
}

/* A mean is summed as a quotient and a remainder, neither of which can overflow. */
static void add_to_mean(int64_t whole, int64_t divisor, clinfer_element element, int64_t *mean,
                        int64_t *rest)
{
    uint64_t bits = (uint64_t)whole;
    bool is_signed = element != CLINFER_UINT64;
    uint64_t quotient = is_signed ? (uint64_t)(whole / divisor) : bits / (uint64_t)divisor;
    *mean = (int64_t)((uint64_t)*mean + quotient);
    *rest += is_signed ? whole % divisor : (int64_t)(bits % (uint64_t)divisor);
}

/* Towards zero. */
static int64_t finish_mean(int64_t mean, int64_t rest, int64_t divisor, clinfer_element element)
{
    mean = (int64_t)((uint64_t)mean + (uint64_t)(rest / divisor));
    int sign = compare(mean, 0, element);
    return sign * (rest % divisor) < 0 ? mean - sign : mean;
}

void exact_reduce(struct lowering *at)
{
    static const int functions[] = {[REDUCE_SUM] = FUNCTION_ADD,
                                    [REDUCE_PRODUCT] = FUNCTION_MULTIPLY,
                                    [REDUCE_MAX] = FUNCTION_MAX,
                                    [REDUCE_MIN] = FUNCTION_MIN};
    const struct onnx_value *x = input_of(at, 0);
    int reduction = at->operation->op->variant;
    uint32_t axes = reduced_axes(at);
    struct shape kept = x->shape, rest = {0};
    for (size_t axis = 0; axis < kept.rank; axis++) {
        if (axes >> axis & 1)
            kept.sizes[axis] = 1;
        else
            rest.sizes[rest.rank++] = kept.sizes[axis];
    }
    int64_t *out = give_new(at, 0, whole_attribute(at, "keepdims", 1) ? kept : rest);
    size_t count = shape_count(&kept);
    if (!out || count == 0)
        return;
    if (value_count(x) == 0 && reduction != REDUCE_SUM && reduction != REDUCE_PRODUCT)
        lowering_lacks(at, "this reduction of no integers at all");
    for (size_t index = 0; index < count; index++)
        out[index] = reduction == REDUCE_PRODUCT;
    struct view results = view_broadcast(&kept, &x->shape);
    int64_t divisor = (int64_t)size_max(value_count(x) / count, 1);
    int64_t *rests = reduction == REDUCE_MEAN ? lowering_allocate(at, count, sizeof *rests) : NULL;
    /* Results meet their first values in order. */
    for (size_t index = 0, started = 0; index < value_count(x) && !lowering_failed(at); index++) {
        size_t place = (size_t)view_place(&results, &x->shape, index);
        int64_t whole = value_whole(x, index);
        if (rests)
            add_to_mean(whole, divisor, x->element, &out[place], &rests[place]);
        else
            out[place] = place == started
                             ? whole
                             : combine(at, functions[reduction], out[place], whole, x->element);
        started += place == started;
    }
    for (size_t index = 0; index < count; index++)
        out[index] = rests ? finish_mean(out[index], rests[index], divisor, x->element)
                           : whole_wrapped(out[index], x->element);
}

void exact_cumulative_sum(struct lowering *at)
{
    const struct onnx_value *x = input_of(at, 0);
    size_t axis = axis_within(at, float_to_integer(scalar_of(at, 1, 0)), x->shape.rank);
    int64_t *out = give_new(at, 0, x->shape);
    if (!out || value_count(x) == 0)
        return;
    bool exclusive = whole_attribute(at, "exclusive", 0),
         reverse = whole_attribute(at, "reverse", 0);
    size_t length = x->shape.sizes[axis], inner = shape_span(&x->shape, axis + 1, x->shape.rank);
    for (size_t line = 0; line < value_count(x) / length; line++) {
        uint64_t total = 0;
        for (size_t step = 0; step < length; step++) {
            size_t place = (line / inner * length + (reverse ? length - 1 - step : step)) * inner +
                           line % inner;
            uint64_t next = total + (uint64_t)value_whole(x, place);
            out[place] = whole_wrapped((int64_t)(exclusive ? total : next), x->element);
            total = next;
        }
    }
}
