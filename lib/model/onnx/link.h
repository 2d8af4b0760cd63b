/* What link.c and link_flow.c share. */
#pragma once

#include "base/latch.h"
#include "model/onnx/operators.h"

#include <jansson.h>

struct scope {
    json_t *numbers; /* by name; ABSENT for an input that a function was not given */
    const struct scope *outer;
    const struct onnx_node *call, *defaults; /* within a function: where its attributes are */
    size_t depth;
};

/* The first failure is latched. */
struct linker {
    struct onnx_model *model;
    json_t *functions; /* their numbers, by name */
    size_t linked;     /* nodes, names and attributes */
    struct gaps gaps;
    clinfer_error error;
};

static inline bool link_is_sound(const struct linker *linker)
{
    return !latched(&linker->error);
}

static inline const char *node_title(const struct onnx_node *node)
{
    return *node->name ? node->name : node->type;
}

bool link_has_memory(struct linker *linker, bool allocated);
void link_refuse(struct linker *linker, const char *name, const char *problem);
void *link_allocate(struct linker *linker, size_t count, size_t size);

/* These give ABSENT after a failure. */
size_t link_value(struct linker *linker, clinfer_element element, bool is_sequence);
size_t link_required(struct linker *linker, const struct scope *scope, const char *name);
size_t link_append(struct linker *linker, struct operation operation);
void link_name(struct linker *linker, const struct scope *scope, const char *name, size_t number);

/* Starts a scope with the graph's initializers. Release its `numbers` after a failure too. */
bool link_open(struct linker *linker, const struct scope *outer, const struct onnx_graph *graph,
               struct scope *scope);
void link_nodes(struct linker *linker, const struct scope *scope, const struct onnx_graph *graph);
void link_only_gaps(struct linker *linker, const struct scope *outer, const struct onnx_node *node);
/* An If, a Loop or a Scan, whose outputs have no types yet. */
void link_graphs(struct linker *linker, const struct scope *scope,
                 const struct operation *operation);
