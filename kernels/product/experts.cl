/* Choosing experts, grouping rows by expert, and mixing the experts' results. */
#include "common.cl"

/* A work-group takes one row. An expert's place is the number of experts ahead of it. */
kernel GROUP_OF(128) void route(struct experts_args args, global const float *logits,
                                global int *chosen, global float *weights)
{
    local float staged[MAX_EXPERTS], ranked[MAX_EXPERTS], scratch[128];
    const uint item = get_local_id(0), row = get_group_id(0), experts = args.width,
               used = args.used;
    for (uint expert = item; expert < experts; expert += 128) {
        float logit = logits[row * experts + expert];
        staged[expert] = isnan(logit) ? -INFINITY : logit;
    }
    SYNC();
    for (uint expert = item; expert < experts; expert += 128) {
        float own = staged[expert];
        uint place = 0;
        for (uint other = 0; other < experts; other++)
            place += (staged[other] > own) | ((staged[other] == own) & (other < expert));
        ranked[place] = own;
        if (place < used)
            chosen[row * used + place] = expert;
    }
    SYNC();
    float own = 0.0f;
    for (uint place = item; place < (args.renormalise ? used : experts); place += 128)
        own += exp(ranked[place] - ranked[0]);
    const float total = group_sum(scratch, 128, own);
    for (uint place = item; place < used; place += 128)
        weights[row * used + place] = exp(ranked[place] - ranked[0]) / total;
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
                                     global float *out)
{
    const uint column = get_global_id(0), row = get_global_id(1);
    if (column >= args.width)
        return;
    float sum = args.has_residual ? residual[row * args.width + column] : 0.0f;
    for (uint part = row * args.used; part < (row + 1) * args.used; part++)
        sum += x[part * args.width + column] * weights[part];
    out[row * args.width + column] = sum;
}
