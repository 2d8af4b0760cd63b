/* What the flash attention kernels of prefill share. */
#include "scores.cl"

/* A work-group takes a tile of one head's queries. If BIDIRECTIONAL, the third axis of
 * the grid is the sequence, which has `rows` queries. */
typedef struct {
    uint head, sequence, width;
    uint row, position; /* of its first query */
    uint end;           /* of the keys that any of them sees */
    uint queries, keys; /* where the head starts in the sequence's first row of each */
} tile;

INLINE tile tile_of(struct attention_args args, global const int4 *batch, const uint size)
{
    tile own;
    own.head = GROUP_ID(args.grid, 0);
    own.width = args.grid.whole[0] * HEAD_SIZE;
    /* The last queries have the most keys, so they start first. */
    own.row = (args.grid.whole[1] - 1 - GROUP_ID(args.grid, 1)) * size;
    own.sequence = BIDIRECTIONAL ? GROUP_ID(args.grid, 2) : 0;
    own.position = BIDIRECTIONAL ? 0 : batch[own.row].z;
    own.end = BIDIRECTIONAL ? keys_seen(batch, LENGTHS, own.sequence, args.span)
                            : own.position + min(AHEAD ? args.rows : size, args.rows - own.row);
    own.queries = (BIDIRECTIONAL ? own.sequence * args.rows * own.width : 0) + own.head * HEAD_SIZE;
    own.keys = keys_page(batch, LENGTHS, own.sequence) * args.span * args.key_width +
               own.head / args.heads_per_key * HEAD_SIZE;
    return own;
}

/* The first tile of `size` keys starts where it lies within one page. */
INLINE uint first_tile(struct attention_args args, tile own, const uint size)
{
    const uint unit = min(size, (uint)PAGE);
    return window_start(own.position, args.window) / unit * unit;
}

/* Where the head starts in a key of the tile of `size` from `start`. Keys past the end repeat the
 * last. */
INLINE uint key_index(struct attention_args args, global const float *tables, tile own, uint start,
                      uint offset, const uint size)
{
    offset = min(offset, own.end - 1 - start);
    if (BIDIRECTIONAL || PAGE >= size)
        return own.keys + slot_of(tables, 0, start) * args.key_width + offset * args.key_width;
    return own.keys + slot_of(tables, 0, start + offset) * args.key_width;
}

/* The scaled score of the tile's `query` with a key, as the softmax takes it. */
INLINE float seen_score(struct attention_args args, global const float *mask, tile own, uint query,
                        uint key, float score)
{
    const uint last = BIDIRECTIONAL || AHEAD ? own.end - 1 : own.position + query;
    score = cap_score(score, args.soft_cap);
    if (MASK)
        score = masked_score(
            score, mask_row(args, mask, own.sequence, own.head, own.row + query)[min(key, last)]);
    return key <= last && (BIDIRECTIONAL || key >= window_start(own.position + query, args.window))
               ? score
               : HIDDEN;
}
