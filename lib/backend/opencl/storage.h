/* Device memory: buffers, weights in chunks, and workspaces. */
#pragma once

#include "backend/opencl/state.h"

struct allocation {
    cl_mem memory;
    size_t size, references;
    float peak; /* no value of a repacked weight is larger */
};

/* A weight larger than the device's largest allocation is cut between rows. */
struct storage {
    size_t chunk_rows, chunk_count;
    struct allocation *chunks[];
};

static inline const struct storage *storage_of(const struct buffer *buffer)
{
    return (const struct storage *)(const void *)buffer;
}

static inline cl_mem storage_memory(const struct buffer *buffer)
{
    return storage_of(buffer)->chunks[0]->memory;
}

/* What the tensor takes on a device. */
size_t storage_bytes(const struct tensor *tensor);

clinfer_status storage_allocate(struct backend *backend, size_t size, struct buffer **buffer,
                                clinfer_error *error);
clinfer_status storage_upload(struct backend *backend, const struct tensor *weight,
                              struct buffer **buffer, clinfer_error *error);
void storage_release(struct backend *backend, struct buffer *buffer);

/* Gives the caller a reference to a shared workspace of at least `size` bytes. */
clinfer_status storage_share(struct opencl *opencl, enum workspace kind, size_t size,
                             struct allocation **allocation, clinfer_error *error);
void allocation_release(struct opencl *opencl, struct allocation *allocation);

/* The entries of a type's grid, which stay until storage_release_grids. */
clinfer_status storage_grid(struct opencl *opencl, enum type type, cl_mem *memory,
                            clinfer_error *error);
void storage_release_grids(struct opencl *opencl);
