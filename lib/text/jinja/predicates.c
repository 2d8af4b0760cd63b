/* What may follow "is". */
#include "text/jinja/builtins.h"

#include "text/jinja/operators.h"

#define KIND(name) (1 << VALUE_##name)
#define SEQUENCES (KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(DICT))

_Static_assert(VALUE_FUNCTION < 31, "a variant has a bit for each kind");

static struct value has_kind(struct call *call)
{
    return value_boolean(call->builtin->variant & 1 << call->self.kind);
}

static struct value is_boolean(struct call *call)
{
    return value_boolean(call->self.kind == VALUE_BOOLEAN &&
                         call->self.integer == call->builtin->variant);
}

static struct value is_same(struct call *call)
{
    return value_boolean(call->self.kind == call->parameters[0].kind &&
                         value_equal(call->machine, call->self, call->parameters[0]));
}

static struct value compares(struct call *call)
{
    return operator_apply(call->machine, (enum operator_kind)call->builtin->variant, call->self,
                          call->parameters[0]);
}

static struct value has_remainder(struct call *call)
{
    struct value divisor = *call->builtin->parameters ? call->parameters[0] : value_integer(2);
    struct value remainder = operator_apply(call->machine, OPERATOR_MODULO, call->self, divisor);
    return value_boolean(
        value_equal(call->machine, remainder, value_integer(call->builtin->variant)));
}

const struct builtin value_tests[] = {
    {"defined", has_kind, "", ~KIND(UNDEFINED)},
    {"undefined", has_kind, "", KIND(UNDEFINED)},
    {"none", has_kind, "", KIND(NONE)},
    {"string", has_kind, "", KIND(STRING)},
    {"mapping", has_kind, "", KIND(DICT)},
    {"iterable", has_kind, "", SEQUENCES | KIND(LOOP)},
    {"sequence", has_kind, "", SEQUENCES},
    {"boolean", has_kind, "", KIND(BOOLEAN)},
    {"integer", has_kind, "", KIND(INTEGER)},
    {"float", has_kind, "", KIND(REAL)},
    {"number", has_kind, "", KIND(BOOLEAN) | KIND(INTEGER) | KIND(REAL)},
    {"callable", has_kind, "", KIND(UNDEFINED) | KIND(MACRO) | KIND(FUNCTION)},
    {"true", is_boolean, "", true},
    {"false", is_boolean, "", false},
    {"sameas", is_same, "other", 0},
    {"even", has_remainder, "", 0},
    {"odd", has_remainder, "", 1},
    {"divisibleby", has_remainder, "num", 0},
    {"in", compares, "seq", OPERATOR_IN},
    {"equalto", compares, "other", OPERATOR_EQUAL},
    {"eq", compares, "other", OPERATOR_EQUAL},
    {"==", compares, "other", OPERATOR_EQUAL},
    {"ne", compares, "other", OPERATOR_NOT_EQUAL},
    {"!=", compares, "other", OPERATOR_NOT_EQUAL},
    {"lessthan", compares, "other", OPERATOR_LESS},
    {"lt", compares, "other", OPERATOR_LESS},
    {"<", compares, "other", OPERATOR_LESS},
    {"le", compares, "other", OPERATOR_LESS_EQUAL},
    {"<=", compares, "other", OPERATOR_LESS_EQUAL},
    {"greaterthan", compares, "other", OPERATOR_GREATER},
    {"gt", compares, "other", OPERATOR_GREATER},
    {">", compares, "other", OPERATOR_GREATER},
    {"ge", compares, "other", OPERATOR_GREATER_EQUAL},
    {">=", compares, "other", OPERATOR_GREATER_EQUAL},
    {0},
};
