/* For OP_ROPE_ATTENTION: what heads.cl does, within the work-group that then attends. Every
 * work-group makes its own copy of the newest key and value, and one of them STORES it. */
#define NEWEST_BUFFERS                                                                             \
    , global const float *new_keys, global const float *new_values,                                \
        global const float *query_norm, global const float *key_norm,                              \
        global const float *value_norm, global const float2 *rope

/* The query heads, and then the key and the value. */
#define NEW_HEADS (HEADS + (STORES ? 2 : 0))
#define PART_OF(head) ((head) < HEADS ? 0 : (head)-HEADS + 1)

/* Leaves the queries in `heads`, and the key and the value as halves in `newest`. The other
 * pointers are at this work-group's own heads, and `rope` at the position. */
INLINE void prepare_heads(struct attention_args args, local float *heads, local float4 *squares,
                          local half *newest, global const float *queries NEWEST_BUFFERS)
{
    rolled_for (uint unit = get_local_id(0); unit < NEW_HEADS * LANES; unit += GROUP) {
        const uint part = PART_OF(unit / LANES), lane = unit % LANES;
        global const float *from = part == 0 ? queries : part == 1 ? new_keys : new_values;
        global const float *norm = part == 0 ? query_norm : part == 1 ? key_norm : value_norm;
        const float8 weight =
            args.normed_parts >> part & 1 ? ((global const float8 *)norm)[lane] : (float8)(1.0f);
        const float8 x = ((global const float8 *)from)[part == 0 ? unit : lane];
        ((local float *)squares)[unit] = dot_add(x.hi, x.hi, dot_add(x.lo, x.lo, 0.0f));
        ((local float4 *)heads)[2 * unit] = x.lo * weight.lo;
        ((local float4 *)heads)[2 * unit + 1] = x.hi * weight.hi;
    }
    SYNC();
    rolled_for (uint index = get_local_id(0); index < NEW_HEADS * HEAD_SIZE / 2; index += GROUP) {
        const uint head = index / (HEAD_SIZE / 2), pair = index % (HEAD_SIZE / 2);
        const uint part = PART_OF(head);
        const float2 turn =
            part < 2 && pair < args.rotated_pairs ? rope[pair] : (float2)(1.0f, 0.0f);
        float4 sum = 0.0f;
        for (uint quad = 0; quad < LANES / 4; quad++)
            sum += squares[head * (LANES / 4) + quad];
        const uint2 at = head * HEAD_SIZE + rope_pair(pair, args.rotated_pairs, args.turns_halves);
        float2 value = (float2)(heads[at.x], heads[at.y]);
        if (args.normed_parts >> part & 1)
            value *= rsqrt(sum4(sum) / HEAD_SIZE + args.epsilon);
        value = rope_turn(value, turn);
        if (part == 0) {
            heads[at.x] = value.x;
            heads[at.y] = value.y;
        } else {
            vstore_half(value.x, at.x - HEADS * HEAD_SIZE, newest);
            vstore_half(value.y, at.y - HEADS * HEAD_SIZE, newest);
        }
    }
    SYNC();
}
