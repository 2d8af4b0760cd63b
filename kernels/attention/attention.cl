/* Attention for rows that each have their own sequence, as in decoding.
 *
 * A work-group takes HEADS query heads that share one key head, and one part of the context.
 * LANES work-items share a key, eight values each; there are SLOTS such teams, and each keeps an
 * online softmax over its own KEYS keys per tile. With one part the result is final. With more,
 * each part writes its unnormalised sum, its peak and its total for attention_merge.cl.
 *
 * If BIDIRECTIONAL, the HEADS are instead the same head in neighbouring rows of one sequence, which
 * has `rows` of them. */
#define LANES (HEAD_SIZE / 8)
#define GROUP (LANES * SLOTS)
#define TILE (SLOTS * KEYS)
#define PITCH (LANES | 1) /* odd, to spread the partial scores over the memory banks */
#define PARTIAL_SIZE (HEADS * TILE * PITCH)
#define SHARED_SIZE (PARTIAL_SIZE > GROUP * 8 ? PARTIAL_SIZE : GROUP * 8)

kernel GROUP_OF(GROUP) void attention(global const float *queries, global const uchar *keys,
                                      global const uchar *values, global const int4 *batch,
                                      global float *out, uint heads_per_key, uint key_width,
                                      uint context, uint window, float scale, float soft_cap,
                                      uint rows, global const uint *ancestry, GRID_ARGUMENTS)
{
    local float4 aligned[(SHARED_SIZE + 3) / 4];
    local float scores[HEADS * TILE], peaks[HEADS * SLOTS], totals[SLOTS];
    local float *shared = (local float *)aligned;
    const uint item = get_local_id(0), lane = item % LANES, slot = item / LANES;
    const uint part = GROUP_ID(1), parts = GROUPS(1);
#if BIDIRECTIONAL
    const uint bands = (rows + HEADS - 1) / HEADS, first_row = GROUP_ID(2) % bands * HEADS;
    const uint sequence = GROUP_ID(2) / bands, head_count = min((uint)HEADS, rows - first_row);
    const uint position = keys_seen(batch, LENGTHS, sequence, context) - 1;
    const uint head_step = GROUPS(0), key_head = GROUP_ID(0) / heads_per_key;
    const uint first_head = (sequence * rows + first_row) * head_step + GROUP_ID(0);
#else
    const int4 at = batch[GROUP_ID(2)];
    const uint sequence = at.y, position = at.z, head_count = HEADS;
    const uint head_step = 1, key_head = GROUP_ID(0) * HEADS / heads_per_key;
    const uint first_head = (GROUP_ID(2) * GROUPS(0) + GROUP_ID(0)) * HEADS;
#endif

    float8 query[HEADS], sum[HEADS];
    float peak[HEADS], total[HEADS];
    unrolled_for (uint head = 0; head < HEADS; head++) {
        uint own_head = first_head + min(head, head_count - 1) * head_step;
        query[head] = ((global const float8 *)queries)[own_head * LANES + lane] * scale;
        sum[head] = 0.0f;
        peak[head] = NO_SCORE;
        total[head] = 0.0f;
    }
    const uint base =
        (ANCESTRY ? 0 : sequence * context * key_width) + key_head * HEAD_SIZE + lane * 8;
    const uint oldest = window_start(position, window);
    const uint share = (position - oldest) / (parts * SLOTS) * SLOTS + SLOTS;
    const uint begin = oldest + part * share, end = min(begin + share, position + 1);

    rolled_for (uint start = begin; start < end; start += TILE) {
        octet key[KEYS], value[KEYS];
        unrolled_for (uint own = 0; own < KEYS; own++) {
            uint cache_row = min(start + own * SLOTS + slot, end - 1);
            if (ANCESTRY)
                cache_row += ancestry[sequence * context + cache_row] * context;
            uint index = base + cache_row * key_width;
            load_octet(KEY_TYPE, keys, index, &key[own]);
            load_octet(VALUE_TYPE, values, index, &value[own]);
        }
        unrolled_for (uint own = 0; own < KEYS; own++) {
            float8 k = octet_values(KEY_TYPE, &key[own]);
            unrolled_for (uint head = 0; head < HEADS; head++)
                shared[(head * TILE + own * SLOTS + slot) * PITCH + lane] =
                    dot_add(query[head].hi, k.hi, dot_add(query[head].lo, k.lo, 0.0f));
        }
        SYNC();
        for (uint index = item; index < HEADS * TILE; index += GROUP) {
            float score = 0.0f;
            unrolled_for (uint other = 0; other < LANES; other++)
                score += shared[index * PITCH + other];
            scores[index] = start + index % TILE < end ? cap_score(score, soft_cap) : 2 * NO_SCORE;
        }
        SYNC();
        float weight[HEADS][KEYS];
        unrolled_for (uint head = 0; head < HEADS; head++) {
            float higher = peak[head];
            unrolled_for (uint own = 0; own < KEYS; own++) {
                weight[head][own] = scores[head * TILE + own * SLOTS + slot];
                higher = fmax(higher, weight[head][own]);
            }
            float decay = softmax_weight(peak[head] - higher);
            peak[head] = higher;
            sum[head] *= decay;
            total[head] *= decay;
        }
        unrolled_for (uint own = 0; own < KEYS; own++) {
            float8 v = octet_values(VALUE_TYPE, &value[own]);
            unrolled_for (uint head = 0; head < HEADS; head++) {
                float factor = softmax_weight(weight[head][own] - peak[head]);
                sum[head] += factor * v;
                total[head] += factor;
            }
        }
    }

    unrolled_for (uint head = 0; head < HEADS; head++) {
        if (lane == 0)
            peaks[head * SLOTS + slot] = peak[head];
    }
    unrolled_for (uint head = 0; head < HEADS; head++) {
        SYNC();
        float highest = NO_SCORE;
        unrolled_for (uint other = 0; other < SLOTS; other++)
            highest = fmax(highest, peaks[head * SLOTS + other]);
        float decay = softmax_weight(peak[head] - highest);
        aligned[2 * item] = sum[head].lo * decay;
        aligned[2 * item + 1] = sum[head].hi * decay;
        if (lane == 0)
            totals[slot] = total[head] * decay;
        SYNC();
        if (item < HEAD_SIZE && head < head_count) {
            uint own_head = first_head + head * head_step;
            float result = 0.0f, all = 0.0f;
            unrolled_for (uint other = 0; other < SLOTS; other++) {
                result += shared[other * HEAD_SIZE + item];
                all += totals[other];
            }
            if (parts == 1) {
                out[own_head * HEAD_SIZE + item] = result / all;
            } else {
                global float *to = out + (own_head * parts + part) * (HEAD_SIZE + 2);
                to[item] = result;
                if (item < 2)
                    to[HEAD_SIZE + item] = item ? all : highest;
            }
        }
    }
}
