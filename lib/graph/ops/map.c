#include "graph/define.h"

#include "base/random.h"

#define OPERANDS(...) ((struct tensor *[3]){__VA_ARGS__})

static bool is_integer(enum type type)
{
    return type == TYPE_I32 || type == TYPE_I64;
}

static uint8_t add_instruction(struct map_program *program, struct instruction instruction)
{
    program->instructions[program->count] = instruction;
    return (uint8_t)(ARRAY_INPUTS + program->count++);
}

static struct instruction on_constants(enum function function, float constant)
{
    return (struct instruction){
        (uint8_t)function, {OPERAND_CONSTANT, OPERAND_CONSTANT, OPERAND_CONSTANT}, constant};
}

struct tensor *graph_fill(struct graph *graph, enum type type, struct shape shape, float value)
{
    if (!type_is_array(type))
        return graph_refuse(graph, "fill", "the type is not f32, i32, i64 or bool");
    struct node node = {.op = OP_MAP, .params.map.walk.shape = shape};
    add_instruction(
        &node.params.map.program,
        on_constants(FUNCTION_IDENTITY, type == TYPE_BOOL ? (float)(value != 0) : value));
    return graph_append_unless_empty(graph, type, shape, &node);
}

/* x * x and its like are exact, and far cheaper than pow. */
static void simplify_power(struct instruction *instruction)
{
    if (instruction->function != FUNCTION_POWER || instruction->operands[1] != OPERAND_CONSTANT)
        return;
    if (instruction->constant == 2) {
        instruction->function = FUNCTION_MULTIPLY;
        instruction->operands[1] = instruction->operands[0];
    } else if (instruction->constant == 1 || instruction->constant == -1) {
        instruction->function = instruction->constant > 0 ? FUNCTION_IDENTITY : FUNCTION_RECIPROCAL;
    }
}

/* The widest type among operands on which the function is integer arithmetic; or else TYPE_NONE. */
static enum type integer_type(enum function function, struct tensor *const operands[static 3])
{
    enum type widest = TYPE_NONE;
    for (size_t index = 0; index < function_arity(function); index++) {
        enum type type = operands[index] ? operands[index]->type : TYPE_F32;
        if (!function_takes_integers(function) || (!is_integer(type) && type != TYPE_BOOL))
            return TYPE_NONE;
        widest = type == TYPE_BOOL || widest == TYPE_I64 ? widest : type;
    }
    return widest;
}

static enum type type_of_result(enum function function, struct tensor *const operands[static 3])
{
    if (operands[1] && operands[2] && operands[1]->type == operands[2]->type)
        return operands[1]->type;
    if ((function >= FUNCTION_IS_NAN && function <= FUNCTION_NOT) ||
        (function >= FUNCTION_EQUAL && function <= FUNCTION_XOR))
        return TYPE_BOOL;
    enum type type = integer_type(function, operands);
    for (size_t index = 0; index < 3 && operands[index]; index++)
        type = operands[index]->type == TYPE_F64 ? TYPE_F64 : type;
    return type ? type : TYPE_F32;
}

/* With TYPE_NONE, the function decides the type. */
static struct tensor *apply(struct graph *graph, enum function function, enum type type,
                            size_t count, struct tensor *const operands[static 3])
{
    struct node node = {.op = OP_MAP};
    struct map_params *map = &node.params.map;
    for (size_t index = 0; index < count; index++) {
        struct shape so_far = map->walk.shape;
        if (!graph_accepts(graph, "map", operands[index]) || !operands[index])
            return NULL;
        if (!shape_broadcast(&so_far, &operands[index]->shape, &map->walk.shape))
            return graph_refuse(graph, "map", "the operands do not broadcast");
    }
    if (function >= FUNCTION_COUNT || function_arity(function) != count)
        return graph_refuse(graph, "map", "the function takes another number of operands");
    type = type ? type : type_of_result(function, operands);
    /* A program's constants are floats. */
    bool floats = !integer_type(function, operands) && type != TYPE_F64, has_constant = false;
    struct instruction instruction = on_constants(function, 0);
    uint8_t ports = 0;
    for (size_t index = 0; index < count; index++) {
        struct tensor *operand = operands[index];
        if (!tensor_is_known_scalar(operand) || operand->type == TYPE_F64 ||
            (!floats && operand->type != TYPE_F32)) {
            map->walk.views[ports] = view_broadcast(&operand->shape, &map->walk.shape);
            node.in[ports] = operand;
            instruction.operands[index] = ports++;
            continue;
        }
        float value = plain_load(operand->type, tensor_root(operand)->data, 0);
        if (has_constant)
            instruction.operands[index] =
                add_instruction(&map->program, on_constants(FUNCTION_IDENTITY, value));
        else
            instruction.constant = value;
        has_constant = true;
    }
    simplify_power(&instruction);
    add_instruction(&map->program, instruction);
    return graph_append_unless_empty(graph, type, map->walk.shape, &node);
}

struct tensor *graph_unary(struct graph *graph, enum function function, struct tensor *x)
{
    return apply(graph, function, TYPE_NONE, 1, OPERANDS(x));
}

struct tensor *graph_binary(struct graph *graph, enum function function, struct tensor *x,
                            struct tensor *y)
{
    return apply(graph, function, TYPE_NONE, 2, OPERANDS(x, y));
}

struct tensor *graph_where(struct graph *graph, struct tensor *condition, struct tensor *chosen,
                           struct tensor *otherwise)
{
    if (chosen && is_integer(chosen->type))
        condition = graph_convert(graph, condition, TYPE_BOOL);
    return apply(graph, FUNCTION_WHERE, TYPE_NONE, 3, OPERANDS(condition, chosen, otherwise));
}

struct tensor *graph_clip(struct graph *graph, struct tensor *x, struct tensor *low,
                          struct tensor *high)
{
    if (low)
        x = graph_binary(graph, FUNCTION_MAX, x, low);
    return high ? graph_binary(graph, FUNCTION_MIN, x, high) : x;
}

struct tensor *graph_activate(struct graph *graph, struct tensor *x, enum activation activation,
                              float constant)
{
    if (!graph_accepts_reals(graph, "map", x))
        return NULL;
    struct node node = {.op = OP_MAP,
                        .params.map.walk = {x->shape, {view_broadcast(&x->shape, &x->shape)}},
                        .in = {x}};
    bool caps = activation == ACTIVATION_SOFT_CAP;
    const enum function steps[] = {caps ? FUNCTION_DIVIDE : activation_function(activation),
                                   FUNCTION_TANH, FUNCTION_MULTIPLY};
    uint8_t last = 0;
    for (size_t step = 0; step < (caps ? COUNT_OF(steps) : 1); step++) {
        struct instruction instruction = on_constants(steps[step], constant);
        instruction.operands[0] = last;
        last = add_instruction(&node.params.map.program, instruction);
    }
    return graph_append_unless_empty(graph, x->type, x->shape, &node);
}

struct tensor *graph_convert(struct graph *graph, struct tensor *x, enum type type)
{
    if (!graph_accepts(graph, "cast", x))
        return NULL;
    if (!type_is_array(type))
        return graph_refuse(graph, "cast", "only f32, i32, i64 and bool can be cast");
    if (type == x->type)
        return x;
    if (type == TYPE_BOOL)
        return graph_binary(graph, FUNCTION_NOT_EQUAL, x, graph_scalar(graph, 0));
    return apply(graph, FUNCTION_IDENTITY, type, 1, OPERANDS(x));
}

bool map_assign_registers(const struct map_program *program, struct map_code *code)
{
    size_t last_use[OPERAND_CONSTANT + 1] = {0}, free_from[MAP_REGISTERS] = {0};
    uint8_t homes[OPERAND_CONSTANT + 1] = {[OPERAND_CONSTANT] = OPERAND_CONSTANT};
    for (size_t index = 0; index < program->count; index++) {
        for (size_t operand = 0; operand < 3; operand++)
            last_use[program->instructions[index].operands[operand]] = index;
    }
    for (uint8_t port = 0; port < ARRAY_INPUTS; port++) {
        homes[port] = port;
        free_from[port] = last_use[port];
    }
    code->program = *program;
    for (size_t index = 0; index < program->count; index++) {
        uint8_t *operands = code->program.instructions[index].operands, target = 0;
        for (size_t operand = 0; operand < 3; operand++)
            operands[operand] = homes[operands[operand]];
        while (free_from[target] > index) {
            if (++target == MAP_REGISTERS)
                return false;
        }
        code->targets[index] = homes[ARRAY_INPUTS + index] = target;
        free_from[target] = last_use[ARRAY_INPUTS + index];
    }
    return true;
}

enum map_kind map_kind(const struct node *node)
{
    const struct map_program *program = &node->params.map.program;
    const struct instruction *first = program->instructions;
    struct tensor *operands[3] = {0};
    for (size_t index = 0; index < 3; index++)
        operands[index] =
            first->operands[index] < ARRAY_INPUTS ? node->in[first->operands[index]] : NULL;
    if (program->count == 1 && type_is_plain(node->out[0]->type) &&
        node->out[0]->type != TYPE_F32 && integer_type(first->function, operands))
        return MAP_INTEGERS;
    for (size_t index = 0; index < program->count; index++) {
        if (function_is_rare(program->instructions[index].function))
            return MAP_RARE;
    }
    return MAP_COMMON;
}

static const char *infer(const struct node *node, struct results *results)
{
    (void)results;
    return walk_check(&node->params.map.walk, node);
}

static void compute_integers(const struct node *node, const struct operands *operands,
                             struct walker *at)
{
    const struct instruction *instruction = node->params.map.program.instructions;
    const uint8_t *from = instruction->operands;
    int64_t values[OPERAND_CONSTANT + 1] = {0};
    for (size_t count = shape_count(&at->walk.shape); at->index < count; walker_advance(at, 1)) {
        for (size_t port = 0; port < at->count; port++)
            values[port] =
                integer_at(node->in[port]->type, operands->in[port], (size_t)at->places[port]);
        integer_store(node->out[0]->type, operands->out[0], at->index,
                      function_integer(instruction->function, values[from[0]], values[from[1]],
                                       values[from[2]]));
    }
}

static void reference(const struct node *node, const struct operands *operands)
{
    const struct map_program *program = &node->params.map.program;
    struct walker at = walker_start(&node->params.map.walk, node);
    size_t count = shape_count(&node->out[0]->shape), run = walker_run(&at);
    for (; program->count == 0 && at.index < count; walker_advance(&at, run))
        copy_values(node, operands, at.index, 0, (size_t)at.places[0], run);
    if (map_kind(node) == MAP_INTEGERS)
        compute_integers(node, operands, &at);
    bool wide = node->out[0]->type == TYPE_F64;
    for (size_t port = 0; port < at.count; port++)
        wide |= node->in[port]->type == TYPE_F64;
    double values[OPERAND_CONSTANT + 1] = {0};
    for (; at.index < count; walker_advance(&at, 1)) {
        for (size_t port = 0; port < at.count; port++)
            values[port] =
                wide
                    ? wide_load(node->in[port]->type, operands->in[port], (size_t)at.places[port])
                    : plain_load(node->in[port]->type, operands->in[port], (size_t)at.places[port]);
        for (size_t step = 0; step < program->count; step++) {
            const struct instruction *instruction = &program->instructions[step];
            const uint8_t *from = instruction->operands;
            values[OPERAND_CONSTANT] = instruction->constant;
            double value = function_value(instruction->function, values[from[0]], values[from[1]],
                                          values[from[2]]);
            values[ARRAY_INPUTS + step] = wide ? value : (float)value;
        }
        wide_store(node->out[0]->type, operands->out[0], at.index,
                   values[ARRAY_INPUTS + program->count - 1]);
    }
}

/* The functions, then any activation, then any change of type. */
/* clang-format off */
static const char *const roles[] = {
    "identity", "half", "negate", "abs", "sign", "floor", "ceil", "round", "truncate", "reciprocal",
    "sqrt", "exp", "log", "erf", "tanh", "sigmoid", "relu", "softplus", "silu", "gelu", "gelu_tanh",
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh",
    "is_nan", "is_infinite", "not", "add", "subtract", "multiply", "divide", "power", "remainder",
    "min", "max", "leaky_relu", "elu", "equal", "not_equal", "less", "less_equal", "greater",
    "greater_equal", "and", "or", "xor", "where", "activate", "cast", NULL};
/* clang-format on */
_Static_assert(COUNT_OF(roles) == FUNCTION_COUNT + 3, "each function has a name");
_Static_assert(COUNT_OF(roles) - 1 <= MAX_ROLES, "each role has a bit");

static uint64_t roles_of(const struct node *node)
{
    const struct map_program *program = &node->params.map.program;
    uint64_t found = 0;
    for (size_t index = 0; index < program->count; index++) {
        enum function function = program->instructions[index].function;
        found |= UINT64_C(1) << function;
        found |= (uint64_t)(function == FUNCTION_IDENTITY && node->in[0]) << (FUNCTION_COUNT + 1);
        found |= (uint64_t)(function_activation(function) != ACTIVATION_NONE) << FUNCTION_COUNT;
    }
    return found;
}

static struct form form(const struct node *node)
{
    return op_traits(OP_MAP)->forms[map_kind(node)];
}

/* Too large for fp32 or even f64 to tell apart, or small. */
static struct tensor *integers(struct example *example, struct shape shape)
{
    enum type type = example->extent.variety % 2 ? TYPE_I32 : TYPE_I64;
    struct tensor *x = example_tensor(example, TENSOR_INPUT, type, shape);
    for (size_t index = 0; x && index < shape_count(&shape); index++) {
        int64_t choice = (int64_t)(random_next(&example->random) % 15);
        integer_store(type, (void *)x->data, index,
                      (choice % 3 - 1) * (INT64_C(1) << (type == TYPE_I32 ? 30 : 62)) + choice / 3 -
                          2);
    }
    return x;
}

static struct tensor *operand_of(struct example *example, enum function function,
                                 struct shape shape)
{
    if (example->form.variant == MAP_INTEGERS)
        return integers(example, shape);
    switch (function) {
    case FUNCTION_RECIPROCAL:
    case FUNCTION_SQRT:
    case FUNCTION_LOG:
    case FUNCTION_ACOSH:
    case FUNCTION_DIVIDE:
    case FUNCTION_POWER:
    case FUNCTION_REMAINDER:
        return example_reals(example, shape, function == FUNCTION_ACOSH ? 1 : 0.25, 4);
    case FUNCTION_TAN:
    case FUNCTION_ASIN:
    case FUNCTION_ACOS:
    case FUNCTION_ATANH:
        return example_reals(example, shape, -0.9, 0.9);
    default:
        return example_reals(example, shape, -4, 4);
    }
}

static struct tensor *make_function(struct example *example, enum function function)
{
    struct tensor *x =
        operand_of(example, function, SHAPE(example->extent.rows, example->extent.width));
    if (x && function == FUNCTION_IDENTITY && is_integer(x->type))
        return graph_convert(&example->graph, x, x->type == TYPE_I32 ? TYPE_I64 : TYPE_I32);
    if (function_arity(function) == 1)
        return graph_unary(&example->graph, function, x);
    struct tensor *y = operand_of(example, function, SHAPE(example->extent.width));
    if (function_arity(function) == 2)
        return graph_binary(&example->graph, function, x, y);
    return graph_where(
        &example->graph,
        example_tensor(example, TENSOR_INPUT, TYPE_BOOL, SHAPE(example->extent.rows, 1)), x, y);
}

/* Four inputs of two types in four views, and constants. */
static struct tensor *make_chain(struct example *example, bool rare)
{
    struct graph *graph = &example->graph;
    /* Small enough for the broadcast terms to be worth computing again. */
    size_t rows = size_min(example->extent.rows, 5),
           width = size_min(example->extent.width, 1500) + example->extent.variety;
    struct tensor *a = example_reals(example, SHAPE(2, rows, width), -2, 2);
    struct tensor *b =
        graph_transpose(graph, example_reals(example, SHAPE(width, rows), -2, 2), (size_t[]){1, 0});
    struct tensor *c = graph_slice(graph, example_reals(example, SHAPE(2 * width), -2, 2),
                                   &(struct range){2 * width - 1, width, -2});
    struct tensor *mask = example_tensor(example, TENSOR_INPUT, TYPE_BOOL, SHAPE(2, 1, width));
    struct tensor *inputs[] = {a, b, c, mask}, *terms[4];
    for (size_t index = 0; index < 4; index++)
        terms[index] = graph_binary(graph, FUNCTION_SUBTRACT, inputs[index],
                                    graph_scalar(graph, (float)index + 0.5F));
    struct tensor *y = graph_binary(graph, FUNCTION_MULTIPLY, terms[0], terms[1]);
    y = graph_binary(graph, FUNCTION_ADD, y, graph_where(graph, mask, terms[2], terms[3]));
    y = graph_binary(graph, FUNCTION_SUBTRACT, y, graph_binary(graph, FUNCTION_MAX, b, c));
    y = graph_add(graph, y, graph_unary(graph, rare ? FUNCTION_SIN : FUNCTION_TANH, a));
    /* Any address marks the result as needed; no plan runs this graph. */
    graph_output(graph, y, example);
    graph_fuse(graph);
    return y;
}

static struct tensor *make_copy(struct example *example, size_t kind)
{
    struct graph *graph = &example->graph;
    if (kind == 0)
        return graph_transpose(
            graph, example_any_type(example, SHAPE(2, example->extent.rows, example->extent.width)),
            (size_t[]){0, 2, 1});
    if (kind == 1)
        return graph_transpose(graph, example_any_type(example, SHAPE(2, 3, 2, 3, 2, 3, 2, 5)),
                               (size_t[]){7, 5, 3, 1, 6, 4, 2, 0});
    if (kind == 2)
        return graph_narrow(
            graph,
            example_any_type(example, SHAPE(example->extent.rows, example->extent.width + 4)), 1, 1,
            example->extent.width);
    struct shape shape = SHAPE(example->extent.rows, example->extent.width);
    struct tensor *x = example_any_type(example, shape);
    if (!x || x->type == TYPE_F32)
        return graph_fill(graph, TYPE_F32, shape, 1.5F);
    return kind == 3 ? graph_convert(graph, example_reals(example, shape, -9, 9), x->type)
                     : graph_convert(graph, x, TYPE_F32);
}

#define CHAINS 3U
#define COPIES (5U * PLAIN_TYPES)

/* Chains, copies, and then each function of the kind, and for integers in both types. */
static struct tensor *make_example(struct example *example)
{
    enum map_kind kind = example->form.variant;
    size_t index = example->extent.variety, copies = kind == MAP_COMMON ? COPIES : 0;
    if (kind != MAP_INTEGERS && index < CHAINS)
        return make_chain(example, kind == MAP_RARE);
    if (kind != MAP_INTEGERS && index - CHAINS < copies)
        return make_copy(example, (index - CHAINS) / PLAIN_TYPES);
    index = kind == MAP_INTEGERS ? index / 2 : index - CHAINS - copies;
    for (enum function function = 0; function < FUNCTION_COUNT; function++) {
        bool belongs = kind == MAP_INTEGERS ? function_takes_integers(function)
                                            : function_is_rare(function) == (kind == MAP_RARE);
        if (belongs && index-- == 0)
            return make_function(example, function);
    }
    return NULL;
}

const struct op_traits map_op = {
    .name = "map",
    .infer = infer,
    .reference = reference,
    .roles = roles,
    .roles_of = roles_of,
    FORMS({.op = OP_MAP, .varieties = CHAINS + COPIES + FUNCTION_COUNT - RARE_FUNCTIONS},
          {.op = OP_MAP, .variant = MAP_RARE, .varieties = CHAINS + RARE_FUNCTIONS},
          {.op = OP_MAP, .variant = MAP_INTEGERS, .varieties = 2 * INTEGER_FUNCTIONS}),
    .form_of = form,
    .example = make_example,
};
