/* Weights, softmax, norms and activations. */
#include "api/calls.h"
#include "api/required.h"
#include "graph/graph.h"

#include <clinfer/maths.h>

#include <stdlib.h>
#include <string.h>

struct clinfer_weights {
    clinfer_compute *compute;
    struct tensor tensor;
    void *data; /* kept for the CPU to fall back on */
};

/* SIZE_MAX on overflow, which no buffer holds. */
static size_t product_of(size_t rows, size_t width)
{
    size_t count;
    return size_multiply(rows, width, &count) ? count : SIZE_MAX;
}

static struct tensor *rows_of(struct graph *graph, const struct call *call)
{
    return call_view(graph, call->in[0], SHAPE(call->in_counts[0] / call->width, call->width));
}

static void keep_result(struct graph *graph, const struct call *call, struct tensor *result)
{
    if (result)
        graph_keep(graph, result, call_view(graph, call->out, result->shape));
}

static clinfer_status allocate_weights(clinfer_compute *compute, const char *name, size_t outputs,
                                       size_t width, clinfer_weights **weights,
                                       clinfer_error *error)
{
    enum type type = type_from_name(name);
    struct shape shape = SHAPE(outputs, width);
    size_t size;
    if (type != TYPE_F32 && type != TYPE_F16 && type != TYPE_BF16 && !type_is_quantised(type))
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, "weights", "clinfer has no type '%.80s'",
                    name);
    if (width % type_traits(type)->block_values != 0)
        return FAIL(error, CLINFER_ERROR_INPUT, "weights",
                    "rows of %s are a multiple of %zu values, and %zu is not", name,
                    type_traits(type)->block_values, width);
    if (!shape_bytes(&shape, type, &size) || size == 0)
        return FAIL(error, CLINFER_ERROR_INPUT, "weights", "the matrix is empty or too large");
    clinfer_weights *created = malloc(sizeof *created);
    void *data = malloc(size);
    if (!created || !data) {
        free(created);
        free(data);
        return FAIL_MEMORY(error, "weights");
    }
    *created = (clinfer_weights){compute, tensor_weight(type, shape, data, false), data};
    *weights = created;
    return CLINFER_OK;
}

static clinfer_status abandon(clinfer_weights **weights, clinfer_status status)
{
    clinfer_weights_free(*weights);
    *weights = NULL;
    return status;
}

clinfer_status clinfer_weights_create(clinfer_compute *compute, const char *type, size_t outputs,
                                      size_t width, const void *data, size_t size,
                                      clinfer_weights **weights, clinfer_error *error)
{
    RETURN_IF_NULL(error, weights);
    *weights = NULL;
    RETURN_IF_NULL(error, compute);
    RETURN_IF_NULL(error, type);
    RETURN_IF_NULL(error, data);
    clinfer_status status = allocate_weights(compute, type, outputs, width, weights, error);
    if (status != CLINFER_OK)
        return status;
    size_t expected = tensor_bytes(&(*weights)->tensor);
    if (size != expected)
        return abandon(weights, FAIL(error, CLINFER_ERROR_INPUT, "weights",
                                     "%zu rows of %zu values of %s take %zu bytes, not %zu",
                                     outputs, width, type, expected, size));
    memcpy((*weights)->data, data, size);
    return CLINFER_OK;
}

clinfer_status clinfer_weights_quantize(clinfer_compute *compute, const char *type, size_t outputs,
                                        size_t width, const float *values,
                                        clinfer_weights **weights, clinfer_error *error)
{
    RETURN_IF_NULL(error, weights);
    *weights = NULL;
    RETURN_IF_NULL(error, compute);
    RETURN_IF_NULL(error, type);
    RETURN_IF_NULL(error, values);
    clinfer_status status = allocate_weights(compute, type, outputs, width, weights, error);
    if (status != CLINFER_OK)
        return status;
    const struct type_traits *traits = type_traits((*weights)->tensor.type);
    if (!traits->encode)
        return abandon(weights, FAIL(error, CLINFER_ERROR_UNSUPPORTED, "weights",
                                     "clinfer rounds to f32, f16, q8_0 or q4_0, not to %s", type));
    traits->encode(values, outputs * width, (*weights)->data);
    return CLINFER_OK;
}

void clinfer_weights_free(clinfer_weights *weights)
{
    if (!weights)
        return;
    executor_forget(weights->compute->scheduler, &weights->tensor);
    free(weights->data);
    free(weights);
}

static void build_multiply(struct graph *graph, const struct call *call)
{
    keep_result(
        graph, call,
        graph_matmul(graph, rows_of(graph, call), &(struct matmul){.linear = {{call->in[1]}}}));
}

clinfer_status clinfer_weights_multiply(clinfer_weights *weights, clinfer_buffer *x, size_t rows,
                                        clinfer_buffer *y, clinfer_error *error)
{
    RETURN_IF_NULL(error, weights);
    RETURN_IF_NULL(error, x);
    RETURN_IF_NULL(error, y);
    if (y->compute != weights->compute)
        return FAIL(error, CLINFER_ERROR_INPUT, "matmul",
                    "the weights belong to another compute handle");
    size_t width = tensor_width(&weights->tensor);
    struct call call = {.build = build_multiply,
                        .name = "matmul",
                        .in = {[1] = &weights->tensor},
                        .in_counts = {product_of(rows, width)},
                        .out_count = product_of(rows, tensor_rows(&weights->tensor)),
                        .width = width};
    return call_run(&call, (clinfer_buffer *[CALL_INPUTS]){x}, y, error);
}

static struct call call_on_rows(build_fn *build, const char *name, size_t rows, size_t width)
{
    size_t count = product_of(rows, width);
    return (struct call){
        .build = build, .name = name, .in_counts = {count}, .out_count = count, .width = width};
}

static void build_softmax(struct graph *graph, const struct call *call)
{
    keep_result(graph, call, graph_softmax(graph, rows_of(graph, call), 1));
}

clinfer_status clinfer_buffer_softmax(clinfer_buffer *x, size_t rows, size_t width,
                                      clinfer_buffer *y, clinfer_error *error)
{
    RETURN_IF_NULL(error, x);
    RETURN_IF_NULL(error, y);
    struct call call = call_on_rows(build_softmax, "softmax", rows, width);
    return call_run(&call, (clinfer_buffer *[CALL_INPUTS]){x}, y, error);
}

static void build_norm(struct graph *graph, const struct call *call)
{
    struct norm norm = {.kind = (enum norm_kind)call->variant,
                        .epsilon = call->epsilon,
                        .weight = call_view(graph, call->in[1], SHAPE(call->width)),
                        .bias = call_view(graph, call->in[2], SHAPE(call->width))};
    keep_result(graph, call, graph_norm(graph, rows_of(graph, call), &norm, NULL));
}

static clinfer_status normalise(enum norm_kind kind, clinfer_buffer *const in[CALL_INPUTS],
                                size_t rows, size_t width, float epsilon, clinfer_buffer *y,
                                clinfer_error *error)
{
    if (!(epsilon >= 0))
        return FAIL(error, CLINFER_ERROR_INPUT, "norm", "epsilon is negative or not a number");
    struct call call = call_on_rows(build_norm, "norm", rows, width);
    call.in_counts[1] = width;
    call.in_counts[2] = in[2] ? width : 0;
    call.variant = kind;
    call.epsilon = epsilon;
    return call_run(&call, in, y, error);
}

clinfer_status clinfer_buffer_rms_norm(clinfer_buffer *x, size_t rows, size_t width,
                                       clinfer_buffer *weight, float epsilon, clinfer_buffer *y,
                                       clinfer_error *error)
{
    RETURN_IF_NULL(error, x);
    RETURN_IF_NULL(error, weight);
    RETURN_IF_NULL(error, y);
    return normalise(NORM_RMS, (clinfer_buffer *[CALL_INPUTS]){x, weight}, rows, width, epsilon, y,
                     error);
}

clinfer_status clinfer_buffer_layer_norm(clinfer_buffer *x, size_t rows, size_t width,
                                         clinfer_buffer *weight, clinfer_buffer *bias,
                                         float epsilon, clinfer_buffer *y, clinfer_error *error)
{
    RETURN_IF_NULL(error, x);
    RETURN_IF_NULL(error, weight);
    RETURN_IF_NULL(error, y);
    return normalise(NORM_LAYER, (clinfer_buffer *[CALL_INPUTS]){x, weight, bias}, rows, width,
                     epsilon, y, error);
}

static void build_activation(struct graph *graph, const struct call *call)
{
    keep_result(graph, call,
                graph_unary(graph, (enum function)call->variant, rows_of(graph, call)));
}

clinfer_status clinfer_buffer_activate(clinfer_activation activation, clinfer_buffer *x,
                                       size_t count, clinfer_buffer *y, clinfer_error *error)
{
    RETURN_IF_NULL(error, x);
    RETURN_IF_NULL(error, y);
    static const enum function functions[] = {
        [CLINFER_RELU] = FUNCTION_RELU, [CLINFER_SIGMOID] = FUNCTION_SIGMOID,
        [CLINFER_TANH] = FUNCTION_TANH, [CLINFER_SILU] = FUNCTION_SILU,
        [CLINFER_GELU] = FUNCTION_GELU, [CLINFER_GELU_TANH] = FUNCTION_GELU_TANH};
    if ((size_t)activation >= COUNT_OF(functions))
        return FAIL(error, CLINFER_ERROR_INPUT, "activate", "%d is not an activation",
                    (int)activation);
    struct call call = call_on_rows(build_activation, "activate", 1, count);
    call.variant = functions[activation];
    return call_run(&call, (clinfer_buffer *[CALL_INPUTS]){x}, y, error);
}
