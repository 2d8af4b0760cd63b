/* A request is the form and the three texts. The sample that follows it, and that the cache
 * ignores, is the global size and, for each argument, its size, how much of it is sent, and that
 * much. */
#include "backend/opencl/custom.h"

#include "backend/opencl/storage.h"
#include "platform/linking.h"

#include <string.h>

/* Of all buffers together. The probe has zeros for the rest. */
#define SAMPLE_BYTES (128 * MIB)

clinfer_status custom_create(struct backend *backend, const struct bytes *binary,
                             const struct custom_text *text, cl_kernel *kernel,
                             clinfer_error *error)
{
    struct opencl *opencl = (struct opencl *)backend;
    cl_program program = NULL;
    clinfer_status status = context_load_binary(opencl->context, binary->data, binary->size,
                                                text->options, &program, error);
    if (status != CLINFER_OK)
        return status;
    cl_int code = CL_SUCCESS;
    *kernel = opencl->cl->clCreateKernel(program, text->name, &code);
    opencl->cl->clReleaseProgram(program);
    return opencl_check(opencl, "clCreateKernel", code, error);
}

static const size_t *local_size(const struct custom_launch *launch)
{
    return launch->form.local[0] ? launch->form.local : NULL;
}

clinfer_status custom_enqueue(struct backend *backend, cl_kernel kernel,
                              const struct custom_launch *launch, clinfer_error *error)
{
    struct opencl *opencl = (struct opencl *)backend;
    const struct custom_form *form = &launch->form;
    clinfer_status status =
        linking_check(opencl->target.device, launch->global, local_size(launch), error);
    for (size_t index = 0; index < form->count && status == CLINFER_OK; index++) {
        cl_mem memory =
            form->kinds[index] == CUSTOM_BUFFER ? storage_memory(launch->buffers[index]) : NULL;
        status = OPENCL_CALL(opencl, error, clSetKernelArg, kernel, (cl_uint)index,
                             memory ? sizeof memory : launch->sizes[index],
                             memory ? (const void *)&memory : launch->values[index]);
    }
    if (status == CLINFER_OK)
        status = OPENCL_CALL(opencl, error, clEnqueueNDRangeKernel, opencl->queue, kernel,
                             (cl_uint)form->dimensions, NULL, launch->global, local_size(launch), 0,
                             NULL, NULL);
    backend->launches += status == CLINFER_OK;
    return status;
}

void custom_release(struct backend *backend, cl_kernel kernel)
{
    if (kernel && !backend_is_inherited(backend))
        ((struct opencl *)backend)->cl->clReleaseKernel(kernel);
}

static clinfer_status append_sample(const void *user, struct bytes *body, clinfer_error *error)
{
    const struct custom_launch *launch = user;
    clinfer_status status = CLINFER_OK;
    /* Small buffers, which tend to hold sizes and indices, always go whole. */
    size_t total = 0;
    for (size_t index = 0; index < launch->form.count; index++)
        total += launch->sizes[index];
    size_t most = total <= SAMPLE_BYTES ? total : SAMPLE_BYTES / launch->form.count;
    bytes_append(body, launch->global, sizeof launch->global);
    for (size_t index = 0; index < launch->form.count && status == CLINFER_OK; index++) {
        enum custom_kind kind = launch->form.kinds[index];
        uint64_t sizes[2] = {launch->sizes[index],
                             kind == CUSTOM_LOCAL ? 0 : size_min(launch->sizes[index], most)};
        bytes_append(body, sizes, sizeof sizes);
        void *data = bytes_extend(body, sizes[1]);
        if (data && kind == CUSTOM_VALUE)
            memcpy(data, launch->values[index], sizes[1]);
        else if (data && kind == CUSTOM_BUFFER)
            status = launch->read(launch->user, index, data, sizes[1], error);
    }
    return status;
}

clinfer_status custom_load(struct backend *backend, const struct custom_text *text,
                           const struct custom_launch *launch, cl_kernel *kernel,
                           clinfer_error *error)
{
    struct opencl *opencl = (struct opencl *)backend;
    clinfer_status status =
        linking_check(opencl->target.device, launch->global, local_size(launch), error);
    if (status != CLINFER_OK)
        return status;
    struct bytes request = {0}, binary = {0};
    bytes_append(&request, &launch->form, sizeof launch->form);
    bytes_append(&request, text->source, strlen(text->source) + 1);
    bytes_append(&request, text->name, strlen(text->name) + 1);
    bytes_append(&request, text->options, strlen(text->options) + 1);
    struct probe_question question = {.job = OPENCL_CUSTOM_JOB,
                                      .request = request.data,
                                      .request_size = request.size,
                                      .append_sample = append_sample,
                                      .sample = launch};
    status = request.failed ? FAIL_MEMORY(error, text->name)
                            : probe_ask(opencl->probe, &question, &binary, error);
    probe_rest(opencl->probe);
    if (status == CLINFER_OK)
        status = custom_create(backend, &binary, text, kernel, error);
    bytes_free(&request);
    bytes_free(&binary);
    return status;
}
