#include "text/jinja/operators.h"

#include "text/jinja/builtins.h"
#include "text/jinja/print.h"

#include <math.h>

static struct value real_arithmetic(enum operator_kind operation, double left, double right)
{
    switch (operation) {
    case OPERATOR_ADD:
        return value_real(left + right);
    case OPERATOR_SUBTRACT:
        return value_real(left - right);
    case OPERATOR_MULTIPLY:
        return value_real(left * right);
    case OPERATOR_DIVIDE:
        return value_real(left / right);
    case OPERATOR_POWER:
        return value_real(pow(left, right));
    default:
        break;
    }
    double remainder = fmod(left, right);
    if (remainder != 0 && (remainder < 0) != (right < 0))
        remainder += right;
    return value_real(operation == OPERATOR_MODULO ? remainder : round((left - remainder) / right));
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result)
{
    for (*result = 1; exponent; exponent /= 2)
        if ((exponent % 2 && __builtin_mul_overflow(*result, base, result)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return true;
    return false;
}

static bool integer_overflows(enum operator_kind operation, int64_t left, int64_t right,
                              int64_t *result)
{
    switch (operation) {
    case OPERATOR_ADD:
        return __builtin_add_overflow(left, right, result);
    case OPERATOR_SUBTRACT:
        return __builtin_sub_overflow(left, right, result);
    case OPERATOR_MULTIPLY:
        return __builtin_mul_overflow(left, right, result);
    case OPERATOR_POWER:
        return power_overflows(left, right, result);
    default:
        break;
    }
    if (right == 0 || (left == INT64_MIN && right == -1))
        return true;
    /* Python rounds down, C towards zero. */
    bool rounded_up = left % right && (left < 0) != (right < 0);
    *result = operation == OPERATOR_MODULO ? left % right + (rounded_up ? right : 0)
                                           : left / right - rounded_up;
    return false;
}

static struct value arithmetic(struct machine *machine, enum operator_kind operation,
                               struct value left, struct value right)
{
    bool divides = operation == OPERATOR_DIVIDE || operation == OPERATOR_FLOOR_DIVIDE ||
                   operation == OPERATOR_MODULO;
    if (divides && value_as_real(right) == 0)
        return VALUE_FAIL(machine, "division by zero");
    if (!value_is_whole(left) || !value_is_whole(right) || operation == OPERATOR_DIVIDE ||
        (operation == OPERATOR_POWER && right.integer < 0))
        return real_arithmetic(operation, value_as_real(left), value_as_real(right));
    int64_t result;
    if (integer_overflows(operation, left.integer, right.integer, &result))
        return VALUE_FAIL(machine, "an integer does not fit 64 bits");
    return value_integer(result);
}

static struct value join_lists(struct machine *machine, struct list left, struct list right)
{
    struct list joined = list_create(machine, left.count + right.count, left.style);
    for (size_t i = 0; i < joined.count; i++)
        joined.items[i] = i < left.count ? left.items[i] : right.items[i - left.count];
    return value_list(joined);
}

static struct value repeat(struct machine *machine, struct value sequence, int64_t times)
{
    size_t count = times > 0 && machine_step(machine, (size_t)times) ? (size_t)times : 0;
    if (sequence.kind == VALUE_STRING) {
        struct marked_bytes text = {0};
        for (size_t i = 0; i < count; i++)
            machine_write(machine, &text, sequence.string);
        return value_take_bytes(machine, &text);
    }
    struct list list = list_create(machine, sequence.list.count * count, sequence.list.style);
    for (size_t i = 0; i < list.count; i++)
        list.items[i] = sequence.list.items[i % sequence.list.count];
    return value_list(list);
}

static bool contains(struct machine *machine, struct value container, struct value wanted)
{
    if (container.kind == VALUE_DICT)
        return dict_find(machine, container.dict, wanted);
    if (container.kind == VALUE_STRING) {
        if (wanted.kind != VALUE_STRING)
            value_refuse(machine, "search a string for", wanted);
        return machine_step(machine, container.string.text.size / BYTES_PER_STEP) &&
               view_contains(container.string.text, wanted.string.text);
    }
    struct list items = value_items(machine, container);
    for (size_t i = 0; i < items.count; i++)
        if (value_equal(machine, items.items[i], wanted))
            return true;
    return false;
}

static bool holds(struct machine *machine, enum operator_kind operation, struct value left,
                  struct value right)
{
    if (operation == OPERATOR_EQUAL || operation == OPERATOR_NOT_EQUAL)
        return value_equal(machine, left, right) == (operation == OPERATOR_EQUAL);
    if (operation == OPERATOR_IN || operation == OPERATOR_NOT_IN)
        return contains(machine, right, left) == (operation == OPERATOR_IN);
    int order = value_compare(machine, left, right);
    if (order == 0)
        return operation == OPERATOR_LESS_EQUAL || operation == OPERATOR_GREATER_EQUAL;
    return (order < 0) == (operation == OPERATOR_LESS || operation == OPERATOR_LESS_EQUAL);
}

static bool is_sequence(struct value value)
{
    return value.kind == VALUE_STRING || value.kind == VALUE_LIST;
}

struct value operator_apply(struct machine *machine, enum operator_kind operation,
                            struct value left, struct value right)
{
    if (operation >= OPERATOR_EQUAL)
        return value_boolean(holds(machine, operation, left, right));
    if (operation == OPERATOR_CONCATENATE)
        return value_concatenate(machine, value_to_string(machine, left),
                                 value_to_string(machine, right));
    if (value_is_number(left) && value_is_number(right))
        return arithmetic(machine, operation, left, right);
    if (operation == OPERATOR_ADD && is_sequence(left) && left.kind == right.kind)
        return left.kind == VALUE_LIST ? join_lists(machine, left.list, right.list)
                                       : value_concatenate(machine, left.string, right.string);
    if (operation == OPERATOR_MULTIPLY && is_sequence(left) && value_is_whole(right))
        return repeat(machine, left, right.integer);
    if (operation == OPERATOR_MULTIPLY && value_is_whole(left) && is_sequence(right))
        return repeat(machine, right, left.integer);
    if (operation == OPERATOR_MODULO && left.kind == VALUE_STRING) {
        bool several = right.kind == VALUE_LIST && right.list.style == LIST_TUPLE;
        return format_with_percent(machine, left.string,
                                   several ? right.list : (struct list){&right, .count = 1});
    }
    if (left.kind == VALUE_UNDEFINED || right.kind == VALUE_UNDEFINED)
        return value_refuse(machine, "calculate with", left.kind == VALUE_UNDEFINED ? left : right);
    return VALUE_FAIL(machine, "cannot %s %s and %s",
                      operation == OPERATOR_ADD ? "add" : "calculate with", value_type_name(left),
                      value_type_name(right));
}
