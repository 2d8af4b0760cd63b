/* Joins the parts that attention.cl wrote. A work-group takes 16 values of a head, and 16 parts
 * at a time. */
#include "scores.cl"

kernel GROUP_OF(256) void attention_merge(struct merge_args args, global const float *partial,
                                          global float *out)
{
    local float sums[256], peaks[256], totals[256];
    const uint item = get_local_id(0), head = get_group_id(1), head_size = args.head_size;
    const uint index = get_group_id(0) * 16 + item % 16;
    float sum = 0.0f, peak = NO_SCORE, total = 0.0f;
    for (uint part = item / 16; part < args.parts && index < head_size; part += 16) {
        global const float *from = partial + (head * args.parts + part) * (head_size + 2);
        float higher = fmax(peak, from[head_size]);
        float decay = softmax_weight(peak - higher),
              factor = softmax_weight(from[head_size] - higher);
        sum = sum * decay + from[index] * factor;
        total = total * decay + from[head_size + 1] * factor;
        peak = higher;
    }
    sums[item] = sum;
    peaks[item] = peak;
    totals[item] = total;
    SYNC();
    if (item >= 16 || index >= head_size)
        return;
    unrolled_for (uint other = 16; other < 256; other += 16)
        peak = fmax(peak, peaks[item + other]);
    sum = total = 0.0f;
    unrolled_for (uint other = 0; other < 256; other += 16) {
        float factor = softmax_weight(peaks[item + other] - peak);
        sum += sums[item + other] * factor;
        total += totals[item + other] * factor;
    }
    out[head * head_size + index] = sum / total;
}
