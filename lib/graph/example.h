/* An op on random data, checked against its scalar reference. The op harness, the probe's
 * known-answer tests and the tuner all use this. */
#pragma once

#include "graph/backend.h"
#include "graph/graph.h"

/* An op without its sizes. Plain data without padding, so it can be hashed and sent. */
struct form {
    enum op op;
    struct op_params params;
    enum type in[PORT_COUNT]; /* TYPE_NONE where nothing is connected */
    enum type out[MAX_RESULTS];
    uint32_t heads_per_key;    /* query heads that share one key head */
    uint32_t input_per_expert; /* X has a row for each chosen expert */
    uint32_t rotated;          /* values of a head that RoPE turns */
    uint32_t rare;             /* OP_MAP: see map_is_rare */
};

struct extent {
    uint32_t rows;      /* in bidirectional attention, of each sequence */
    uint32_t width;     /* of X or the table, where heads do not decide it */
    uint32_t outputs;   /* rows of a weight, where heads do not decide them */
    uint32_t key_heads; /* ops with heads */
    uint32_t context;   /* ops with a batch; the rows sit at its end */
    uint32_t experts, used;
    uint32_t images, channels; /* conv and pool, whose `rows` are 0 in one dimension */
    uint32_t variety;          /* array ops: which of their examples */
    uint32_t extremes;         /* array ops: some values are NaN or infinite */
};

/* Drops what cannot matter to a kernel, so that like nodes have one form. */
struct form form_of(const struct node *node);

struct example {
    struct graph graph;
    struct node node;
    struct tensor tensors[NODE_TENSORS];
    struct binding binding;
    struct backend *backend;
    size_t guard; /* bytes after each buffer that must stay untouched */
};

/* Fills a zeroed example, which must not move afterwards. Free it after a failure too. */
clinfer_status example_create(const struct form *form, const struct extent *extent,
                              struct example *example, clinfer_error *error);
/* How many examples an array op has. */
uint32_t array_varieties(const struct form *form);
/* Copies the tensors to a backend and fills `binding`. Results start as NaN. */
clinfer_status example_bind(struct example *example, struct backend *backend, size_t guard,
                            clinfer_error *error);
/* After the op has run. `integer_dot` allows for activations rounded to 8 bits. */
clinfer_status example_check(struct example *example, bool integer_dot, clinfer_error *error);
void example_free(struct example *example);

/* Computes a node by the references from its tensors' `data`, where it leaves the results too.
 * Those without any get memory from `graph`, which also latches a failure. */
void run_reference(struct graph *graph, const struct node *node);

/* What example_create does for the dense and the array ops. Failures are latched in its graph. */
void dense_example_fill(const struct form *form, const struct extent *extent,
                        struct example *example);
void array_example_fill(const struct form *form, const struct extent *extent,
                        struct example *example);

enum {
    TRANSPOSE_A = 1,
    TRANSPOSE_B = 2,
};

/* Forms of the dense ops, which hold the sizes of a product or a window too. */
struct form gemm_form(size_t m, size_t n, size_t k, unsigned transposes);
struct form window_form(enum op op, struct window_axis down, struct window_axis across);
/* Adds a bias, an activation and a residual. */
struct form with_epilogue(struct form form, enum activation activation, bool residual_first);
