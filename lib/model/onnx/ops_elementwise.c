/* Arithmetic, activations, comparisons and casts. */
#include "model/onnx/lowering.h"

#include <math.h>

static enum function function_of(const struct lowering *at)
{
    return (enum function)at->operation->op->variant;
}

static void lower_unary(struct lowering *at)
{
    give(at, 0, graph_unary(at->graph, function_of(at), operand(at, 0)));
}

static struct tensor *combine_inputs(struct lowering *at)
{
    struct tensor *result = operand(at, 0);
    for (size_t index = 1; index < at->operation->input_count; index++)
        result = graph_binary(at->graph, function_of(at), result, operand(at, index));
    return result;
}

static void lower_binary(struct lowering *at)
{
    give(at, 0, combine_inputs(at));
}

static bool has_large_exponent(const struct lowering *at)
{
    const struct onnx_value *y = input_of(at, 1);
    if (element_is_real(y->element))
        return false;
    bool large = !y->data;
    for (size_t index = 0; !large && index < value_count(y); index++)
        large = fabs(value_real(y, index)) > 0x1p24;
    return large;
}

/* An integer exponent can decide the sign, so on the host it does not become an f32. */
static void lower_power(struct lowering *at)
{
    const struct onnx_value *y = input_of(at, 1);
    struct tensor *x = operand(at, 0), *exponent = operand(at, 1);
    if (!at->draft && !element_is_real(y->element)) {
        double *wide = lowering_allocate(at, value_count(y), sizeof *wide);
        if (wide)
            elements_convert(plain_element(y->element), y->data, value_count(y), CLINFER_FLOAT64,
                             wide);
        exponent = graph_input(at->graph, TYPE_F64, y->shape, wide);
    }
    give(at, 0, BINARY(POWER, x, exponent));
}

static void lower_mean(struct lowering *at)
{
    give(at, 0, BINARY(DIVIDE, combine_inputs(at), SCALAR((double)at->operation->input_count)));
}

static void lower_modulo(struct lowering *at)
{
    struct tensor *x = operand(at, 0), *y = operand(at, 1), *rest = BINARY(REMAINDER, x, y);
    if (!whole_attribute(at, "fmod", 0)) {
        struct tensor *negative = BINARY(LESS, y, SCALAR(0)),
                      *is_zero = BINARY(EQUAL, rest, SCALAR(0));
        struct tensor *differs = BINARY(XOR, BINARY(LESS, rest, SCALAR(0)), negative);
        rest = WHERE(differs, BINARY(ADD, rest, y), rest);
        rest = WHERE(is_zero, BINARY(MULTIPLY, UNARY(SIGN, y), SCALAR(0)), rest);
    }
    give(at, 0, rest);
}

static void lower_bits(struct lowering *at)
{
    lowering_refuse(at, "it takes integers");
}

static void lower_where(struct lowering *at)
{
    struct tensor *condition = operand(at, 0), *chosen = operand(at, 1);
    give(at, 0, graph_where(at->graph, condition, chosen, operand(at, 2)));
}

static struct tensor *bound_of(struct lowering *at, size_t input, const char *attribute)
{
    return node_attribute(at->operation->node, attribute) ? SCALAR(real_attribute(at, attribute, 0))
                                                          : operand(at, input);
}

static void lower_clip(struct lowering *at)
{
    struct tensor *x = operand(at, 0), *low = bound_of(at, 1, "min");
    give(at, 0, graph_clip(at->graph, x, low, bound_of(at, 2, "max")));
}

static void lower_with_alpha(struct lowering *at)
{
    float alpha = real_attribute(at, "alpha", function_of(at) == FUNCTION_ELU ? 1 : 0.01F);
    give(at, 0, graph_binary(at->graph, function_of(at), operand(at, 0), SCALAR(alpha)));
}

static void lower_selu(struct lowering *at)
{
    struct tensor *elu =
        BINARY(ELU, operand(at, 0), SCALAR(real_attribute(at, "alpha", 1.6732632F)));
    give(at, 0, BINARY(MULTIPLY, elu, SCALAR(real_attribute(at, "gamma", 1.050701F))));
}

static void lower_celu(struct lowering *at)
{
    float alpha = real_attribute(at, "alpha", 1);
    struct tensor *x = operand(at, 0), *scaled = BINARY(DIVIDE, x, SCALAR(alpha));
    /* ELU keeps the digits near 0, but only bends where its input is negative. */
    struct tensor *curve = alpha > 0 ? BINARY(ELU, scaled, SCALAR(1))
                                     : BINARY(SUBTRACT, UNARY(EXP, scaled), SCALAR(1));
    struct tensor *below = BINARY(MIN, BINARY(MULTIPLY, curve, SCALAR(alpha)), SCALAR(0));
    give(at, 0, BINARY(ADD, UNARY(RELU, x), below));
}

static void lower_thresholded_relu(struct lowering *at)
{
    struct tensor *x = operand(at, 0);
    struct tensor *above = BINARY(GREATER, x, SCALAR(real_attribute(at, "alpha", 1)));
    give(at, 0, graph_where(at->graph, above, x, SCALAR(0)));
}

static void lower_shrink(struct lowering *at)
{
    float threshold = real_attribute(at, "lambd", 0.5F);
    struct tensor *x = operand(at, 0), *bias = SCALAR(real_attribute(at, "bias", 0));
    struct tensor *above = BINARY(GREATER, x, SCALAR(threshold));
    struct tensor *rest = graph_where(at->graph, above, BINARY(SUBTRACT, x, bias), SCALAR(0));
    struct tensor *below = BINARY(LESS, x, SCALAR(-threshold));
    give(at, 0, graph_where(at->graph, below, BINARY(ADD, x, bias), rest));
}

static struct tensor *hard_sigmoid(struct lowering *at, struct tensor *x, double alpha, double beta)
{
    struct tensor *line = BINARY(ADD, BINARY(MULTIPLY, x, SCALAR(alpha)), SCALAR(beta));
    return graph_clip(at->graph, line, SCALAR(0), SCALAR(1));
}

static void lower_hard_sigmoid(struct lowering *at)
{
    give(at, 0,
         hard_sigmoid(at, operand(at, 0), real_attribute(at, "alpha", 0.2F),
                      real_attribute(at, "beta", 0.5F)));
}

static void lower_hard_swish(struct lowering *at)
{
    struct tensor *x = operand(at, 0);
    give(at, 0, BINARY(MULTIPLY, x, hard_sigmoid(at, x, 1.0 / 6, 0.5)));
}

static void lower_softsign(struct lowering *at)
{
    struct tensor *x = operand(at, 0);
    give(at, 0, BINARY(DIVIDE, x, BINARY(ADD, UNARY(ABS, x), SCALAR(1))));
}

static void lower_mish(struct lowering *at)
{
    struct tensor *x = operand(at, 0);
    give(at, 0, BINARY(MULTIPLY, x, UNARY(TANH, UNARY(SOFTPLUS, x))));
}

/* With a second input, it is a gate for that. */
static void give_gated(struct lowering *at, struct tensor *x)
{
    give(at, 0, input_of(at, 1) ? BINARY(MULTIPLY, x, operand(at, 1)) : x);
}

static void lower_gelu(struct lowering *at)
{
    struct tensor *x = operand(at, 0);
    give_gated(at, attribute_is(at, "approximate", "tanh") ? UNARY(GELU_TANH, x) : UNARY(GELU, x));
}

static void lower_biased(struct lowering *at)
{
    struct tensor *x = operand(at, 0);
    give(at, 0,
         graph_unary(at->graph, function_of(at),
                     input_of(at, 1) ? BINARY(ADD, x, operand(at, 1)) : x));
}

static void lower_swish(struct lowering *at)
{
    float alpha = real_attribute(at, "alpha", at->operation->op->variant ? 1.702F : 1);
    struct tensor *x = operand(at, 0);
    give_gated(at, alpha == 1
                       ? UNARY(SILU, x)
                       : BINARY(MULTIPLY, x, UNARY(SIGMOID, BINARY(MULTIPLY, x, SCALAR(alpha)))));
}

/* Goldberg's correction for what 1 + x has rounded away. */
struct tensor *log_one_plus(struct lowering *at, struct tensor *x)
{
    struct tensor *sum = BINARY(ADD, x, SCALAR(1));
    struct tensor *ratio = BINARY(DIVIDE, x, BINARY(SUBTRACT, sum, SCALAR(1)));
    struct tensor *is_x = BINARY(EQUAL, sum, SCALAR(1));
    is_x = BINARY(OR, is_x, BINARY(EQUAL, x, SCALAR(INFINITY)));
    return WHERE(is_x, x, BINARY(MULTIPLY, UNARY(LOG, sum), ratio));
}

static void lower_log_one_plus(struct lowering *at)
{
    give(at, 0, log_one_plus(at, operand(at, 0)));
}

/* ELU is this below 0, and above it e^x - 1 = -e^x (e^-x - 1). */
static void lower_exp_minus_one(struct lowering *at)
{
    struct tensor *x = operand(at, 0),
                  *below = BINARY(ELU, UNARY(NEGATE, UNARY(ABS, x)), SCALAR(1));
    struct tensor *above = UNARY(NEGATE, BINARY(MULTIPLY, UNARY(EXP, x), below));
    struct tensor *rest = WHERE(BINARY(LESS, x, SCALAR(0)), below, x);
    give(at, 0, WHERE(BINARY(GREATER, x, SCALAR(0)), above, rest));
}

static void lower_is_infinite(struct lowering *at)
{
    struct tensor *x = operand(at, 0);
    /* Nothing equals NaN. */
    double high = whole_attribute(at, "detect_positive", 1) ? INFINITY : NAN;
    double low = whole_attribute(at, "detect_negative", 1) ? -INFINITY : NAN;
    struct tensor *above = BINARY(EQUAL, x, SCALAR(high));
    give(at, 0, BINARY(OR, above, BINARY(EQUAL, x, SCALAR(low))));
}

static void lower_cast(struct lowering *at)
{
    const struct onnx_value *x = input_of(at, 0), *result = output_of(at, 0);
    if (!result)
        return;
    clinfer_element from = plain_element(x->element), to = result->element;
    if (x->element == to || from == to) {
        give_reshaped(at, x->shape);
    } else if (at->draft) {
        /* `give` rounds to float16 whatever was computed. */
        give(at, 0, to == CLINFER_FLOAT16 ? UNARY(IDENTITY, operand(at, 0)) : operand(at, 0));
    } else {
        void *out = give_new(at, 0, x->shape);
        bool rounds = element_is_narrow_real(to);
        if (out)
            elements_hold(from, x->data, value_count(x), rounds ? CLINFER_FLOAT32 : to, out);
        if (out && rounds)
            reals_round(out, value_count(x), to, lowering_rounding(at));
    }
}

static void lower_bit_cast(struct lowering *at)
{
    const struct onnx_value *x = input_of(at, 0), *result = output_of(at, 0);
    size_t size = element_size(x->element), count = value_count(x);
    if (result && (element_is_narrow(x->element) || element_is_narrow(result->element)))
        lowering_lacks(at, "BitCast of types below 32 bits that NumPy lacks");
    if (result && size != element_size(result->element))
        lowering_refuse(at, "its types differ in size");
    void *bits = lowering_allocate(at, count, size), *out = give_new(at, 0, x->shape);
    if (!result || !bits || !out)
        return;
    elements_convert(plain_element(x->element), x->data, count, x->element, bits);
    elements_hold(result->element, bits, count, result->element, out);
}

/* clang-format off */
#define OF_REAL(name, lower, attributes, function) \
    {name, lower, NULL, "0", attributes, function, 1, 1, .flags = REAL_ONLY}
#define REAL_FUNCTION(name, function) OF_REAL(name, lower_unary, NULL, FUNCTION_##function)
#define OF_NUMBER(name, function) \
    {name, lower_unary, exact_unary, "0", NULL, FUNCTION_##function, 1, 1, .flags = 0}
#define OF_NUMBERS(name, yields, function, least, most) \
    {name, lower_binary, exact_binary, yields, NULL, FUNCTION_##function, least, most, .flags = 0}
#define OF_BOOLEANS(name, function) \
    {name, lower_binary, NULL, "b", NULL, FUNCTION_##function, 2, 2, .flags = 0}
#define OF_BITS(name, attributes, function) \
    {name, lower_bits, exact_binary, "0", attributes, function, 2, 2, .flags = 0}

const struct onnx_op onnx_elementwise_ops[] = {
    OF_NUMBERS("Add", "0", ADD, 2, 2),
    OF_NUMBERS("Sub", "0", SUBTRACT, 2, 2),
    OF_NUMBERS("Mul", "0", MULTIPLY, 2, 2),
    OF_NUMBERS("Div", "0", DIVIDE, 2, 2),
    OF_NUMBERS("Sum", "0", ADD, 1, ANY_NUMBER),
    OF_NUMBERS("Min", "0", MIN, 1, ANY_NUMBER),
    OF_NUMBERS("Max", "0", MAX, 1, ANY_NUMBER),
    OF_NUMBERS("Equal", "b", EQUAL, 2, 2),
    OF_NUMBERS("Less", "b", LESS, 2, 2),
    OF_NUMBERS("LessOrEqual", "b", LESS_EQUAL, 2, 2),
    OF_NUMBERS("Greater", "b", GREATER, 2, 2),
    OF_NUMBERS("GreaterOrEqual", "b", GREATER_EQUAL, 2, 2),
    OF_BOOLEANS("And", AND),
    OF_BOOLEANS("Or", OR),
    OF_BOOLEANS("Xor", XOR),
    OF_BITS("BitShift", "direction=LEFT|RIGHT", WHOLE_SHIFT),
    OF_BITS("BitwiseAnd", NULL, WHOLE_AND),
    OF_BITS("BitwiseOr", NULL, WHOLE_OR),
    OF_BITS("BitwiseXor", NULL, WHOLE_XOR),
    OF_NUMBER("Abs", ABS),
    OF_NUMBER("Neg", NEGATE),
    OF_NUMBER("Sign", SIGN),
    OF_NUMBER("Relu", RELU),
    REAL_FUNCTION("Floor", FLOOR),
    REAL_FUNCTION("Ceil", CEIL),
    REAL_FUNCTION("Round", ROUND),
    REAL_FUNCTION("Reciprocal", RECIPROCAL),
    REAL_FUNCTION("Sqrt", SQRT),
    REAL_FUNCTION("Exp", EXP),
    REAL_FUNCTION("Log", LOG),
    REAL_FUNCTION("Erf", ERF),
    REAL_FUNCTION("Tanh", TANH),
    REAL_FUNCTION("Sigmoid", SIGMOID),
    REAL_FUNCTION("Softplus", SOFTPLUS),
    REAL_FUNCTION("Sin", SIN),
    REAL_FUNCTION("Cos", COS),
    REAL_FUNCTION("Tan", TAN),
    REAL_FUNCTION("Asin", ASIN),
    REAL_FUNCTION("Acos", ACOS),
    REAL_FUNCTION("Atan", ATAN),
    REAL_FUNCTION("Sinh", SINH),
    REAL_FUNCTION("Cosh", COSH),
    REAL_FUNCTION("Asinh", ASINH),
    REAL_FUNCTION("Acosh", ACOSH),
    REAL_FUNCTION("Atanh", ATANH),
    OF_REAL("LeakyRelu", lower_with_alpha, "alpha", FUNCTION_LEAKY_RELU),
    OF_REAL("Elu", lower_with_alpha, "alpha", FUNCTION_ELU),
    OF_REAL("Selu", lower_selu, "alpha gamma", 0),
    OF_REAL("Celu", lower_celu, "alpha", 0),
    OF_REAL("ThresholdedRelu", lower_thresholded_relu, "alpha", 0),
    OF_REAL("Shrink", lower_shrink, "bias lambd", 0),
    OF_REAL("HardSigmoid", lower_hard_sigmoid, "alpha beta", 0),
    OF_REAL("HardSwish", lower_hard_swish, NULL, 0),
    OF_REAL("Softsign", lower_softsign, NULL, 0),
    OF_REAL("Mish", lower_mish, NULL, 0),
    OF_REAL("Gelu", lower_gelu, "approximate=none|tanh", 0),
    OF_REAL("Swish", lower_swish, "alpha", false),
    OF_REAL("Log1p", lower_log_one_plus, NULL, 0),
    OF_REAL("Expm1", lower_exp_minus_one, NULL, 0),
    OF_REAL(MICROSOFT "Gelu", lower_gelu, NULL, 0),
    OF_REAL(MICROSOFT "QuickGelu", lower_swish, "alpha", true),
    {MICROSOFT "BiasGelu", lower_biased, NULL, "0", NULL, FUNCTION_GELU, 2, 2, .flags = REAL_ONLY},
    {MICROSOFT "FastGelu", lower_biased, NULL, "0", NULL, FUNCTION_GELU_TANH, 1, 2, .flags = REAL_ONLY},
    {"GeGLU", lower_gelu, NULL, "0", "approximate=none|tanh", 0, 2, 2, .flags = REAL_ONLY},
    {"SwiGLU", lower_swish, NULL, "0", "alpha", false, 2, 2, .flags = REAL_ONLY},
    {"BitCast", lower_bit_cast, NULL, "a", "to", 0, 1, 1, 0x1, .flags = HOST_ONLY},
    {"Pow", lower_power, exact_binary, "0", NULL, FUNCTION_POWER, 2, 2, .needs_host = has_large_exponent},
    {"PRelu", lower_binary, NULL, "0", NULL, FUNCTION_LEAKY_RELU, 2, 2, .flags = REAL_ONLY, .since = 7},
    {"Mean", lower_mean, NULL, "0", NULL, FUNCTION_ADD, 1, ANY_NUMBER, .flags = REAL_ONLY},
    {"Mod", lower_modulo, exact_binary, "0", "fmod", WHOLE_MODULO, 2, 2, .flags = 0},
    {"BitwiseNot", lower_bits, exact_unary, "0", NULL, WHOLE_NOT, 1, 1, .flags = 0},
    {"Not", lower_unary, NULL, "b", NULL, FUNCTION_NOT, 1, 1, .flags = 0},
    {"IsNaN", lower_unary, NULL, "b", NULL, FUNCTION_IS_NAN, 1, 1, .flags = REAL_ONLY},
    {"IsInf", lower_is_infinite, NULL, "b", "detect_negative detect_positive", 0, 1, 1, .flags = REAL_ONLY},
    {"Where", lower_where, lower_where, "1", NULL, 0, 3, 3, .flags = 0},
    {"Clip", lower_clip, exact_binary, "0", "min max", WHOLE_CLIP, 1, 3, .flags = 0},
    {"Cast", lower_cast, lower_cast, "a", "to saturate round_mode", 0, 1, 1, .flags = STAYS_PUT},
    {"CastLike", lower_cast, lower_cast, "1", "saturate round_mode", 0, 2, 2, .flags = STAYS_PUT},
    {0},
};
/* clang-format on */
