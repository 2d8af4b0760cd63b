/* The probe's side of a program's own kernel. custom.c describes the request. */
#include "backend/opencl/custom.h"

#include "backend/opencl/storage.h"
#include "backend/opencl/trial/trial.h"
#include "base/reader.h"

#include <stdlib.h>
#include <string.h>

#define GUARD_VALUE 0xA5

static char *take_text(struct reader *reader)
{
    size_t left = reader_left(reader);
    const char *start = reader_take(reader, 0);
    return start ? (char *)reader_take(reader, strnlen(start, left) + 1) : NULL;
}

static clinfer_status copy_buffer(struct backend *backend, const void *sample, size_t sent,
                                  size_t size, struct buffer **buffer, clinfer_error *error)
{
    char *contents = calloc(size + TRIAL_GUARD_BYTES, 1);
    if (!contents)
        return FAIL_MEMORY(error, "probe");
    memcpy(contents, sample, sent);
    memset(contents + size, GUARD_VALUE, TRIAL_GUARD_BYTES);
    clinfer_status status =
        backend->calls->allocate(backend, size + TRIAL_GUARD_BYTES, buffer, error);
    if (status == CLINFER_OK)
        status =
            backend->calls->write(backend, *buffer, 0, contents, size + TRIAL_GUARD_BYTES, error);
    if (status == CLINFER_OK)
        status = backend->calls->finish(backend, error);
    free(contents);
    return status;
}

static clinfer_status take_arguments(struct backend *backend, struct reader *reader,
                                     struct custom_launch *launch, clinfer_error *error)
{
    clinfer_status status = CLINFER_OK;
    reader_copy(reader, launch->global, sizeof launch->global);
    for (size_t index = 0; index < launch->form.count && status == CLINFER_OK; index++) {
        size_t size = launch->sizes[index] = reader_u64(reader), sent = reader_u64(reader);
        const void *sample = reader_take(reader, sent);
        if (!sample || sent > size)
            return FAIL(error, CLINFER_ERROR_DEVICE, "probe", "the question is malformed");
        if (launch->form.kinds[index] == CUSTOM_VALUE)
            launch->values[index] = sample;
        else if (launch->form.kinds[index] == CUSTOM_BUFFER)
            status = copy_buffer(backend, sample, sent, size, &launch->buffers[index], error);
    }
    return status;
}

static clinfer_status check_guard(struct backend *backend, const struct custom_launch *launch,
                                  size_t index, clinfer_error *error)
{
    unsigned char guard[TRIAL_GUARD_BYTES], expected[TRIAL_GUARD_BYTES];
    memset(expected, GUARD_VALUE, sizeof expected);
    clinfer_status status = backend->calls->read(backend, launch->buffers[index],
                                                 launch->sizes[index], guard, sizeof guard, error);
    if (status == CLINFER_OK && memcmp(guard, expected, sizeof guard) != 0)
        return FAIL(error, CLINFER_ERROR_DEVICE, backend->name,
                    "the kernel wrote past the end of argument %zu", index);
    return status;
}

static clinfer_status build(const struct context *context, const struct custom_text *text,
                            struct bytes *binary, clinfer_error *error)
{
    cl_program program = NULL;
    clinfer_status status = context_build(context, text->source, text->options, &program, error);
    if (status != CLINFER_OK)
        return status;
    status = context_save_binary(context, program, binary, error);
    context->cl->clReleaseProgram(program);
    return status;
}

clinfer_status opencl_custom_job(struct context *context, const void *request, size_t request_size,
                                 struct bytes *reply, clinfer_error *error)
{
    struct reader reader = {.data = request, .size = request_size};
    struct custom_launch launch = {0};
    struct custom_text text;
    reader_copy(&reader, &launch.form, sizeof launch.form);
    text.source = take_text(&reader);
    text.name = take_text(&reader);
    text.options = take_text(&reader);
    if (!text.options || launch.form.count > CLINFER_MAX_ARGUMENTS)
        return FAIL(error, CLINFER_ERROR_DEVICE, "probe", "the question is malformed");

    struct opencl opencl;
    struct backend *backend = &opencl.base;
    cl_kernel kernel = NULL;
    opencl_init(&opencl, context);
    clinfer_status status = build(context, &text, reply, error);
    if (status == CLINFER_OK)
        status = custom_create(backend, reply, &text, &kernel, error);
    if (status == CLINFER_OK)
        status = take_arguments(backend, &reader, &launch, error);
    if (status == CLINFER_OK)
        status = custom_enqueue(backend, kernel, &launch, error);
    if (status == CLINFER_OK)
        status = backend->calls->finish(backend, error);
    for (size_t index = 0; index < launch.form.count; index++) {
        if (status == CLINFER_OK && launch.buffers[index])
            status = check_guard(backend, &launch, index, error);
        storage_release(backend, launch.buffers[index]);
    }
    custom_release(backend, kernel);
    opencl_release(&opencl);
    return status;
}
