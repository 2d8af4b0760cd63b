/* Flash attention for rows that each have their own sequence, as in decoding.
 *
 * A work-group takes HEADS query heads that share one key head (GQA), and one part of the context.
 * LANES work-items share a key, eight values each; there are SLOTS such teams, and each keeps an
 * online softmax over its own KEYS keys per tile. With one part the result is final. With more,
 * each part writes its unnormalised sum, its peak and its total for attention_merge.cl.
 *
 * If BIDIRECTIONAL, the HEADS are instead the same head in neighbouring rows of one sequence, which
 * has `rows` of them. */
#include "cache.cl"
#include "scores.cl"

#define LANES (HEAD_SIZE / 8)
#define GROUP (LANES * SLOTS)
#define TILE (SLOTS * KEYS)
#define PITCH (LANES | 1) /* odd, to spread the partial scores over the memory banks */
#define PARTIAL_SIZE (HEADS * TILE * PITCH)
#if TURNS
#include "newest.cl"
#else
#define NEWEST_BUFFERS
#define NEW_HEADS 0
#endif
#define HEADS_SIZE ((SLOTS > NEW_HEADS ? SLOTS : NEW_HEADS) * HEAD_SIZE)
#define SHARED_SIZE (PARTIAL_SIZE > HEADS_SIZE ? PARTIAL_SIZE : HEADS_SIZE)

kernel GROUP_OF(GROUP) void attention(struct attention_args args, ATTENTION_BUFFERS NEWEST_BUFFERS)
{
    local float4 aligned[(SHARED_SIZE + 3) / 4];
    local float scores[HEADS * TILE], slot_peaks[HEADS * SLOTS], totals[SLOTS];
    local float *shared = (local float *)aligned;
    const uint item = get_local_id(0), lane = item % LANES, slot = item / LANES;
    const uint part = GROUP_ID(args.grid, 1), parts = args.grid.whole[1];
#if BIDIRECTIONAL
    const uint bands = (args.rows + HEADS - 1) / HEADS,
               first_row = GROUP_ID(args.grid, 2) % bands * HEADS;
    const uint sequence = GROUP_ID(args.grid, 2) / bands,
               head_count = min((uint)HEADS, args.rows - first_row);
    const uint position = keys_seen(batch, LENGTHS, sequence, args.span) - 1;
    const uint head_step = args.grid.whole[0],
               key_head = GROUP_ID(args.grid, 0) / args.heads_per_key;
    const uint first_head = (sequence * args.rows + first_row) * head_step + GROUP_ID(args.grid, 0);
#else
    const uint sequence = GROUP_ID(args.grid, 2), head_count = HEADS;
    const uint position = batch[AHEAD ? args.rows - 1 : sequence].z;
    const uint head_step = 1, key_head = GROUP_ID(args.grid, 0) * HEADS / args.heads_per_key;
    const uint first_head =
        (GROUP_ID(args.grid, 2) * args.grid.whole[0] + GROUP_ID(args.grid, 0)) * HEADS;
#endif

#if TURNS
    local float4 squares[NEW_HEADS * LANES / 4];
    local uint4 newest[2 * LANES];
    prepare_heads(args, shared, squares, (local half *)newest, queries + first_head * HEAD_SIZE,
                  new_keys + key_head * HEAD_SIZE, new_values + key_head * HEAD_SIZE, query_norm,
                  key_norm, value_norm, rope + position * args.rotated_pairs);
    if (STORES && slot < 2 && part == 0 && first_head % args.heads_per_key == 0) {
        const uint index = slot_of(extra, 0, position) * args.key_width + key_head * HEAD_SIZE;
        ((global uint4 *)(slot ? values : keys))[index / 8 + lane] = newest[item];
    }
#endif

    float8 query[HEADS], sum[HEADS];
    float peak[HEADS], total[HEADS];
    unrolled_for (uint head = 0; head < HEADS; head++) {
#if TURNS
        const uint own = 2 * (head * LANES + lane);
        query[head] = (float8)(aligned[own], aligned[own + 1]) * args.scale;
#else
        uint own_head = first_head + min(head, head_count - 1) * head_step;
        query[head] = ((global const float8 *)queries)[own_head * LANES + lane] * args.scale;
#endif
        sum[head] = 0.0f;
        const bool has_sink = SINKS && slot == 0 && part == 0;
        peak[head] = has_sink ? sinks[GROUP_ID(args.grid, 0) * HEADS + head] : NO_SCORE;
        total[head] = has_sink ? 1.0f : 0.0f;
    }
    const uint base =
        (BIDIRECTIONAL ? keys_page(batch, LENGTHS, sequence) * args.span * args.key_width : 0) +
        key_head * HEAD_SIZE + lane * 8;
    const uint oldest = window_start(AHEAD ? batch[sequence].z : position, args.window);
    const uint share = (position - oldest) / (parts * SLOTS) * SLOTS + SLOTS;
    const uint begin = oldest + part * share, end = min(begin + share, position + 1);

#if TURNS
    SYNC();
#endif
    rolled_for (uint start = begin; start < end; start += TILE) {
        kv_bits key[KEYS], value[KEYS];
        unrolled_for (uint own = 0; own < KEYS; own++) {
            uint at = min(start + own * SLOTS + slot, end - 1);
#if STORES
            at ^= at == position; /* which another work-group may be writing */
#endif
            const uint index =
                base + slot_of(extra, sequence * args.table_step, at) * args.key_width;
            load_kv(KEY_TYPE, keys, index, &key[own]);
            load_kv(VALUE_TYPE, values, index, &value[own]);
        }
        unrolled_for (uint own = 0; own < KEYS; own++) {
#if STORES
            if (start + own * SLOTS + slot >= position)
                key[own].first = newest[lane];
#endif
            float8 k = kv_values(KEY_TYPE, &key[own]);
            unrolled_for (uint head = 0; head < HEADS; head++)
                shared[(head * TILE + own * SLOTS + slot) * PITCH + lane] =
                    dot_add(query[head].hi, k.hi, dot_add(query[head].lo, k.lo, 0.0f));
        }
        SYNC();
        for (uint index = item; index < HEADS * TILE; index += GROUP) {
            float score = 0.0f;
            unrolled_for (uint other = 0; other < LANES; other++)
                score += shared[index * PITCH + other];
            const uint key = start + index % TILE;
            score = cap_score(score, args.soft_cap);
#if MASK && BIDIRECTIONAL
            score = masked_score(score, mask_row(args, extra, sequence, GROUP_ID(args.grid, 0),
                                                 first_row + index / TILE)[min(key, end - 1)]);
#elif MASK
            score = masked_score(score, mask_row(args, sinks, sequence,
                                                 GROUP_ID(args.grid, 0) * HEADS + index / TILE,
                                                 0)[min(key, end - 1)]);
#endif
            scores[index] = key < end ? score : HIDDEN;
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
#if STORES
            if (start + own * SLOTS + slot >= position)
                value[own].first = newest[LANES + lane];
#endif
            float8 v = kv_values(VALUE_TYPE, &value[own]);
            unrolled_for (uint head = 0; head < HEADS; head++) {
                float factor = softmax_weight(weight[head][own] - peak[head]);
                sum[head] += factor * v;
                total[head] += factor;
            }
        }
    }

    unrolled_for (uint head = 0; head < HEADS; head++) {
        if (lane == 0)
            slot_peaks[head * SLOTS + slot] = peak[head];
    }
    unrolled_for (uint head = 0; head < HEADS; head++) {
        SYNC();
        float highest = NO_SCORE;
        unrolled_for (uint other = 0; other < SLOTS; other++)
            highest = fmax(highest, slot_peaks[head * SLOTS + other]);
        float decay = softmax_weight(peak[head] - highest);
        aligned[2 * item] = sum[head].lo * decay;
        aligned[2 * item + 1] = sum[head].hi * decay;
        if (lane == 0)
            totals[slot] = total[head] * decay;
        SYNC();
        unrolled_for (uint turn = 0; turn < (HEAD_SIZE + GROUP - 1) / GROUP; turn++) {
            const uint column = item + turn * GROUP;
            if (column >= HEAD_SIZE || head >= head_count)
                continue;
            uint own_head = first_head + head * head_step;
            float result = 0.0f, all = 0.0f;
            unrolled_for (uint other = 0; other < SLOTS; other++) {
                result += shared[other * HEAD_SIZE + column];
                all += totals[other];
            }
            if (parts == 1) {
                out[own_head * HEAD_SIZE + column] = result / all;
            } else {
                global float *to = out + (own_head * parts + part) * (HEAD_SIZE + 2);
                to[column] = result;
                if (column < 2)
                    to[HEAD_SIZE + column] = column ? all : highest;
            }
        }
    }
}
