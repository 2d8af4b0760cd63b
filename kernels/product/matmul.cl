/* Weights times a large batch, decoding the weights on the way into local memory.
 *
 * 16 by 16 work-items each compute TOKENS by OUTPUTS results, DEPTH groups of 32 columns at a
 * time. The next tile is fetched into registers while the current one is multiplied. In the dot
 * tier, `x` is what quantise.cl wrote.
 *
 * With EXPERTS, the third axis of the grid is the expert, and `order` is what experts.cl sorted:
 * where each expert's rows start, then the rows. */
#include "weights.cl"

#define GROUP 256
#define TILE_TOKENS (16 * TOKENS)
#define TILE_OUTPUTS (16 * OUTPUTS)

/* Vectors per row and group: eight of floats, or two of bytes and one of scales. */
#define PLANES (DOT ? 3 : 8)
#define WEIGHT_PITCH (TILE_OUTPUTS + (DOT ? 2 : 0))
#define WEIGHTS_EACH ((TILE_OUTPUTS * DEPTH + GROUP - 1) / GROUP)
#define X_VECTORS (TILE_TOKENS * DEPTH * PLANES)
#define X_EACH ((X_VECTORS + GROUP - 1) / GROUP)

/* Bytes are fetched along the tokens, and floats along the columns, as each lie in memory. For
 * floats, the exclusive or spreads those neighbours over the memory banks. */
#define X_TOKEN(vector) (DOT ? (vector) % TILE_TOKENS : (vector) / (DEPTH * PLANES))
#define X_PLANE(vector) (DOT ? (vector) / TILE_TOKENS : (vector) % (DEPTH * PLANES))
#define X_SWIZZLE(plane) (DOT ? 0 : (plane) % 8)

INLINE void decode(const group *from, local float4 *to, codebook levels)
{
    float4 scales = group_scales(FORMAT, from);
#if DOT
    to[0] = as_float4(group_sixteen(FORMAT, from, 0, levels));
    to[WEIGHT_PITCH] = as_float4(group_sixteen(FORMAT, from, 1, levels));
    to[2 * WEIGHT_PITCH] = FORMAT & FORMAT_SPAN_16 ? scales : scales.xzxz;
#else
    unrolled_for (uint quad = 0; quad < 8; quad++)
        to[quad * WEIGHT_PITCH] = group_values(FORMAT, from, scales, quad, levels);
#endif
}

/* Adds one group's products. `weights` points at the work-item's first output. */
INLINE void multiply(local const float4 *weights, local const float4 *xs, uint first_token,
                     float sums[TOKENS][OUTPUTS])
{
#if DOT
    uint4 low[OUTPUTS], high[OUTPUTS];
    float4 scales[OUTPUTS];
    unrolled_for (uint output = 0; output < OUTPUTS; output++) {
        low[output] = as_uint4(weights[16 * output]);
        high[output] = as_uint4(weights[16 * output + WEIGHT_PITCH]);
        scales[output] = weights[16 * output + 2 * WEIGHT_PITCH];
    }
    unrolled_for (uint token = 0; token < TOKENS; token++) {
        local const float4 *at = xs + first_token + 16 * token;
        uint4 x_low = as_uint4(at[0]), x_high = as_uint4(at[TILE_TOKENS]);
        float4 x = at[2 * TILE_TOKENS];
        unrolled_for (uint output = 0; output < OUTPUTS; output++) {
            float4 w = scales[output];
            int first = dot_sixteen(low[output], x_low, 0);
            if (FORMAT & FORMAT_SPAN_16) {
                float second = (float)dot_sixteen(high[output], x_high, 0);
                sums[token][output] += x.x * (w.x * (float)first + w.y * second);
                if (FORMAT & FORMAT_MINIMUM)
                    sums[token][output] += w.z * x.z + w.w * x.w;
            } else {
                sums[token][output] += x.x * w.x * (float)dot_sixteen(high[output], x_high, first);
                if (FORMAT & FORMAT_MINIMUM)
                    sums[token][output] += w.y * x.y;
            }
        }
    }
#else
    rolled_for (uint quad = 0; quad < ROLLED(8); quad++) {
        local const float4 *w_at = weights + quad * WEIGHT_PITCH;
        local const float4 *x_at = xs + quad * TILE_TOKENS + (first_token ^ X_SWIZZLE(quad));
        float4 w[OUTPUTS];
        unrolled_for (uint output = 0; output < OUTPUTS; output++)
            w[output] = w_at[16 * output];
        unrolled_for (uint token = 0; token < TOKENS; token++) {
            float4 x = x_at[16 * token];
            unrolled_for (uint output = 0; output < OUTPUTS; output++)
                sums[token][output] = dot_add(w[output], x, sums[token][output]);
        }
    }
#endif
}

kernel GROUP_OF(GROUP) void matmul(struct product_args args, global const float *x,
                                   global const uchar *weight, global const uint *order,
                                   global float *out)
{
    local float4 weights[DEPTH * PLANES * WEIGHT_PITCH];
    local float4 xs[X_VECTORS];
    local uint levels[CODEBOOK_WORDS];
    fill_codebook(levels);
    const uint item = get_local_id(0), across = item % 16, down = item / 16;
    const uint width = args.width, outputs = args.outputs0,
               inputs = args.tokens / args.rows_per_input;
    const uint groups = (width + 31) / 32, tile_output = GROUP_ID(args.grid, 1) * TILE_OUTPUTS;
    uint tokens = inputs;
    if (EXPERTS) {
        uint expert = GROUP_ID(args.grid, 2), begin = order[expert];
        tokens = order[expert + 1] - begin;
        order += args.grid.whole[2] + 1 + begin;
        weight += (size_t)expert * outputs * args.stride;
    }

    rolled_for (uint tile_token = GROUP_ID(args.grid, 0) * TILE_TOKENS; tile_token < tokens;
                tile_token += args.grid.whole[0] * TILE_TOKENS) {
        uint x_rows[X_EACH];
        unrolled_for (uint turn = 0; turn < X_EACH; turn++) {
            uint token = min(tile_token + X_TOKEN(item + turn * GROUP), tokens - 1);
            x_rows[turn] = EXPERTS ? order[token] / args.rows_per_input : token;
        }
        float sums[TOKENS][OUTPUTS] = {{0}};
        group next_weights[WEIGHTS_EACH];
        float4 next_xs[X_EACH];
        /* Each round fetches the tile at `start`, and multiplies the one before. */
        rolled_for (uint start = 0; start < groups + DEPTH; start += DEPTH) {
            unrolled_for (uint turn = 0; turn < WEIGHTS_EACH; turn++) {
                uint slot = item + turn * GROUP, row = min(tile_output + slot / DEPTH, outputs - 1);
                if (slot < TILE_OUTPUTS * DEPTH)
                    load_group(FORMAT, weight + (size_t)row * args.stride, width,
                               min(start + slot % DEPTH, groups - 1), &next_weights[turn]);
            }
            unrolled_for (uint turn = 0; turn < X_EACH; turn++) {
                uint plane = start * PLANES + X_PLANE(item + turn * GROUP);
                if (DOT)
                    next_xs[turn] =
                        ((global const float4 *)
                             x)[min(plane, groups * PLANES - 1) * inputs + x_rows[turn]];
                else if (RAGGED)
                    next_xs[turn] = load_quad(x + x_rows[turn] * width, plane * 4, width);
                else
                    next_xs[turn] = ((global const float4 *)
                                         x)[x_rows[turn] * (width / 4) + min(plane, width / 4 - 1)];
            }
            rolled_for (uint depth = 0; depth < ROLLED(DEPTH); depth++) {
                if (start > 0 && start - DEPTH + depth < groups)
                    multiply(weights + depth * PLANES * WEIGHT_PITCH + across,
                             xs + depth * PLANES * TILE_TOKENS, down, sums);
            }
            SYNC();
            unrolled_for (uint turn = 0; turn < WEIGHTS_EACH; turn++) {
                uint slot = item + turn * GROUP;
                if (slot < TILE_OUTPUTS * DEPTH)
                    decode(&next_weights[turn],
                           weights + slot % DEPTH * PLANES * WEIGHT_PITCH + slot / DEPTH, levels);
            }
            unrolled_for (uint turn = 0; turn < X_EACH; turn++) {
                uint vector = item + turn * GROUP, plane = X_PLANE(vector);
                if (vector < X_VECTORS)
                    xs[plane * TILE_TOKENS + (X_TOKEN(vector) ^ X_SWIZZLE(plane))] = next_xs[turn];
            }
            SYNC();
        }
        unrolled_for (uint token = 0; token < TOKENS; token++) {
            uint row = tile_token + down + 16 * token;
            if (row >= tokens)
                continue;
            global float *to = out + (size_t)(EXPERTS ? order[row] : row) * args.all_outputs;
            unrolled_for (uint output = 0; output < OUTPUTS; output++) {
                uint column = tile_output + across + 16 * output;
                if (column < outputs)
                    to[args.first_output + column] = sums[token][output];
            }
        }
    }
}
