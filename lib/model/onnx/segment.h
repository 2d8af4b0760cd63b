/* A run is one or more segments: a graph ends wherever the host needs a value from it. Each run
 * builds its graphs again, which is cheap, and reuses the plan of an equal one. */
#pragma once

#include "model/onnx/carried.h"
#include "model/onnx/lowering.h"
#include "runtime/executor.h"

/* The segment being built. */
struct draft {
    struct graph graph;
    struct scheduler *scheduler;
    struct onnx_value *values;
    struct tensor *weights; /* by value; TYPE_NONE until one is used */
    uint32_t seed[2];       /* of this run */
    size_t turns;           /* that its loops have taken */

    struct bytes signature;  /* all that the graph was built from */
    struct bytes touched;    /* the values that have a tensor in it */
    struct bytes uploads;    /* its input tensors */
    struct carried *carried; /* NULL unless a plan may run twice in one run */
    size_t next;             /* the operation before which it ends */
};

/* Lowers an operation into the graph. */
void draft_lower(struct draft *draft, struct lowering *at);
struct tensor *draft_operand(struct draft *draft, struct onnx_value *value);
/* Another in each turn of a loop. */
struct tensor *draft_seed(struct lowering *at);
void draft_note_result(struct draft *draft, struct onnx_value *value);

/* Runs the graph and starts an empty one. The values that operations from `next` on will read are
 * then on the host, until the next run starts. */
clinfer_status draft_flush(struct draft *draft, size_t next, clinfer_error *error);
/* Starts a run with an empty graph. */
void draft_restart(struct draft *draft);
void draft_free(struct draft *draft);
