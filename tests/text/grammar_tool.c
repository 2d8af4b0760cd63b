/* grammar_tool MODEL: for each line of JSON, compiles a grammar, tells which "texts" it accepts,
 * and makes so many "samples" from random logits. It aborts where a mask and the test of one token
 * disagree. */
#include "api/grammar.h"
#include "base/json.h"
#include "base/random.h"
#include "base/sizes.h"
#include "text/grammar/constraint.h"

#include <clinfer/chat.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_RULES 8
#define MAX_SAMPLE_TOKENS 3000

static struct constraint *start(const clinfer_grammar *grammar)
{
    struct constraint *constraint;
    if (constraint_create(&grammar->grammar, grammar->trie, grammar->root,
                          tokenizer_adds_space(grammar->trie->tokenizer), &constraint, NULL))
        abort();
    return constraint;
}

/* True, false, or the error. */
static json_t *accepts(const clinfer_grammar *grammar, struct text_view text, bool parse_special)
{
    const struct tokenizer *tokenizer = grammar->trie->tokenizer;
    struct constraint *constraint = start(grammar);
    struct token_list tokens = {0};
    tokenizer_encode(tokenizer, text, &(struct encode_options){.parse_special = parse_special},
                     &tokens, NULL);
    size_t done = 0;
    while (done < tokens.count && constraint_allows(constraint, tokens.ids[done]))
        constraint_accept(constraint, tokens.ids[done++]);
    bool accepted = done == tokens.count && constraint_allows(constraint, tokenizer_eos(tokenizer));
    clinfer_error error;
    json_t *result =
        constraint_check(constraint, &error) ? json_from_text(error.why) : json_boolean(accepted);
    token_list_free(&tokens);
    constraint_free(constraint);
    return result;
}

/* What closes something grows likelier, so that samples end. */
static int32_t pick(struct constraint *constraint, const struct token_trie *trie, float *logits,
                    size_t step, uint64_t *seed)
{
    memset(logits, 0, trie->token_count * sizeof *logits);
    constraint_mask(constraint, logits, trie->token_count);
    int32_t best = NO_TOKEN;
    double highest = -1;
    for (int32_t token = 0; (size_t)token < trie->token_count; token++) {
        if (step % 4 == 0 && constraint_allows(constraint, token) != (logits[token] == 0))
            abort();
        if (logits[token] != 0)
            continue;
        struct text_view bytes = tokenizer_bytes(trie->tokenizer, token);
        bool closes = bytes.size == 1 && *bytes.data && strchr("\"]},@.", *bytes.data);
        double score = random_unit(seed) * (closes ? 1.1 + (double)step / 300 : 1);
        if (score > highest) {
            highest = score;
            best = token;
        }
    }
    return best;
}

/* null if it did not end. A call's string without quotes may have `any_bytes`. */
static json_t *sample(const clinfer_grammar *grammar, bool any_bytes, uint64_t *seed)
{
    const struct tokenizer *tokenizer = grammar->trie->tokenizer;
    struct constraint *constraint = start(grammar);
    float *logits = malloc(grammar->trie->token_count * sizeof *logits);
    struct bytes text = {0};
    size_t step = 0;
    for (; logits && step < MAX_SAMPLE_TOKENS; step++) {
        int32_t token = pick(constraint, grammar->trie, logits, step, seed);
        if (token == NO_TOKEN)
            abort();
        if (tokenizer_is_end(tokenizer, token))
            break;
        bytes_append(&text, tokenizer_bytes(tokenizer, token).data,
                     tokenizer_bytes(tokenizer, token).size);
        constraint_accept(constraint, token);
    }
    struct text_view shown = view_of_bytes(&text);
    shown = view_slice(shown, tokenizer_adds_space(tokenizer) && *shown.data == ' ', shown.size);
    json_t *result = step == MAX_SAMPLE_TOKENS
                         ? json_null()
                         : (any_bytes ? json_from_bytes : json_stringn)(shown.data, shown.size);
    bytes_free(&text);
    free(logits);
    constraint_free(constraint);
    return result;
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static clinfer_grammar_rule rule_of(const json_t *object)
{
    return (clinfer_grammar_rule){text_at(object, "name"),
                                  (clinfer_grammar_syntax)json_number_at(object, "syntax"),
                                  text_at(object, "text")};
}

/* With "tools", the grammar is that of a chat which requires a call, unless it is "auto". */
static clinfer_status create(const clinfer_model *model, const json_t *request,
                             const clinfer_grammar_options *options, clinfer_grammar **grammar,
                             clinfer_error *error)
{
    if (!text_at(request, "tools"))
        return clinfer_grammar_create(model, options, grammar, error);
    clinfer_chat chat = {
        .size = sizeof chat,
        .messages = &(clinfer_message){"user", "Hi"},
        .message_count = 1,
        .chat_template = text_at(request, "template"),
        .variables = text_at(request, "variables"),
        .tools = text_at(request, "tools"),
        .reasoning_effort = text_at(request, "effort"),
        .required_tool = json_object_get(request, "auto") ? NULL : "",
    };
    clinfer_tokens prompt = {0};
    clinfer_turn *turn;
    clinfer_status status = clinfer_turn_create(model, &chat, &prompt, &turn, error);
    if (status == CLINFER_OK)
        status = clinfer_turn_constrain(turn, NULL, grammar, error);
    clinfer_turn_free(turn);
    clinfer_tokens_free(&prompt);
    return status;
}

static json_t *answer(const clinfer_model *model, const json_t *request, uint64_t *seed)
{
    const json_t *given = json_object_get(request, "rules");
    const json_t *texts = json_object_get(request, "texts");
    clinfer_grammar_rule rules[MAX_RULES];
    clinfer_grammar_options options = {
        .size = sizeof options,
        .syntax = rule_of(request).syntax,
        .text = rule_of(request).text,
        .rules = rules,
        .rule_count = size_min(json_array_size(given), MAX_RULES),
        .parse_special = json_object_get(request, "parse_special"),
        .reasoning_start = text_at(request, "reasoning_start"),
        .reasoning_end = text_at(request, "reasoning_end"),
    };
    for (size_t i = 0; i < options.rule_count; i++)
        rules[i] = rule_of(json_array_get(given, i));
    clinfer_grammar *grammar;
    clinfer_error error;
    if (create(model, request, &options, &grammar, &error) != CLINFER_OK)
        return json_pack("{s:o}", "error", json_from_text(error.why));
    json_t *accepted = json_array(), *samples = json_array();
    for (size_t i = 0; i < json_array_size(texts); i++)
        json_append(&accepted, accepts(grammar, view_of_json(json_array_get(texts, i)),
                                       json_object_get(request, "controls")));
    for (int i = 0; i < json_number_at(request, "samples"); i++)
        json_append(&samples, sample(grammar, text_at(request, "tools"), seed));
    clinfer_grammar_free(grammar);
    return json_pack("{s:o, s:o}", "accepted", accepted, "samples", samples);
}

int main(int argc, char **argv)
{
    clinfer_model_options options = {.size = sizeof options, .vocabulary_only = true};
    clinfer_model *model;
    if (argc != 2 || clinfer_model_load(argv[1], &options, &model, NULL) != CLINFER_OK)
        return 2;
    uint64_t seed = 1;
    for (json_t *request;
         (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL));) {
        json_t *reply = answer(model, request, &seed);
        json_dumpf(reply, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
        fflush(stdout);
        json_decref(reply);
        json_decref(request);
    }
    clinfer_model_free(model);
    return 0;
}
