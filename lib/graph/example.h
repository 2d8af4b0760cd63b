/* An op on random data, checked against its scalar reference. The op harness, the probe's
 * known-answer tests and the tuner all use this. */
#pragma once

#include "graph/backend.h"
#include "graph/graph.h"

/* An op without its sizes: what decides its kernels. Plain data without padding, so it can be
 * hashed and sent. An op whose kernel takes all options as arguments needs only `op`, and has
 * numbered examples that use every option between them. */
struct form {
    struct op_params params;
    enum op op;
    enum type in[PORT_COUNT]; /* TYPE_NONE where nothing is connected */
    enum type out[MAX_RESULTS];
    uint32_t heads_per_key;    /* query heads that share one key head */
    uint32_t input_per_expert; /* X has a row for each chosen expert */
    uint32_t rotated;          /* values of a head that RoPE turns */
    uint32_t variant;          /* the op's own to define */
    uint32_t varieties; /* how many numbered examples it has, which take only rows and width */
    uint32_t unused[1 + PORT_COUNT % 2];
};

/* Fills `forms` and `form_count` of an op's traits. */
#define FORMS(...)                                                                                 \
    .forms = (const struct form[]){__VA_ARGS__},                                                   \
    .form_count = COUNT_OF(((const struct form[]){__VA_ARGS__}))

struct extent {
    uint32_t rows;      /* in bidirectional attention, of each sequence */
    uint32_t width;     /* of X or the table, where heads do not decide it */
    uint32_t outputs;   /* rows of a weight, where heads do not decide them */
    uint32_t key_heads; /* ops with heads */
    uint32_t context;   /* ops with a batch; the rows sit at its end */
    uint32_t experts, used;
    uint32_t images, channels; /* conv and pool, whose `rows` are 0 in one dimension */
    uint32_t variety;          /* which of the numbered examples */
    uint32_t extremes;         /* some of example_reals are NaN or infinite */
};

/* Drops what cannot matter to a kernel, so that like nodes have one form. */
struct form form_of(const struct node *node);
/* For an op's `form_of`: the types of its ports, and which of the shared parameters it uses. */
struct form form_of_ports(const struct node *node);

struct example {
    struct graph graph;
    struct node node;
    struct form form;
    struct extent extent;
    uint64_t random;
    struct binding binding;
    struct backend *backend;
    size_t guard; /* bytes after each buffer that must stay untouched */
};

/* Fills a zeroed example, which must not move afterwards. Free it after a failure too. */
clinfer_status example_create(const struct form *form, const struct extent *extent,
                              struct example *example, clinfer_error *error);
/* Copies the tensors to a backend and fills `binding`. Results start as NaN. */
clinfer_status example_bind(struct example *example, struct backend *backend, size_t guard,
                            clinfer_error *error);

/* What a kernel rounds activations to. */
enum rounding {
    ROUNDING_NONE,
    ROUNDING_HALVES,
    ROUNDING_BYTES,
};

/* After the op has run. */
clinfer_status example_check(struct example *example, enum rounding rounding, clinfer_error *error);
void example_free(struct example *example);

/* Computes a node by the references from its tensors' `data`, where it leaves the results too.
 * Those without any get memory from `graph`, which also latches a failure. */
void run_reference(struct graph *graph, const struct node *node);

/* For an op's `example`, which either calls a builder or fills the example's node and appends it.
 * These give random tensors, and NULL for TYPE_NONE or after an error in the example's graph. */

#define PLAIN_TYPES 4
#define EXAMPLE_SEQUENCES 3

struct tensor *example_tensor(struct example *example, enum tensor_kind kind, enum type type,
                              struct shape shape);
/* Of the plain type that the variety picks. */
struct tensor *example_any_type(struct example *example, struct shape shape);
/* Between `low` and `high`. A third are whole or halves, so that some are equal or zero. */
struct tensor *example_reals(struct example *example, struct shape shape, double low, double high);
/* Connects a port of the node, if the form has it. */
struct tensor *example_port(struct example *example, size_t port, struct shape shape);
/* Likewise, with i32 values below `limit`. */
void example_choices(struct example *example, size_t port, struct shape shape, size_t limit);
/* Likewise IN_BATCH, whose tokens and outputs are below the extent's `outputs`. */
void example_batch(struct example *example);
/* Whose that batch's row is, and where a sequence's position lies in the caches. The form's
 * `variant` may give attention another page size. */
size_t example_sequence(const struct example *example, size_t row);
size_t example_page_size(const struct example *example);
size_t example_slot(const struct example *example, size_t sequence, size_t position);
/* Scales an f32 factor so that sums of `terms` products have about unit size, which keeps
 * activations off their flat ends and biases visible. */
struct tensor *example_scale(struct tensor *factor, size_t terms);

enum {
    TRANSPOSE_A = 1,
    TRANSPOSE_B = 2,
};

/* Forms of OP_GEMM, OP_CONV and OP_POOL, which hold the sizes of a product or a window too. */
struct form gemm_form(size_t m, size_t n, size_t k, unsigned transposes);
struct form window_form(enum op op, struct window_axis down, struct window_axis across);
/* Adds a bias, an activation and a residual. */
struct form with_epilogue(struct form form, enum activation activation, bool residual_first);
