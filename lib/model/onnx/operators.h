/* The operators that can be lowered, and what each accepts. */
#pragma once

#include "model/onnx/program.h"

struct lowering;

typedef void lower_fn(struct lowering *at);

enum {
    REAL_ONLY = 1 << 0,   /* input 0 is a float */
    NEVER_FOLDS = 1 << 1, /* too much work for the host, or random */
    STAYS_PUT = 1 << 2,   /* it computes nothing, so the result is wherever input 0 is */
    HOST_ONLY = 1 << 3,
    READS_SHAPE = 1 << 4, /* and not the contents of its input */
    DRAWS = 1 << 5,
    NO_FLOAT64 = 1 << 6,
    INDEXES = 1 << 7, /* input 1 has indices, which the host must see to check them */
};

#define ANY_NUMBER UINT8_MAX

struct onnx_op {
    const char *name;
    lower_fn *lower;
    /* Replaces `lower` for a result of integers, or a comparison of integers: the graph has no
     * narrow or unsigned ones. All its inputs are on the host. */
    lower_fn *exact;
    /* A letter for each output's type: that of input '0' to '2', 'b'ool, 'i'nt64, 'f'loat32, or as
     * an 'a'ttribute says; 'l'ike input 0 unless one does. A final '*' repeats the last. */
    const char *yields;
    /* Those it understands, with the values that some are limited to: "axis mode=edge|wrap". */
    const char *attributes;
    int variant; /* such as the enum function, where a `lower` serves several operators */
    uint8_t min_inputs, max_inputs;
    uint8_t parameters; /* a bit for each input whose contents decide shapes or nodes */
    uint8_t flags;
    uint8_t since; /* the first opset with this meaning, if an earlier one has another */
    /* Whether these inputs are among the few for which a backend could give another result. */
    bool (*needs_host)(const struct lowering *at);
};

/* Each ends with {0}. */
extern const struct onnx_op onnx_elementwise_ops[], onnx_shape_ops[], onnx_index_ops[],
    onnx_reduce_ops[], onnx_dense_ops[], onnx_norm_ops[], onnx_resize_ops[], onnx_source_ops[],
    onnx_recurrent_ops[];

/* NULL for an unknown one. */
const struct onnx_op *onnx_op_named(const char *name);

static inline bool op_has_parameter(const struct onnx_op *op, size_t input)
{
    return input < 8 && op->parameters >> input & 1;
}

const struct onnx_attribute *node_attribute(const struct onnx_node *node, const char *name);
/* The type of an output, or 0 where that of an input is unknown. */
clinfer_element operation_yields(const struct onnx_model *model, const struct operation *operation,
                                 size_t output);

/* What a model needs and clinfer lacks, without repeats. */
struct gaps {
    char text[900];
    bool overflowed;
};

void gaps_add(struct gaps *gaps, const char *format, ...) PRINTF_LIKE(2);
void gaps_check_element(struct gaps *gaps, clinfer_element element);
void gaps_check_operation(struct gaps *gaps, const struct onnx_model *model,
                          const struct operation *operation);
