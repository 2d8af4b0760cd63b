/* The scalar definitions of the primitive ops of graph.h, with sums in double precision. */
#include "graph/array_op.h"
#include "graph/attention.h"
#include "graph/definitions.h"

#include <math.h>
#include <string.h>

static const char *row_of(const struct tensor *tensor, const void *data, size_t row)
{
    return (const char *)data + row * type_bytes(tensor->type, tensor_width(tensor));
}

/* Walks along one row of any type, decoding a piece at a time. */
struct cursor {
    enum type type;
    const char *row;
    size_t width, start;
    float piece[QUANT_MAX_VALUES];
};

static void cursor_open(struct cursor *cursor, const struct tensor *tensor, const void *data,
                        size_t row)
{
    cursor->type = tensor->type;
    cursor->row = row_of(tensor, data, row);
    cursor->width = tensor_width(tensor);
    cursor->start = SIZE_MAX;
}

static double cursor_at(struct cursor *cursor, size_t index)
{
    size_t start = index - index % QUANT_MAX_VALUES;
    if (start != cursor->start) {
        cursor->start = start;
        type_decode(cursor->type, cursor->row + type_bytes(cursor->type, start),
                    size_min(QUANT_MAX_VALUES, cursor->width - start), cursor->piece);
    }
    return cursor->piece[index - start];
}

static double cursor_dot(struct cursor *cursor, size_t start, const float *x, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += cursor_at(cursor, start + i) * x[i];
    return sum;
}

void reference_gather(const struct node *node, const struct operands *operands)
{
    const struct tensor *table = node->in[IN_WEIGHT];
    const int32_t *batch = operands->in[IN_BATCH];
    size_t width = tensor_width(table);
    for (size_t row = 0; row < node->params.count; row++) {
        size_t index = (size_t)batch[row * BATCH_COLUMNS + node->params.column];
        float *out = (float *)operands->out[0] + row * width;
        type_decode(table->type, row_of(table, operands->in[IN_WEIGHT], index), width, out);
        for (size_t i = 0; i < width; i++)
            out[i] *= node->params.scale;
    }
}

void reference_norm(const struct node *node, const struct operands *operands)
{
    size_t span = tensor_width(node->in[IN_NORM_WEIGHT]);
    const float *x = operands->in[IN_X];
    float *out = operands->out[0];
    for (size_t start = 0; start < shape_count(&node->in[IN_X]->shape); start += span) {
        double mean = 0, variance = 0;
        for (size_t i = 0; i < span && node->params.norm == NORM_LAYER; i++)
            mean += x[start + i] / (double)span;
        for (size_t i = 0; i < span; i++)
            variance += (x[start + i] - mean) * (x[start + i] - mean) / (double)span;
        for (size_t i = 0; i < span; i++) {
            double normal = (x[start + i] - mean) / sqrt(variance + node->params.epsilon);
            out[start + i] = (float)(normal * float_at(operands->in[IN_NORM_WEIGHT], i) +
                                     optional_at(operands->in[IN_NORM_BIAS], i) +
                                     optional_at(operands->in[IN_RESIDUAL], start + i));
        }
    }
}

void reference_matmul(const struct node *node, const struct operands *operands)
{
    const struct tensor *weight = node->in[IN_WEIGHT];
    const int32_t *experts = operands->in[IN_EXPERTS];
    size_t width = tensor_width(weight), outputs = tensor_width(node->out[0]);
    size_t rows = tensor_rows(node->out[0]), rows_per_input = rows / tensor_rows(node->in[IN_X]);
    for (size_t row = 0; row < rows; row++) {
        const float *x = (const float *)operands->in[IN_X] + row / rows_per_input * width;
        size_t first = experts ? (size_t)experts[row] * outputs : 0;
        for (size_t output = 0; output < outputs; output++) {
            struct cursor cursor;
            cursor_open(&cursor, weight, operands->in[IN_WEIGHT], first + output);
            ((float *)operands->out[0])[row * outputs + output] =
                (float)cursor_dot(&cursor, 0, x, width);
        }
    }
}

void reference_binary(const struct node *node, const struct operands *operands)
{
    const struct shape *whole = &node->out[0]->shape;
    size_t x_strides[MAX_RANK], y_strides[MAX_RANK];
    shape_strides(&node->in[IN_X]->shape, whole, x_strides);
    shape_strides(&node->in[IN_Y]->shape, whole, y_strides);
    for (size_t index = 0; index < shape_count(whole); index++) {
        size_t rest = index, x_index = 0, y_index = 0;
        for (size_t axis = whole->rank; axis-- > 0; rest /= whole->sizes[axis]) {
            x_index += rest % whole->sizes[axis] * x_strides[axis];
            y_index += rest % whole->sizes[axis] * y_strides[axis];
        }
        float x = float_at(operands->in[IN_X], x_index), y = float_at(operands->in[IN_Y], y_index);
        ((float *)operands->out[0])[index] = node->op == OP_ADD ? x + y : x * y;
    }
}

double reference_activation(const struct op_params *params, double x)
{
    if (params->activation == ACTIVATION_SOFT_CAP)
        return params->soft_cap * tanh(x / params->soft_cap);
    return function_value(activation_function(params->activation), x, params->slope, 0);
}

void reference_activate(const struct node *node, const struct operands *operands)
{
    float *out = operands->out[0];
    for (size_t i = 0; i < shape_count(&node->out[0]->shape); i++)
        out[i] = (float)reference_activation(&node->params, float_at(operands->in[IN_X], i));
}

void reference_cast(const struct node *node, const struct operands *operands)
{
    enum type from = node->in[IN_X]->type, to = node->out[0]->type;
    const void *x = operands->in[IN_X];
    void *out = operands->out[0];
    size_t count = shape_count(&node->out[0]->shape);
    for (size_t i = 0; i < count; i++) {
        if (from == TYPE_F32 || to == TYPE_F32 || to == TYPE_BOOL)
            plain_store(to, out, i, plain_load(from, x, i));
        else if (to == TYPE_I32)
            ((int32_t *)out)[i] = (int32_t)integer_at(from, x, i);
        else
            ((int64_t *)out)[i] = integer_at(from, x, i);
    }
}

void reference_rope(const struct node *node, const struct operands *operands)
{
    const struct batch_row *batch = operands->in[IN_BATCH];
    size_t width = tensor_width(node->in[IN_X]), pairs = node->in[IN_ROPE]->shape.sizes[1];
    bool halves = node->params.rope_style == ROPE_HALVES;
    memcpy(operands->out[0], operands->in[IN_X], tensor_bytes(node->out[0]));
    for (size_t start = 0; start < shape_count(&node->out[0]->shape);
         start += node->params.head_size) {
        size_t position = (size_t)batch[start / width].position;
        const float *turn = (const float *)operands->in[IN_ROPE] + position * pairs * 2;
        float *head = (float *)operands->out[0] + start;
        for (size_t pair = 0; pair < pairs; pair++, turn += 2) {
            size_t first = halves ? pair : 2 * pair, second = first + (halves ? pairs : 1);
            double a = head[first], b = head[second];
            head[first] = (float)(a * turn[0] - b * turn[1]);
            head[second] = (float)(a * turn[1] + b * turn[0]);
        }
    }
}

void reference_store(const struct node *node, const struct operands *operands)
{
    const struct tensor *cache = node->out[0];
    const struct batch_row *batch = operands->in[IN_BATCH];
    size_t width = tensor_width(cache);
    for (size_t row = 0; row < tensor_rows(node->in[IN_X]); row++) {
        size_t slot =
            (size_t)batch[row].sequence * cache->shape.sizes[1] + (size_t)batch[row].position;
        type_traits(cache->type)
            ->encode((const float *)operands->in[IN_X] + row * width, width,
                     (char *)operands->out[0] + slot * type_bytes(cache->type, width));
    }
}

static void attend(const struct node *node, const struct operands *operands, size_t row,
                   size_t head)
{
    const struct op_params *params = &node->params;
    const struct tensor *keys = node->in[IN_KEYS];
    struct sight sight = attention_sight(node, operands, row);
    size_t size = params->head_size, width = tensor_width(node->in[IN_X]);
    size_t column = head / (width / tensor_width(keys)) * size;
    const float *query = (const float *)operands->in[IN_X] + row * width + head * size;
    float *out = (float *)operands->out[0] + row * width + head * size;

    /* `out` is the weighted mean of the values so far; `total` is the weights' sum over e^peak. */
    double peak = -INFINITY, total = 0;
    memset(out, 0, size * sizeof *out);
    for (size_t position = sight.start; position < sight.end; position++) {
        size_t slot = attention_slot(node, operands, sight.sequence, position);
        struct cursor cursor;
        cursor_open(&cursor, keys, operands->in[IN_KEYS], slot);
        double score = params->scale * cursor_dot(&cursor, column, query, size);
        if (params->soft_cap != 0)
            score = params->soft_cap * tanh(score / params->soft_cap);
        /* In fp32, where a huge mask swallows the score. */
        if (node->in[IN_MASK])
            score = (float)score + attention_mask(node, operands, row, head)[position];
        if (score == -INFINITY)
            continue;
        double higher = fmax(peak, score), weight = exp(score - higher);
        total = total * exp(peak - higher) + weight;
        peak = higher;
        cursor_open(&cursor, node->in[IN_VALUES], operands->in[IN_VALUES], slot);
        for (size_t i = 0; i < size; i++)
            out[i] = (float)(out[i] + (cursor_at(&cursor, column + i) - out[i]) * weight / total);
    }
    for (size_t i = 0; total == 0 && i < size; i++)
        out[i] = NAN;
}

void reference_attention(const struct node *node, const struct operands *operands)
{
    const struct tensor *x = node->in[IN_X];
    for (size_t row = 0; row < tensor_rows(x); row++) {
        for (size_t head = 0; head < tensor_width(x) / node->params.head_size; head++)
            attend(node, operands, row, head);
    }
}

/* How many logits come before this one. Ties go to the lower index and NaN comes last, so every
 * place is taken exactly once. */
static size_t place_of(const float *logits, size_t count, size_t index)
{
    float own = fmaxf(logits[index], -INFINITY);
    size_t place = 0;
    for (size_t other = 0; other < count; other++) {
        float rival = fmaxf(logits[other], -INFINITY);
        place += rival > own || (rival == own && other < index);
    }
    return place;
}

void reference_route(const struct node *node, const struct operands *operands)
{
    size_t count = tensor_width(node->in[IN_X]), used = node->params.count;
    for (size_t row = 0; row < tensor_rows(node->in[IN_X]); row++) {
        const float *logits = (const float *)operands->in[IN_X] + row * count;
        int32_t *experts = (int32_t *)operands->out[0] + row * used;
        float *weights = (float *)operands->out[1] + row * used;
        for (size_t index = 0; index < count; index++) {
            size_t place = place_of(logits, count, index);
            if (place < used)
                experts[place] = (int32_t)index;
        }
        double peak = logits[experts[0]], total = 0;
        bool among_used = node->params.renormalise;
        for (size_t i = 0; i < (among_used ? used : count); i++)
            total += exp(logits[among_used ? (size_t)experts[i] : i] - peak);
        for (size_t i = 0; i < used; i++)
            weights[i] = (float)(exp(logits[experts[i]] - peak) / total);
    }
}

void reference_mix(const struct node *node, const struct operands *operands)
{
    const float *x = operands->in[IN_X], *weights = operands->in[IN_Y];
    size_t width = tensor_width(node->in[IN_X]), used = tensor_width(node->in[IN_Y]);
    for (size_t index = 0; index < shape_count(&node->out[0]->shape); index++) {
        double sum = optional_at(operands->in[IN_RESIDUAL], index);
        size_t first = index / width * used;
        for (size_t part = first; part < first + used; part++)
            sum += (double)x[part * width + index % width] * weights[part];
        ((float *)operands->out[0])[index] = (float)sum;
    }
}
