/* A loaded model: numbered values, and a flat list of operations on them. */
#pragma once

#include "format/onnx_file.h"
#include "model/onnx/onnx.h"

/* What a value's contents depend on. */
enum origin {
    ORIGIN_CONSTANT, /* known since loading */
    ORIGIN_SHAPES,
    ORIGIN_DATA, /* the contents of an input, or chance */
};

/* Floats below 32 bits are held as f32, and every kind of integer as i64: see plain_type. */
struct onnx_value {
    struct shape shape;
    const void *data;      /* NULL while only the graph being built has it */
    struct tensor *tensor; /* in that graph, once it is there */
    /* Of a constant factor of a product, in which only this says how `data` is laid out. */
    const struct tensor *matrix;
    /* Of a constant of quantised codes, in place of `data`, which would be eight times as large. */
    const struct array *stored;
    size_t needed_until; /* the operation after the last that reads its contents */
    clinfer_element element;
    enum origin origin;
    bool mapped;      /* `data` is in a file, and may be unaligned */
    bool is_sequence; /* `data` is a struct sequence, and the shape is its length */
    bool noted;       /* in the draft's list */
};

/* Sequences that begin alike share one, so that appending copies nothing. */
struct sequence {
    struct onnx_value **items;
    size_t count, capacity;
};

/* The number of an optional input or output that is left out. */
#define ABSENT SIZE_MAX

struct onnx_op;

struct operation {
    const struct onnx_op *op; /* NULL for one that only jumps, or that was folded away */
    const struct onnx_node *node;
    size_t *inputs, *outputs;
    size_t input_count, output_count;
    size_t jump; /* to a branch, past one, or to either end of a loop; 0 for none */
    size_t part; /* which of a loop's scan inputs or outputs it is for */
    size_t first_value, end_value; /* at a loop's end: the values that its body defines */
    size_t block;
    bool ends_branch; /* it sets an output of an If, as does one in the other branch */
};

#define MAX_BLOCKS 64

struct onnx_model {
    struct onnx_file file;
    struct arena arena;
    struct onnx_value *values; /* each has its type, and a constant its contents */
    size_t value_count, value_capacity;
    struct operation *operations;
    size_t operation_count, operation_capacity;
    size_t *inputs, *outputs;
    struct block blocks[MAX_BLOCKS];
    size_t block_count;
    bool has_loops;
    clinfer_network_info info;
};

/* ABSENT when out of memory. */
size_t model_add_value(struct onnx_model *model, clinfer_element element);
/* Turns the file's graph into values and operations, and refuses what cannot be run. */
clinfer_status model_link(struct onnx_model *model, clinfer_error *error);
/* Computes what depends on no input, merges batch normalisations into convolutions, and lays the
 * constant factors of products out as weights. */
clinfer_status model_fold(struct onnx_model *model, clinfer_error *error);
/* Its parts for quantised models. The first lets floats stand for the integers between quantised
 * operators, and is false when out of memory. The second packs or unpacks what is `stored`. */
bool model_keep_levels_real(struct onnx_model *model);
clinfer_status model_fold_codes(struct onnx_model *model, clinfer_error *error);
/* Sets each input's value, with any conversion in the arena. */
clinfer_status inputs_bind(const struct onnx_model *model, const clinfer_array *given, size_t count,
                           struct onnx_value *values, struct arena *arena, clinfer_error *error);
