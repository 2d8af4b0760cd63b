/* tokenizer_tool FILE: encodes each line of hexadecimal digits on stdin with a tokenizer.json or a
 * SentencePiece model, and prints for each token [id, start, end, piece] as JSON. */
#include "base/file.h"
#include "base/json.h"
#include "base/sizes.h"
#include "base/text.h"
#include "text/tokenizer.h"

#include <stdio.h>
#include <stdlib.h>

static clinfer_status load(const char *path, struct tokenizer **tokenizer, clinfer_error *error)
{
    struct bytes file = {0};
    clinfer_status status = file_read(path, 64 * MIB, &file, error);
    if (status == CLINFER_OK && text_ends(path, ".json")) {
        json_t *definition = json_loadb(file.data, file.size, JSON_ALLOW_NUL, NULL);
        status = tokenizer_from_json(definition, NULL, path, tokenizer, error);
        json_decref(definition);
    } else if (status == CLINFER_OK) {
        status = tokenizer_from_sentencepiece(view_of_bytes(&file), path, tokenizer, error);
    }
    bytes_free(&file);
    return status;
}

static clinfer_status print(const struct tokenizer *tokenizer, struct text_view text,
                            clinfer_error *error)
{
    struct token_list tokens = {0};
    struct span_list spans = {0};
    struct piece_list pieces = {0};
    clinfer_status status = tokenizer_encode_spans(tokenizer, text, &tokens, &spans, error);
    if (status == CLINFER_OK)
        status = tokenizer_encode_pieces(tokenizer, text, &pieces, error);
    if (status == CLINFER_OK && (spans.count != tokens.count || pieces.count != tokens.count))
        abort();
    json_t *rows = json_array();
    for (size_t i = 0; status == CLINFER_OK && i < tokens.count; i++) {
        struct text_view piece = piece_list_at(&pieces, i);
        json_append(&rows,
                    json_pack("[iiio]", tokens.ids[i], (int)spans.spans[i].start,
                              (int)spans.spans[i].end, json_from_bytes(piece.data, piece.size)));
    }
    json_dumpf(rows, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(rows);
    token_list_free(&tokens);
    span_list_free(&spans);
    piece_list_free(&pieces);
    return status;
}

int main(int count, char **arguments)
{
    if (count != 2)
        return 2;
    struct tokenizer *tokenizer = NULL;
    clinfer_error error;
    clinfer_status status = load(arguments[1], &tokenizer, &error);
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; status == CLINFER_OK && (length = getline(&line, &capacity, stdin)) > 0;) {
        size_t size = (size_t)length / 2;
        for (size_t i = 0; i < size; i++)
            line[i] = (char)strtol((char[]){line[2 * i], line[2 * i + 1], 0}, NULL, 16);
        status = print(tokenizer, (struct text_view){line, size}, &error);
    }
    free(line);
    tokenizer_free(tokenizer);
    if (status != CLINFER_OK)
        fprintf(stderr, "%s\n", error.why);
    return status != CLINFER_OK;
}
