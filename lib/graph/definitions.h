/* The functions behind the op table. */
#pragma once

#include "graph/op.h"

typedef const char *infer_fn(const struct node *node, struct results *results);
typedef void reference_fn(const struct node *node, const struct operands *operands);
typedef void decompose_fn(struct graph *graph, const struct node *node);

infer_fn infer_gather, infer_norm, infer_matmul, infer_binary, infer_activate, infer_cast,
    infer_rope, infer_store, infer_attention, infer_route, infer_mix, infer_project, infer_gated,
    infer_rope_store, infer_qkv;
reference_fn reference_gather, reference_norm, reference_matmul, reference_binary,
    reference_activate, reference_cast, reference_rope, reference_store, reference_attention,
    reference_route, reference_mix;
decompose_fn decompose_project, decompose_gated, decompose_rope_store, decompose_qkv;
