/* What the text tests share. Anything that goes wrong here fails the running test. */
#pragma once

#include "tests/support/unit.h"
#include "text/tokenizer.h"

/* `name` is relative to tests/text. */
struct bytes fixture_read(const char *name);
json_t *fixture_json(const char *name);
/* JSON written with ' for ". */
json_t *fixture_parse(const char *text);

/* The tokenizer.json of a family in tokenizers.json. */
json_t *fixture_definition(const char *family);
struct tokenizer *fixture_tokenizer(const char *family);
/* As seeded_strings.py makes it. */
void fixture_seeded_string(const json_t *fragments, uint64_t seed, struct bytes *out);

struct token_list fixture_encode(const struct tokenizer *tokenizer, struct text_view text,
                                 struct encode_options options);
/* Checks the bytes of the tokens and frees them. Brackets go around `each` token, or else around
 * control tokens only. */
void expect_pieces(const struct tokenizer *tokenizer, struct token_list tokens, bool each,
                   const char *expected);
void expect_error(clinfer_status status, const clinfer_error *error, clinfer_status expected,
                  const char *words);
