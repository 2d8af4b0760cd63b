#include "graph/define.h"

bool all_are(const struct node *node, enum type type)
{
    for (size_t port = 0; port < PORT_COUNT; port++) {
        if (node->in[port] && node->in[port]->type != type)
            return false;
    }
    return true;
}

bool bias_has(const struct node *node, size_t count)
{
    return !node->in[IN_BIAS] || shape_count(&node->in[IN_BIAS]->shape) == count;
}

bool graph_accepts(struct graph *graph, const char *what, const struct tensor *x)
{
    size_t bytes;
    if (latched(&graph->error))
        return false;
    if (!x || x->replaced)
        return graph_refuse(graph, what, "an input is missing");
    if (!type_is_array(x->type))
        return graph_refuse(graph, what, "an input is not f32, i32, i64 or bool");
    if (!shape_bytes(&x->shape, x->type, &bytes))
        return graph_refuse(graph, what, "an input is too large");
    return true;
}

bool graph_accepts_axis(struct graph *graph, const char *what, const struct tensor *x, size_t axis)
{
    return graph_accepts(graph, what, x) &&
           (axis < x->shape.rank || graph_refuse(graph, what, "the input has no such axis"));
}

bool graph_accepts_reals(struct graph *graph, const char *what, const struct tensor *x)
{
    return graph_accepts(graph, what, x) && (x->type == TYPE_F32 || x->type == TYPE_F64 ||
                                             graph_refuse(graph, what, "the input is not fp32"));
}

void deliver(struct graph *graph, struct tensor *result)
{
    if (!latched(&graph->error))
        graph->nodes[graph->node_count - 1].out[0] = result;
}

void connect_epilogue(struct node *node, const struct epilogue *epilogue)
{
    node->in[IN_BIAS] = epilogue->bias;
    node->in[IN_RESIDUAL] = epilogue->residual;
    node->params.activation = epilogue->activation;
    node->params.slope = epilogue->slope;
    node->params.residual_first = epilogue->residual_first;
}

static double activated(const struct op_params *params, double x)
{
    if (params->activation == ACTIVATION_SOFT_CAP)
        return params->soft_cap * tanh(x / params->soft_cap);
    return function_value(activation_function(params->activation), x, params->slope, 0);
}

double apply_epilogue(const struct op_params *params, double value, double residual)
{
    return params->residual_first ? activated(params, value + residual)
                                  : activated(params, value) + residual;
}

void copy_values(const struct node *node, const struct operands *operands, size_t to, size_t port,
                 size_t from, size_t count)
{
    size_t size = type_traits(node->out[0]->type)->block_bytes;
    memcpy((char *)operands->out[0] + to * size, (const char *)operands->in[port] + from * size,
           count * size);
}

void cursor_open(struct cursor *cursor, const struct tensor *tensor, const void *data, size_t row)
{
    cursor->type = tensor->type;
    cursor->row = (const char *)data + row * type_bytes(tensor->type, tensor_width(tensor));
    cursor->width = tensor_width(tensor);
    cursor->start = SIZE_MAX;
}

double cursor_at(struct cursor *cursor, size_t index)
{
    size_t start = index - index % QUANT_MAX_VALUES;
    if (start != cursor->start) {
        cursor->start = start;
        type_decode(cursor->type, cursor->row + type_bytes(cursor->type, start),
                    size_min(QUANT_MAX_VALUES, cursor->width - start), cursor->piece);
    }
    return cursor->piece[index - start];
}

double cursor_dot(struct cursor *cursor, size_t start, const float *x, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += cursor_at(cursor, start + i) * x[i];
    return sum;
}
