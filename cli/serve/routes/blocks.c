#include "cli/serve/routes/blocks.h"

static void open_block(struct completion *completion, const struct block_format *format,
                       struct block block, FILE *out)
{
    block.index = json_array_size(completion->blocks);
    completion->block = block;
    if (out)
        format->open(completion, &block, format->json(completion, &block, json_string("")), out);
}

static void close_block(struct completion *completion, const struct block_format *format, FILE *out)
{
    const clinfer_reply_state *reply = chat_reply(completion, 0);
    struct block *block = &completion->block;
    if (block->kind == BLOCK_NONE)
        return;
    const char *all = block->kind == BLOCK_REASONING ? reply->reasoning : reply->content;
    json_t *text = block->call ? json_from_text(block->call->arguments)
                               : json_from_bytes(all + block->start,
                                                 completion->in_blocks[block->kind] - block->start);
    json_t *whole = format->json(completion, block, json_incref(text));
    json_append(&completion->blocks, json_incref(whole));
    if (out) {
        format->close(completion, block, text, whole, out);
    } else {
        json_decref(text);
        json_decref(whole);
    }
    block->kind = BLOCK_NONE;
}

static void write_text(struct completion *completion, const struct block_format *format,
                       enum block_kind kind, const char *text, size_t size, FILE *out)
{
    size_t start = completion->in_blocks[kind];
    if (start == size)
        return;
    if (completion->block.kind != kind) {
        close_block(completion, format, out);
        open_block(completion, format, (struct block){kind, .start = start}, out);
    }
    completion->in_blocks[kind] = size;
    if (out)
        format->grow(completion, &completion->block, json_from_bytes(text + start, size - start),
                     out);
}

static void open_call(struct completion *completion, const struct block_format *format,
                      const clinfer_tool_call *call, FILE *out)
{
    close_block(completion, format, out);
    open_block(completion, format, (struct block){BLOCK_CALL, .call = call}, out);
}

static void stream_calls(struct completion *completion, const struct block_format *format,
                         FILE *out)
{
    for (struct call_piece piece; chat_next_call_piece(completion, 0, &piece);) {
        if (piece.is_first)
            open_call(completion, format, piece.call, out);
        format->grow(completion, &completion->block, json_from_text(piece.text), out);
        if (!piece.call->unfinished)
            close_block(completion, format, out);
    }
}

void blocks_write(struct completion *completion, const struct block_format *format, bool last,
                  FILE *out)
{
    const clinfer_reply_state *reply = chat_reply(completion, 0);
    if (completion->block.kind == BLOCK_CALL)
        stream_calls(completion, format, out);
    write_text(completion, format, BLOCK_REASONING, reply->reasoning, reply->reasoning_size, out);
    write_text(completion, format, BLOCK_CONTENT, reply->content, reply->content_size, out);
    if (out)
        stream_calls(completion, format, out);
    for (size_t i = 0; !out && i < reply->call_count; i++)
        open_call(completion, format, reply->calls[i], NULL);
    if (last)
        close_block(completion, format, out);
}
