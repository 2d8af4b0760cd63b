/* GBNF, JSON schemas and regular expressions, and answers under them. */
#include "tests/fuzz/targets.h"

#include "base/random.h"
#include "base/sizes.h"
#include "text/grammar/compile.h"
#include "text/grammar/constraint.h"

#include <stdlib.h>

#define TOKEN_COUNT 260
#define MAX_STEPS 60

/* Each byte, and a few longer tokens. */
static struct tokenizer *create_tokenizer(void)
{
    char bytes[256];
    struct text_view tokens[TOKEN_COUNT] = {[256] = {"\":", 2}, {"\"}", 2}, {"ab", 2}, {"<a>", 3}};
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (char)i;
        tokens[i] = (struct text_view){&bytes[i], 1};
    }
    struct tokenizer *tokenizer;
    if (tokenizer_from_ranks(tokens, TOKEN_COUNT, "tokens", &tokenizer, NULL) != CLINFER_OK)
        abort();
    return tokenizer;
}

/* An answer never gets stuck, and the mask agrees with the test of one token. */
static void answer(struct constraint *constraint, uint64_t seed, bool may_name_tokens)
{
    for (size_t step = 0; step < MAX_STEPS && !constraint_is_done(constraint); step++) {
        float logits[TOKEN_COUNT] = {0};
        int32_t allowed[TOKEN_COUNT];
        size_t count = 0;
        bool agree = true;
        constraint_mask(constraint, logits, TOKEN_COUNT);
        for (int32_t token = 0; token < TOKEN_COUNT; token++) {
            agree &= constraint_allows(constraint, token) == (logits[token] == 0);
            if (logits[token] == 0)
                allowed[count++] = token;
        }
        if (constraint_check(constraint, NULL) != CLINFER_OK)
            return;
        if (!agree || (!count && !may_name_tokens))
            abort();
        if (!count)
            return;
        constraint_accept(constraint, allowed[random_next(&seed) % count]);
    }
}

static bool fuzz_grammar(clinfer_grammar_syntax syntax, const uint8_t *data, size_t size)
{
    struct tokenizer *tokenizer = create_tokenizer();
    struct token_trie *trie = token_trie_create(tokenizer);
    char *text = strndup((const char *)data, size);
    clinfer_grammar_options options = {.syntax = syntax, .text = text, .parse_special = size % 2};
    struct grammar grammar;
    struct constraint *constraint = NULL;
    node_id root;
    bool accepted = grammar_compile(&options, trie, &grammar, &root, NULL) == CLINFER_OK &&
                    constraint_create(&grammar, trie, root, false, &constraint, NULL) == CLINFER_OK;
    if (accepted)
        answer(constraint, size, syntax == CLINFER_GRAMMAR_GBNF);
    constraint_free(constraint);
    grammar_free(&grammar);
    free(text);
    free(trie);
    tokenizer_free(tokenizer);
    return accepted;
}

bool fuzz_gbnf(const uint8_t *data, size_t size)
{
    return fuzz_grammar(CLINFER_GRAMMAR_GBNF, data, size);
}

bool fuzz_schema(const uint8_t *data, size_t size)
{
    return fuzz_grammar(CLINFER_GRAMMAR_JSON_SCHEMA, data, size);
}

bool fuzz_regex(const uint8_t *data, size_t size)
{
    return fuzz_grammar(CLINFER_GRAMMAR_REGEX, data, size);
}
