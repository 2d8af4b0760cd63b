#include "backend/opencl/native.h"

#include "backend/opencl/storage.h"

#include <stdlib.h>

clinfer_native opencl_native(struct backend *backend)
{
    const struct opencl *opencl = (struct opencl *)backend;
    return (clinfer_native){opencl->context->device_id, opencl->context->handle, opencl->queue};
}

cl_mem opencl_memory(const struct buffer *buffer)
{
    return storage_memory(buffer);
}

static const char *examine(const struct opencl *opencl, cl_mem memory, size_t *size)
{
    cl_context context = NULL;
    cl_mem_flags flags = 0;
    cl_mem_object_type type = 0;
    cl_int (*ask)(cl_mem, cl_mem_info, size_t, void *, size_t *) = opencl->cl->clGetMemObjectInfo;
    /* One driver must not be asked about another's object. */
    if (!memory || *(void **)memory != *(void **)opencl->context->handle ||
        ask(memory, CL_MEM_CONTEXT, sizeof context, &context, NULL) != CL_SUCCESS ||
        context != opencl->context->handle)
        return "it does not belong to the compute handle's context";
    if (ask(memory, CL_MEM_TYPE, sizeof type, &type, NULL) != CL_SUCCESS ||
        ask(memory, CL_MEM_FLAGS, sizeof flags, &flags, NULL) != CL_SUCCESS ||
        ask(memory, CL_MEM_SIZE, sizeof *size, size, NULL) != CL_SUCCESS ||
        type != CL_MEM_OBJECT_BUFFER)
        return "it is not a buffer";
    if (flags & (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY | CL_MEM_HOST_READ_ONLY |
                 CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS))
        return "kernels and the host must both be allowed to read and write it";
    return NULL;
}

clinfer_status opencl_adopt(struct backend *backend, cl_mem memory, struct buffer **buffer,
                            size_t *size, clinfer_error *error)
{
    struct opencl *opencl = (struct opencl *)backend;
    const char *problem = examine(opencl, memory, size);
    if (problem)
        return FAIL(error, CLINFER_ERROR_INPUT, "cl_mem", "%s", problem);
    struct storage *storage = calloc(1, sizeof *storage + sizeof storage->chunks[0]);
    struct allocation *allocation = malloc(sizeof *allocation);
    if (!storage || !allocation) {
        free(storage);
        free(allocation);
        return FAIL_MEMORY(error, "buffer");
    }
    opencl->cl->clRetainMemObject(memory);
    *allocation = (struct allocation){.memory = memory, .references = 1};
    storage->chunk_rows = storage->chunk_count = 1;
    storage->chunks[0] = allocation;
    *buffer = (void *)storage;
    return CLINFER_OK;
}
