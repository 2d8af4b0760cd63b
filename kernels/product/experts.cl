/* Choosing experts, grouping rows by expert, and mixing the experts' results. */
#include "common.cl"

/* How many come before it: the larger ones, and equal ones with a lower index. */
INLINE uint place_among(local const float *values, uint count, uint index)
{
    const float own = values[index];
    uint place = 0;
    for (uint other = 0; other < count; other++)
        place += (values[other] > own) | ((values[other] == own) & (other < index));
    return place;
}

INLINE float group_worth(local const float *ranks, uint size, bool best_two)
{
    float2 best = -INFINITY;
    for (uint index = 0; index < size; index++)
        best = (float2)(fmax(best.x, ranks[index]), fmax(best.y, fmin(best.x, ranks[index])));
    return best_two && size > 1 ? best.x + best.y : best.x;
}

/* A work-group takes one row. */
kernel GROUP_OF(128) void route(struct experts_args args, global const float *logits,
                                global const float *bias, global const float *scales,
                                global int *chosen, global float *weights)
{
    local float ranks[MAX_EXPERTS], values[MAX_EXPERTS], worth[MAX_EXPERTS], scratch[128];
    local uint order[MAX_EXPERTS];
    const uint item = get_local_id(0), row = get_group_id(0), experts = args.width,
               used = args.used;
    for (uint expert = item; expert < experts; expert += 128) {
        const float logit = logits[row * experts + expert];
        const float value = args.sigmoid ? activate(ACTIVATION_SIGMOID, logit, 0.0f) : logit;
        const float rank = args.has_bias ? value + bias[expert] : value;
        values[expert] = value;
        ranks[expert] = isnan(rank) ? -INFINITY : rank;
    }
    SYNC();
    const uint groups = args.groups_used < args.groups ? args.groups : 0;
    const uint size = experts / max(groups, 1U);
    for (uint group = item; group < groups; group += 128)
        worth[group] = group_worth(ranks + group * size, size, args.sigmoid);
    SYNC();
    for (uint expert = item; expert < groups * size; expert += 128) {
        if (place_among(worth, groups, expert / size) >= args.groups_used)
            ranks[expert] = -INFINITY;
    }
    SYNC();
    for (uint expert = item; expert < experts; expert += 128)
        order[place_among(ranks, experts, expert)] = expert;
    SYNC();
    const float peak = values[order[0]];
    float own = 0.0f;
    for (uint place = item; place < (args.renormalise ? used : experts); place += 128)
        own += args.sigmoid ? values[order[place]] : exp(values[order[place]] - peak);
    const float total = group_sum(scratch, 128, own) + 1e-20f;
    const float scale = args.sigmoid && !args.renormalise ? args.scale : args.scale / total;
    for (uint place = item; place < used; place += 128) {
        const uint expert = order[place];
        const float weight = args.sigmoid ? values[expert] : exp(values[expert] - peak);
        chosen[row * used + place] = expert;
        weights[row * used + place] = weight * scale * (args.has_y ? scales[expert] : 1.0f);
    }
}

kernel GROUP_OF(64) void gate_experts(struct experts_args args, global const float *x,
                                      global const float *y, global const float *gate_bias,
                                      global const float *up_bias, global const int *chosen,
                                      global float *out)
{
    const uint column = get_global_id(0), row = get_global_id(1), width = args.width;
    if (column >= width)
        return;
    const uint at = row * (args.has_y ? width : 2 * width) + column;
    float gate = x[at], up = args.has_y ? y[at] : x[at + width];
    if (args.has_bias) {
        gate += gate_bias[chosen[row] * width + column];
        up += up_bias[chosen[row] * width + column];
    }
    if (args.limit > 0.0f) {
        gate = fmin(gate, args.limit) * args.scale;
        up = (clamp(up, -args.limit, args.limit) + 1.0f) / args.scale;
    }
    out[row * width + column] = activate(args.activation, gate, 0.0f) * up;
}

/* Writes where each expert's rows start, the end, and then the rows. A work-group takes one
 * expert, and a work-item one stretch of the rows. */
kernel GROUP_OF(64) void sort_rows(struct experts_args args, global const int *chosen,
                                   global uint *order)
{
    local uint earlier[64], matching[64];
    const uint item = get_local_id(0), experts = get_num_groups(0), stretch = (args.rows + 63) / 64;
    const int expert = get_group_id(0);
    const uint begin = item * stretch, end = min(begin + stretch, args.rows);
    uint2 counts = 0;
    for (uint row = begin; row < end; row++)
        counts += (uint2)(chosen[row] < expert, chosen[row] == expert);
    earlier[item] = counts.x;
    matching[item] = counts.y;
    SYNC();
    uint at = 0;
    for (uint other = 0; other < 64; other++)
        at += earlier[other] + (other < item ? matching[other] : 0);
    if (item == 0)
        order[expert] = at;
    if (item == 0 && expert == 0)
        order[experts] = args.rows;
    for (uint row = begin; row < end; row++) {
        if (chosen[row] == expert)
            order[experts + 1 + at++] = row;
    }
}

kernel GROUP_OF(64) void mix_experts(struct experts_args args, global const float *x,
                                     global const float *weights, global const float *residual,
                                     global const float *bias, global const int *chosen,
                                     global float *out)
{
    const uint column = get_global_id(0), row = get_global_id(1);
    if (column >= args.width)
        return;
    float sum = args.has_residual ? residual[row * args.width + column] : 0.0f;
    for (uint part = row * args.used; part < (row + 1) * args.used; part++) {
        const float added = args.has_bias ? bias[chosen[part] * args.width + column] : 0.0f;
        sum += (x[part * args.width + column] + added) * weights[part];
    }
    out[row * args.width + column] = sum;
}
