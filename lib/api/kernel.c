#include "api/calls.h"
#include "api/required.h"
#include "api/sized.h"
#include "backend/cpu/cpu.h"
#include "backend/opencl/custom.h"

#include <stdio.h>
#include <stdlib.h>

/* Far above what any driver takes. */
#define MAX_VALUE_BYTES (64 * KIB)

/* How one form of launch fared in the probe. */
struct tried_form {
    struct custom_form form;
    size_t backend;
    cl_kernel kernel; /* NULL if it failed */
    clinfer_error problem;
};

struct clinfer_kernel {
    clinfer_compute *compute;
    struct custom_text text;
    clinfer_kernel_fn fallback;
    void *user;
    struct tried_form *tried;
    size_t tried_count, tried_capacity;
};

clinfer_status clinfer_kernel_create(clinfer_compute *compute,
                                     const clinfer_kernel_options *options, clinfer_kernel **kernel,
                                     clinfer_error *error)
{
    RETURN_IF_NULL(error, kernel);
    *kernel = NULL;
    RETURN_IF_NULL(error, compute);
    RETURN_IF_NULL(error, options);
    COPY_OR_RETURN(error, clinfer_kernel_options, given, options);
    if (!given.source || !given.name)
        return FAIL(error, CLINFER_ERROR_INPUT, "kernel", "its source or its name is NULL");
    clinfer_kernel *created = malloc(sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, given.name);
    *created = (clinfer_kernel){
        .compute = compute,
        .text = {strdup(given.source), strdup(given.name),
                 strdup(given.build_options ? given.build_options : "")},
        .fallback = given.fallback,
        .user = given.user,
    };
    if (!created->text.source || !created->text.name || !created->text.options) {
        clinfer_kernel_free(created);
        return FAIL_MEMORY(error, given.name);
    }
    *kernel = created;
    return CLINFER_OK;
}

void clinfer_kernel_free(clinfer_kernel *kernel)
{
    if (!kernel)
        return;
    for (size_t index = 0; index < kernel->tried_count; index++)
        custom_release(kernel->compute->scheduler->backends[kernel->tried[index].backend],
                       kernel->tried[index].kernel);
    free(kernel->tried);
    free(kernel->text.source);
    free(kernel->text.name);
    free(kernel->text.options);
    free(kernel);
}

static const char *read_grid(const clinfer_launch *given, struct custom_launch *launch)
{
    struct custom_form *form = &launch->form;
    while (form->dimensions < 3 && given->global[form->dimensions] > 0)
        form->dimensions++;
    if (form->dimensions == 0)
        return "the global size is 0";
    for (size_t axis = 0; axis < 3; axis++) {
        size_t global = launch->global[axis] = given->global[axis], local = given->local[axis];
        if (axis >= form->dimensions && (global > 0 || local > 1))
            return "an axis has a size after one without";
        if (axis < form->dimensions && (local > 0) != (given->local[0] > 0))
            return "the local size must be set for every axis or for none";
        if (axis < form->dimensions && local > 0 && global % local != 0)
            return "the global size is not a multiple of the local size";
        form->local[axis] = axis < form->dimensions ? local : 0;
    }
    return NULL;
}

static clinfer_status read_launch(const clinfer_kernel *kernel, const clinfer_launch *given,
                                  struct custom_launch *launch, clinfer_error *error)
{
    const char *name = kernel->text.name, *problem = read_grid(given, launch);
    if (problem)
        return FAIL(error, CLINFER_ERROR_INPUT, name, "%s", problem);
    if (given->argument_count > CLINFER_MAX_ARGUMENTS ||
        (given->argument_count && !given->arguments))
        return FAIL(error, CLINFER_ERROR_INPUT, name, "the arguments are NULL, or more than %d",
                    CLINFER_MAX_ARGUMENTS);
    launch->form.count = given->argument_count;
    for (size_t index = 0; index < given->argument_count; index++) {
        const clinfer_argument *argument = &given->arguments[index];
        if (argument->buffer) {
            clinfer_status status = buffer_check(argument->buffer, kernel->compute, 0, name, error);
            if (status != CLINFER_OK)
                return status;
            launch->sizes[index] = clinfer_buffer_size(argument->buffer);
            continue;
        }
        if (argument->size == 0 || argument->size > (argument->value ? MAX_VALUE_BYTES : GIB))
            return FAIL(error, CLINFER_ERROR_INPUT, name, "argument %zu has %zu bytes", index,
                        argument->size);
        launch->form.kinds[index] = argument->value ? CUSTOM_VALUE : CUSTOM_LOCAL;
        launch->form.value_sizes[index] = argument->value ? (uint32_t)argument->size : 0;
        launch->sizes[index] = argument->size;
        launch->values[index] = argument->value;
    }
    return CLINFER_OK;
}

static clinfer_status read_argument(void *user, size_t index, void *data, size_t size,
                                    clinfer_error *error)
{
    clinfer_buffer *buffer = ((const clinfer_launch *)user)->arguments[index].buffer;
    return state_read(buffer->compute->scheduler, &buffer->state, 0, data, size, error);
}

/* NULL when out of memory. */
static const struct tried_form *try_form(clinfer_kernel *kernel, size_t backend,
                                         const struct custom_launch *launch)
{
    for (size_t index = 0; index < kernel->tried_count; index++) {
        const struct tried_form *tried = &kernel->tried[index];
        if (tried->backend == backend &&
            memcmp(&tried->form, &launch->form, sizeof tried->form) == 0)
            return tried;
    }
    if (!array_reserve(&kernel->tried, &kernel->tried_capacity, kernel->tried_count + 1,
                       sizeof *kernel->tried))
        return NULL;
    struct tried_form *tried = &kernel->tried[kernel->tried_count];
    *tried = (struct tried_form){.form = launch->form, .backend = backend};
    if (custom_load(kernel->compute->scheduler->backends[backend], &kernel->text, launch,
                    &tried->kernel, &tried->problem) == CLINFER_ERROR_MEMORY)
        return NULL;
    kernel->tried_count++;
    return tried;
}

static clinfer_status gather(struct scheduler *scheduler, const clinfer_launch *given,
                             size_t backend, struct custom_launch *launch, clinfer_error *error)
{
    clinfer_status status = CLINFER_OK;
    for (size_t index = 0; index < given->argument_count && status == CLINFER_OK; index++) {
        clinfer_buffer *buffer = given->arguments[index].buffer;
        if (!buffer)
            continue;
        status = scheduler_make_resident(scheduler, &buffer->state, backend, error);
        launch->buffers[index] = buffer->state.resident[backend];
    }
    return status;
}

/* After a failure, nothing has run. */
static clinfer_status start_on_device(clinfer_kernel *kernel, const clinfer_launch *given,
                                      size_t backend, struct custom_launch *launch,
                                      clinfer_error *error)
{
    struct scheduler *scheduler = kernel->compute->scheduler;
    if (backend_is_inherited(scheduler->backends[backend]))
        return fork_fail(kernel->text.name, error);
    const struct tried_form *tried = try_form(kernel, backend, launch);
    if (!tried)
        return FAIL_MEMORY(error, kernel->text.name);
    if (!tried->kernel)
        return FAIL(error, CLINFER_ERROR_DEVICE, kernel->text.name, "%s", tried->problem.why);
    clinfer_status status = gather(scheduler, given, backend, launch, error);
    if (status != CLINFER_OK)
        return status;
    return custom_enqueue(scheduler->backends[backend], tried->kernel, launch, error);
}

/* A kernel that fails half way may have written to any of its buffers. */
static clinfer_status finish_on_device(clinfer_compute *compute, const clinfer_launch *given,
                                       size_t backend, clinfer_error *error)
{
    clinfer_status status = scheduler_finish(compute->scheduler, backend, error);
    compute->scheduler->device_ops += status == CLINFER_OK;
    if (status == CLINFER_OK)
        return status;
    for (size_t index = 0; index < given->argument_count; index++) {
        if (given->arguments[index].buffer)
            executor_forget(compute->scheduler, &given->arguments[index].buffer->state);
    }
    scheduler_evacuate(compute->scheduler, NULL);
    return CLINFER_ERROR_DEVICE;
}

static clinfer_status run_on_cpu(clinfer_kernel *kernel, const clinfer_launch *given,
                                 struct custom_launch *launch, clinfer_error *error)
{
    struct scheduler *scheduler = kernel->compute->scheduler;
    if (!kernel->fallback)
        return FAIL(error, CLINFER_ERROR_NO_DEVICE, kernel->text.name,
                    "the work is on the CPU, and the kernel has no fallback");
    clinfer_status status = gather(scheduler, given, CPU, launch, error);
    if (status != CLINFER_OK)
        return status;
    void *arguments[CLINFER_MAX_ARGUMENTS];
    for (size_t index = 0; index < given->argument_count; index++)
        arguments[index] = launch->buffers[index] ? cpu_buffer_data(launch->buffers[index])
                                                  : (void *)launch->values[index];
    kernel->fallback(kernel->user, given, arguments);
    scheduler->cpu_ops++;
    return CLINFER_OK;
}

static clinfer_status run(clinfer_kernel *kernel, const clinfer_launch *given,
                          struct custom_launch *launch, clinfer_error *error)
{
    size_t backend = compute_backend(kernel->compute);
    if (backend == CPU)
        return run_on_cpu(kernel, given, launch, error);
    clinfer_error problem;
    clinfer_status status = start_on_device(kernel, given, backend, launch, &problem);
    if (status == CLINFER_OK)
        return finish_on_device(kernel->compute, given, backend, error);
    if (!is_device_failure(status) || !kernel->fallback)
        return FAIL(error, status, kernel->text.name, "%s", problem.why);
    char subject[128];
    snprintf(subject, sizeof subject, "kernel %s", kernel->text.name);
    status = scheduler_fall_back(kernel->compute->scheduler, backend, subject, problem.why, error);
    return status == CLINFER_OK ? run_on_cpu(kernel, given, launch, error) : status;
}

clinfer_status clinfer_kernel_run(clinfer_kernel *kernel, const clinfer_launch *launch,
                                  clinfer_error *error)
{
    RETURN_IF_NULL(error, kernel);
    RETURN_IF_NULL(error, launch);
    clinfer_launch given;
    struct custom_launch custom = {.read = read_argument, .user = &given};
    clinfer_status status = sized_copy(&given, sizeof given, launch, "clinfer_launch", error);
    if (status == CLINFER_OK)
        status = read_launch(kernel, &given, &custom, error);
    if (status != CLINFER_OK)
        return status;
    status = run(kernel, &given, &custom, error);
    for (size_t index = 0; index < given.argument_count; index++) {
        if (given.arguments[index].buffer)
            status = buffer_settle(given.arguments[index].buffer, status, error);
    }
    return status;
}
