/* A tokenizer from nothing but the bytes of its tokens. */
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/definition.h"

clinfer_status tokenizer_from_ranks(const struct text_view *tokens, size_t count,
                                    const char *source, struct tokenizer **tokenizer,
                                    clinfer_error *error)
{
    struct tokenizer_builder builder = {.source = source};
    struct bytes spelling = {0};
    if (builder_start(&builder, count)) {
        for (size_t id = 0; id < count; id++) {
            spelling.size = 0;
            byte_alphabet_encode(tokens[id], &spelling);
            builder_set_token(&builder, (int32_t)id, view_of_bytes(&spelling), TOKEN_NORMAL);
            builder.tokenizer->tokens[id].rank = (uint32_t)id;
        }
        if (spelling.failed)
            LATCH_MEMORY(&builder.latch, source);
        builder_use_preset(&builder, view_of("gpt-2"));
    }
    bytes_free(&spelling);
    return builder_finish(&builder, tokenizer, error);
}
