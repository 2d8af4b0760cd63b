/* A program's own kernel. The probe builds it, and launches it on copies of the real arguments. */
#pragma once

#include "graph/backend.h"
#include "platform/probe.h"

#include <clinfer/kernel.h>

enum custom_kind {
    CUSTOM_BUFFER,
    CUSTOM_VALUE,
    CUSTOM_LOCAL,
};

/* What of a launch may make a driver compile something else. Plain data without padding. */
struct custom_form {
    size_t dimensions, local[3], count;
    enum custom_kind kinds[CLINFER_MAX_ARGUMENTS];
    uint32_t value_sizes[CLINFER_MAX_ARGUMENTS];
};

struct custom_launch {
    struct custom_form form;
    size_t global[3];
    size_t sizes[CLINFER_MAX_ARGUMENTS];
    const void *values[CLINFER_MAX_ARGUMENTS];
    struct buffer *buffers[CLINFER_MAX_ARGUMENTS]; /* needed only to enqueue */
    /* Copies the start of a buffer. */
    clinfer_status (*read)(void *user, size_t index, void *data, size_t size, clinfer_error *error);
    void *user;
};

struct custom_text {
    char *source, *name, *options;
};

/* Fails with CLINFER_ERROR_DEVICE if the kernel does not pass. */
clinfer_status custom_load(struct backend *backend, const struct custom_text *text,
                           const struct custom_launch *launch, cl_kernel *kernel,
                           clinfer_error *error);
/* From the binary that the probe built. */
clinfer_status custom_create(struct backend *backend, const struct bytes *binary,
                             const struct custom_text *text, cl_kernel *kernel,
                             clinfer_error *error);
/* If this fails, nothing has run. */
clinfer_status custom_enqueue(struct backend *backend, cl_kernel kernel,
                              const struct custom_launch *launch, clinfer_error *error);
void custom_release(struct backend *backend, cl_kernel kernel);

#define OPENCL_CUSTOM_JOB "custom"
clinfer_status opencl_custom_job(struct context *context, const void *request, size_t request_size,
                                 struct bytes *reply, clinfer_error *error);
