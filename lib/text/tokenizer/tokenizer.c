#include "text/tokenizer/definition.h"

#include <stdlib.h>

void tokenizer_free(struct tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    splitter_free(&tokenizer->splitter);
    added_set_free(&tokenizer->added_raw);
    added_set_free(&tokenizer->added_normalized);
    arena_free(&tokenizer->arena);
    free(tokenizer);
}

static bool has_token(const struct tokenizer *tokenizer, int64_t token)
{
    return token >= 0 && (uint64_t)token < tokenizer->count;
}

void tokenizer_add_end_token(struct tokenizer *tokenizer, int64_t token)
{
    if (!has_token(tokenizer, token))
        return;
    if (tokenizer->eos == NO_TOKEN)
        tokenizer->eos = (int32_t)token;
    if (!tokenizer->tokens[token].is_end)
        tokenizer->ends[tokenizer->end_count++] = (int32_t)token;
    tokenizer->tokens[token].is_end = true;
}

void tokenizer_set_default_bos(struct tokenizer *tokenizer, int64_t token)
{
    if (tokenizer->bos == NO_TOKEN && has_token(tokenizer, token))
        tokenizer->bos = (int32_t)token;
}

size_t tokenizer_count(const struct tokenizer *tokenizer)
{
    return tokenizer->count;
}

struct text_view tokenizer_spelling(const struct tokenizer *tokenizer, int32_t token)
{
    if (!has_token(tokenizer, token) || tokenizer->tokens[token].spelling.size == 0)
        return view_of("");
    return tokenizer->tokens[token].spelling;
}

int32_t tokenizer_unknown(const struct tokenizer *tokenizer)
{
    return tokenizer->unknown;
}

int32_t tokenizer_bos(const struct tokenizer *tokenizer)
{
    return tokenizer->bos;
}

int32_t tokenizer_eos(const struct tokenizer *tokenizer)
{
    return tokenizer->eos;
}

bool tokenizer_adds_bos(const struct tokenizer *tokenizer)
{
    return tokenizer->add_bos && tokenizer->bos != NO_TOKEN;
}

bool tokenizer_adds_eos(const struct tokenizer *tokenizer)
{
    return tokenizer->add_eos && tokenizer->eos != NO_TOKEN;
}

bool tokenizer_adds_space(const struct tokenizer *tokenizer)
{
    return tokenizer->adds_space_prefix;
}

const int32_t *tokenizer_end_tokens(const struct tokenizer *tokenizer, size_t *count)
{
    *count = tokenizer->end_count;
    return tokenizer->ends;
}

bool tokenizer_is_end(const struct tokenizer *tokenizer, int32_t token)
{
    return has_token(tokenizer, token) && tokenizer->tokens[token].is_end;
}

bool tokenizer_is_control(const struct tokenizer *tokenizer, int32_t token)
{
    return has_token(tokenizer, token) && (tokenizer->tokens[token].type == TOKEN_CONTROL ||
                                           tokenizer->tokens[token].type == TOKEN_UNKNOWN);
}

struct text_view tokenizer_bytes(const struct tokenizer *tokenizer, int32_t token)
{
    if (!has_token(tokenizer, token) || tokenizer->tokens[token].bytes.size == 0)
        return view_of("");
    return tokenizer->tokens[token].bytes;
}

void token_list_free(struct token_list *list)
{
    free(list->ids);
    *list = (struct token_list){0};
}

void piece_list_free(struct piece_list *list)
{
    bytes_free(&list->text);
    free(list->ends);
    *list = (struct piece_list){0};
}
