/* A tiny transformer on a rig. Every fake runs the same references, so its logits must be the
 * same to the bit wherever its parts run. */
#pragma once

#include "tests/graph/rig.h"

#define TOY_LAYERS 4
#define TOY_HEAD (TOY_LAYERS + 1) /* its block; 0 is the embedding's */
#define TOY_CONTEXT 8
#define TOY_WIDTH 16
#define TOY_VOCABULARY 10
/* The embedding, the head, and QKV, attention, output, gated and down in each layer. */
#define TOY_FUSED_OPS (2 + 5 * TOY_LAYERS)

struct toy {
    struct rig *rig;
    struct tensor *embedding, *norm, *rope, *head;
    struct {
        struct tensor *matrices[7], *keys, *values;
    } layers[TOY_LAYERS];
    struct batch_row batch[TOY_CONTEXT];
    int32_t pages[TOY_CONTEXT]; /* each sequence is one page */
    float logits[TOY_CONTEXT][TOY_VOCABULARY];
};

/* Starts the rig and places the model. */
struct toy *toy_create(struct rig *rig);
/* Builds the rig's graph for a batch of `rows`. */
void toy_build(struct toy *toy, size_t rows);
struct plan *toy_plan(struct toy *toy, size_t rows);
/* Runs a plan of `rows` from position `first`, and checks the logits against the CPU's alone. */
void toy_check(struct toy *toy, struct plan *plan, int32_t sequence, size_t first, size_t rows);
