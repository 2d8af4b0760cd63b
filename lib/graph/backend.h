/* What the scheduler asks of a backend. Work runs in the order it was issued. */
#pragma once

#include "base/forks.h"
#include "graph/op.h"

/* Each backend defines these for itself and casts. */
struct buffer;
struct step;

enum support {
    SUPPORT_YES,
    SUPPORT_DECLINED,   /* by design, such as a fused op whose parts are faster for a large batch */
    SUPPORT_FAULT,      /* the driver cannot build it or computes it wrongly */
    SUPPORT_SUBSTITUTE, /* after such a fault, another kernel on the device does the work */
    SUPPORT_LOWER_TIER, /* likewise, but only an optional faster tier was lost */
};

struct binding {
    struct buffer *in[PORT_COUNT];
    struct buffer *out[MAX_RESULTS];
};

/* Where the buffer of node_tensor(node, index) goes. */
static inline struct buffer **binding_at(struct binding *binding, size_t index)
{
    return index < PORT_COUNT ? &binding->in[index] : &binding->out[index - PORT_COUNT];
}

struct backend;

struct backend_calls {
    /* Fills `why` on any fault. The CPU accepts every primitive op. */
    enum support (*supports)(struct backend *backend, const struct node *node, clinfer_error *why);

    /* What a weight takes once uploaded. NULL where that is its size in the file. */
    size_t (*weight_bytes)(const struct tensor *weight);
    /* Optional. Keeps `size` bytes from the process's other models, in place of what it kept
     * before. If they have taken the room meanwhile, it lowers `memory` and returns false. */
    bool (*reserve)(struct backend *backend, size_t size);
    /* Uninitialised storage in the tensor's plain layout. */
    clinfer_status (*allocate)(struct backend *backend, size_t size, struct buffer **buffer,
                               clinfer_error *error);
    /* A weight, in whatever layout the backend likes. It may keep pointing at weight->data. */
    clinfer_status (*upload)(struct backend *backend, const struct tensor *weight,
                             struct buffer **buffer, clinfer_error *error);
    void (*release)(struct backend *backend, struct buffer *buffer);
    /* May return early: `data` must stay unchanged until the next `read` or `finish`. */
    clinfer_status (*write)(struct backend *backend, struct buffer *buffer, size_t offset,
                            const void *data, size_t size, clinfer_error *error);
    clinfer_status (*read)(struct backend *backend, struct buffer *buffer, size_t offset,
                           void *data, size_t size, clinfer_error *error);
    /* Between ranges that do not overlap. */
    clinfer_status (*copy)(struct backend *backend, struct buffer *source, size_t from,
                           struct buffer *target, size_t to, size_t size, clinfer_error *error);

    /* Binds a supported node once. No result shares a buffer with an input. The node outlives the
     * step; once one of its buffers is released, the step is only discarded. */
    clinfer_status (*prepare)(struct backend *backend, const struct node *node,
                              const struct binding *binding, struct step **step,
                              clinfer_error *error);
    clinfer_status (*run)(struct backend *backend, struct step *step, clinfer_error *error);
    void (*discard)(struct backend *backend, struct step *step);
    clinfer_status (*finish)(struct backend *backend, clinfer_error *error);

    void (*free)(struct backend *backend);
};

/* The first member of each backend's own struct. */
struct backend {
    const struct backend_calls *calls;
    char platform[32]; /* "cpu", "pocl", ... */
    char name[256];
    size_t memory;     /* what a model may take here; unused on the CPU */
    size_t workspace;  /* of that, what the backend may need for itself */
    size_t outgrown;   /* workspace that it has replaced, but older steps may hold */
    uint64_t launches; /* counted by the backend, like the next */
    uint64_t clblast_calls;
    unsigned owner; /* the only fork_generation() in which it works; 0 if it survives a fork */
};

/* To a forked child a device has failed. Its driver would wait for threads that are not there, so
 * it is not called even to free anything. */
static inline bool backend_is_inherited(const struct backend *backend)
{
    return backend->owner && backend->owner != fork_generation();
}

static inline void backend_release(struct backend *backend, struct buffer *buffer)
{
    if (buffer && !backend_is_inherited(backend))
        backend->calls->release(backend, buffer);
}

static inline void backend_free(struct backend *backend)
{
    if (backend && !backend_is_inherited(backend))
        backend->calls->free(backend);
}
