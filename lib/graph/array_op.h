/* What the nodes behind arrays.h hold: for their builders, the fusion pass and the backends. */
#pragma once

#include "graph/arrays.h"
#include "tensor/plain.h"

/* Array ops number their inputs from port 0 on, without gaps. */
#define ARRAY_INPUTS 4
#define MAX_INSTRUCTIONS 16
#define MAP_REGISTERS 8

/* Where each position of a walk lies in a tensor, counted in values. */
struct view {
    ptrdiff_t offset, strides[MAX_RANK];
};

/* Positions in row-major order, and where each input has them. */
struct walk {
    struct shape shape;
    struct view views[ARRAY_INPUTS];
};

/* An operand is an input's port, ARRAY_INPUTS + i for the result of instruction i, or this for
 * the instruction's own constant. Operands beyond the function's are this too. */
#define OPERAND_CONSTANT 31

struct instruction {
    uint8_t function, operands[3];
    float constant;
};

/* The result is the last instruction's. Without instructions, input 0 is copied exactly. */
struct map_program {
    size_t count;
    struct instruction instructions[MAX_INSTRUCTIONS];
};

/* A tensor seen as [outer, length, inner]. */
struct along {
    size_t outer, length, inner;
};

/* `depth` consecutive indices each choose a position below `limits`, `steps` values apart. */
struct indexing {
    size_t depth, limits[MAX_RANK], steps[MAX_RANK];
};

struct array_op {
    enum type type;
    struct shape shape; /* of the result */
    /* OP_MAP and OP_TAKE walk their result, and OP_SCATTER its updates. */
    struct walk walk;
    union {
        struct map_program program; /* OP_MAP */
        struct indexing indexing;   /* OP_TAKE, OP_SCATTER */
        struct {
            struct along along; /* of input 0 */
            size_t before;      /* OP_PAD, like the next two */
            enum pad_mode mode;
            float value;
            enum reduction reduction; /* OP_REDUCE */
            bool logarithm;           /* OP_SOFTMAX */
            bool exclusive, reverse;  /* OP_SCAN */
        };
        struct {
            enum distribution distribution; /* OP_RANDOM, like the next */
            uint32_t stream;
        };
    };
};

/* Appends a node with a copy of `array`, unless the result is empty. `inputs` end at a NULL. */
struct tensor *array_append(struct graph *graph, enum op op, const struct array_op *array,
                            struct tensor *const inputs[static ARRAY_INPUTS]);
#define INPUTS(...) ((struct tensor *[ARRAY_INPUTS]){__VA_ARGS__})

static inline bool array_takes_type(enum type type)
{
    return type_is_plain(type) || type == TYPE_F64;
}

/* Whether the graph is sound so far and `x` exists and is plain. Otherwise an error is latched. */
bool array_accepts(struct graph *graph, const char *what, const struct tensor *x);
/* Likewise, and `x` has this axis. */
bool array_accepts_axis(struct graph *graph, const char *what, const struct tensor *x, size_t axis);

size_t array_input_count(const struct node *node);
struct along along_axis(const struct shape *shape, size_t axis);

/* The view of a tensor of `shape` that is broadcast to `whole`. */
struct view view_broadcast(const struct shape *shape, const struct shape *whole);
/* The place of the walk's `index`-th position. */
ptrdiff_t view_place(const struct view *view, const struct shape *shape, size_t index);
bool view_equal(const struct view *a, const struct view *b, size_t rank);
/* Whether position i is value offset + i. */
bool view_is_dense(const struct view *view, const struct shape *shape);
/* The same positions with as few axes as the first `views` allow, but at least one. */
struct walk walk_merged(const struct walk *walk, size_t views);

size_t function_arity(enum function function);
/* Whether its code is large on a device, and few models need it. */
bool function_is_rare(enum function function);
/* The definition of each function. */
double function_value(enum function function, double x, double y, double z);
/* The function that defines an activation, with the slope as its `y`. FUNCTION_COUNT for
 * ACTIVATION_SOFT_CAP, which has none. */
enum function activation_function(enum activation activation);
/* The reverse. ACTIVATION_NONE for a function that is no activation. */
enum activation function_activation(enum function function);

/* A program whose operands are registers or OPERAND_CONSTANT. Input i starts in register i. */
struct map_code {
    struct map_program program;
    uint8_t targets[MAX_INSTRUCTIONS];
};

/* False if MAP_REGISTERS are too few. */
bool map_assign_registers(const struct map_program *program, struct map_code *code);
/* Whether it calls a rare function. */
bool map_is_rare(const struct map_program *program);

/* The position that a padded tensor's `index` shows, or SIZE_MAX for the constant. */
size_t pad_source(const struct array_op *array, size_t index);
/* Where the indices from `place` on point. `inside` may be NULL. */
size_t indexed_offset(const struct node *node, const void *indices, size_t place, bool *inside);
float random_value(const struct array_op *array, const uint32_t seed[2], uint32_t index);
