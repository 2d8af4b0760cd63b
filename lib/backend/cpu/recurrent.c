/* The ops with a state. A task takes a part of it, which stays in the cache, through all rows. */
#include "backend/cpu/ops.h"

#include <math.h>

#define TASK_CHANNELS 512
#define TASK_STATE_ROWS 32

static void add_products(const float *x, const float *y, size_t count, float *sums)
{
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        *(quad *)(sums + i) += *(const quad *)(x + i) * *(const quad *)(y + i);
    for (; i < count; i++)
        sums[i] += x[i] * y[i];
}

static void conv_task(void *context, size_t index, size_t thread)
{
    (void)thread;
    static const float zeros[TASK_CHANNELS];
    const struct call *call = context;
    const struct node *node = call->node;
    const void *const *in = call->operands.in;
    size_t channels = tensor_width(node->in[IN_X]), past = tensor_rows(node->in[IN_FILTERS]) - 1;
    size_t first = index * TASK_CHANNELS, count = size_min(TASK_CHANNELS, channels - first);
    float loaded[MAX_TAPS][TASK_CHANNELS], *slots = (float *)call->operands.out[1] + first;
    const float *window[MAX_TAPS] = {zeros, zeros, zeros, zeros};
    for (size_t row = 0; row < tensor_rows(node->in[IN_X]); row++) {
        struct snapshot_move at = ((const struct snapshot_move *)in[IN_SNAPSHOTS])[row];
        for (size_t tap = 0; tap < past && at.from != SNAPSHOT_ROW_BEFORE; tap++)
            window[tap] =
                at.from < 0 ? zeros
                            : memcpy(loaded[tap], slots + ((size_t)at.from * past + tap) * channels,
                                     count * sizeof(float));
        window[past] = (const float *)in[IN_X] + row * channels + first;
        float *out = (float *)call->operands.out[0] + row * channels + first;
        memcpy(out, in[IN_BIAS] ? (const float *)in[IN_BIAS] + first : zeros, count * sizeof *out);
        for (size_t tap = 0; tap <= past; tap++)
            add_products(window[tap], (const float *)in[IN_FILTERS] + tap * channels + first, count,
                         out);
        if (node->params.activation != ACTIVATION_NONE)
            call->cpu->kernels.activate(node->params.activation, 0, out, count, out);
        for (size_t tap = 0; tap < past; tap++) {
            window[tap] = window[tap + 1];
            if (at.to >= 0)
                memcpy(slots + ((size_t)at.to * past + tap) * channels, window[tap],
                       count * sizeof(float));
        }
    }
}

bool cpu_causal_conv(struct call *call)
{
    threads_run(call->cpu->threads, divide_up(tensor_width(call->node->in[IN_X]), TASK_CHANNELS),
                conv_task, call);
    return true;
}

/* Some rows of one head's S. */
struct slice {
    size_t head, first, count;
    struct head_columns columns;
};

/* Both products read the old state, since S' q = decay S q + added (k . q). */
static void advance(const struct call *call, const struct slice *slice, size_t row,
                    const float *state, float *next)
{
    const struct recurrence_params *sizes = &call->node->params.recurrence;
    const float *const *in = (const float *const *)call->operands.in;
    size_t size = sizes->key_size, head = slice->head, at = row * sizes->heads + head;
    const float *x = in[IN_X] + row * recurrence_channels(sizes);
    float pair[2][MAX_KEY_SIZE], own[2][2], recalled[2][TASK_STATE_ROWS], added[TASK_STATE_ROWS];
    memcpy(pair[0], x + slice->columns.key, size * sizeof *x);
    memcpy(pair[1], x + slice->columns.query, size * sizeof *x);
    struct floats both = {(float *)pair, 2, MAX_KEY_SIZE};
    call->cpu->kernels.dot_floats(
        &(struct matrix){TYPE_F32, (uint8_t *)pair, 2, size, sizeof *pair}, both,
        (struct floats){(float *)own, 2, 2});
    call->cpu->kernels.dot_floats(&(struct matrix){TYPE_F32, (const uint8_t *)state, slice->count,
                                                   size, size * sizeof *state},
                                  both, (struct floats){(float *)recalled, 2, TASK_STATE_ROWS});

    float step = in[IN_STEPS][at] + in[IN_BIAS][head];
    step = fmaxf(step, 0) + log1pf(expf(-fabsf(step)));
    float decay = expf(step * in[IN_RATES][head]), gain = step, erased = 0, scale = 1;
    float skip = in[IN_SKIPS] ? in[IN_SKIPS][head] : 0;
    if (in[IN_STRENGTHS]) {
        float unit = 1 / sqrtf(own[0][0] + UNIT_LENGTH_EPSILON);
        gain = unit / (1 + expf(-in[IN_STRENGTHS][at]));
        erased = unit * decay;
        scale = 1 / sqrtf((own[1][1] + UNIT_LENGTH_EPSILON) * (float)size);
    }
    const float *values = x + slice->columns.value + slice->first;
    float *out = (float *)call->operands.out[0] + at * sizes->value_size + slice->first;
    for (size_t i = 0; i < slice->count; i++) {
        added[i] = gain * (values[i] - erased * recalled[0][i]);
        out[i] = scale * (decay * recalled[1][i] + added[i] * own[0][1]) + skip * values[i];
    }
    call->cpu->kernels.add_outer(decay, state, added, slice->count, pair[0], size, next);
}

/* A state is read and written in its slot where it has one, so decoding copies nothing. */
static void recurrence_task(void *context, size_t index, size_t thread)
{
    (void)thread;
    const struct call *call = context;
    const struct recurrence_params *sizes = &call->node->params.recurrence;
    struct slice slice = {.head = index % sizes->heads,
                          .first = index / sizes->heads * TASK_STATE_ROWS};
    slice.count = size_min(TASK_STATE_ROWS, sizes->value_size - slice.first);
    slice.columns = recurrence_columns(call->node, slice.head);
    size_t width = tensor_width(call->node->out[1]);
    float *slots = (float *)call->operands.out[1] +
                   (slice.head * sizes->value_size + slice.first) * sizes->key_size;
    alignas(CACHE_LINE) float held[TASK_STATE_ROWS * MAX_KEY_SIZE];
    float *state = held;
    for (size_t row = 0; row < tensor_rows(call->node->in[IN_X]); row++) {
        struct snapshot_move at =
            ((const struct snapshot_move *)call->operands.in[IN_SNAPSHOTS])[row];
        if (at.from >= 0)
            state = slots + (size_t)at.from * width;
        else if (at.from == SNAPSHOT_NONE || row == 0)
            state = memset(held, 0, slice.count * sizes->key_size * sizeof *held);
        float *next = at.to < 0 ? held : slots + (size_t)at.to * width;
        advance(call, &slice, row, state, next);
        state = next;
    }
}

bool cpu_recurrence(struct call *call)
{
    const struct recurrence_params *sizes = &call->node->params.recurrence;
    threads_run(call->cpu->threads, sizes->heads * divide_up(sizes->value_size, TASK_STATE_ROWS),
                recurrence_task, call);
    return true;
}
