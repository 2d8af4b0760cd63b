/* The backend's OpenCL objects, for programs that have OpenCL code of their own. */
#pragma once

#include "graph/backend.h"

#include <clinfer/native.h>

clinfer_native opencl_native(struct backend *backend);
struct _cl_mem *opencl_memory(const struct buffer *buffer);
/* A buffer that holds a reference to `memory`, which does not count towards the memory limit. */
clinfer_status opencl_adopt(struct backend *backend, struct _cl_mem *memory, struct buffer **buffer,
                            size_t *size, clinfer_error *error);
