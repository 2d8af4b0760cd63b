#include "text/grammar/compile.h"

#include "base/sizes.h"
#include "base/text.h"
#include "text/grammar/characters.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/regex.h"
#include "text/grammar/regular.h"
#include "text/grammar/schema.h"

#include <stdlib.h>

/* Half a second or so. */
#define STEPS_TO_COMPILE 16000000
#define MAX_TEXT_MIB 1
#define MAX_MARK_BYTES 256
#define MAX_SPACE_AROUND_REASONING 4

static const char *const names[] = {
    [CLINFER_GRAMMAR_GBNF] = "the grammar",
    [CLINFER_GRAMMAR_JSON_SCHEMA] = "the JSON schema",
    [CLINFER_GRAMMAR_REGEX] = "the regular expression",
    [CLINFER_GRAMMAR_UNTIL] = "the closing text",
    [CLINFER_GRAMMAR_EXCEPT] = "the grammar",
};

/* The text alone, or with all that may come before it. */
static node_id mark(struct grammar *grammar, const struct token_trie *trie, struct text_view text,
                    bool until)
{
    struct ids symbols = {0};
    if (!text.size || text.size > MAX_MARK_BYTES)
        REFUSE(grammar->effort, "a text that opens or closes a block must have 1 to %d bytes",
               MAX_MARK_BYTES);
    token_symbols_of(trie->tokenizer, text, &symbols, grammar->effort);
    node_id node = until ? regular_until(grammar, symbols.items, symbols.count) : EMPTY;
    for (size_t i = 0; !until && i < symbols.count; i++)
        node = grammar_sequence(grammar, node, grammar_symbol(grammar, symbols.items[i]));
    free(symbols.items);
    return node;
}

static node_id compile_rule(struct grammar *grammar, const clinfer_grammar_rule *rule,
                            const struct gbnf_options *gbnf)
{
    struct text_view text = view_of(rule->text);
    if ((size_t)rule->syntax >= COUNT_OF(names) || !rule->text)
        REFUSE(grammar->effort, "its text is NULL, or its syntax unknown");
    else
        grammar->effort->what = names[rule->syntax];
    if (text.size > MAX_TEXT_MIB * MIB)
        REFUSE(grammar->effort, "it is longer than the limit of %d MiB", MAX_TEXT_MIB);
    if (!effort_spend(grammar->effort, text.size))
        return NOTHING;
    text = view_slice(text, text_bom_size(text.data, text.size), text.size);
    if (rule->syntax == CLINFER_GRAMMAR_GBNF)
        return gbnf_compile(grammar, text, gbnf);
    if (rule->syntax == CLINFER_GRAMMAR_EXCEPT)
        return regular_except(grammar, gbnf_compile(grammar, text, gbnf));
    if (rule->syntax == CLINFER_GRAMMAR_JSON_SCHEMA)
        return schema_compile(grammar, text);
    if (rule->syntax == CLINFER_GRAMMAR_UNTIL)
        return mark(grammar, gbnf->trie, text, true);
    struct grammar scratch = grammar_create(grammar->effort);
    node_id node = characters_spell(grammar, &scratch, regex_whole(&scratch, text), AS_UTF8);
    grammar_free(&scratch);
    return node;
}

static node_id reasoning(struct grammar *grammar, const struct token_trie *trie,
                         const clinfer_grammar_options *options)
{
    if (!options->reasoning_end)
        return EMPTY;
    node_id blank =
        grammar_choice(grammar, grammar_symbol(grammar, ' '), grammar_symbol(grammar, '\n'));
    node_id space = grammar_repeat(grammar, blank, 0, MAX_SPACE_AROUND_REASONING);
    node_id rest =
        CHAIN(grammar, mark(grammar, trie, view_of(options->reasoning_end), true), space);
    if (!options->reasoning_start)
        return rest;
    node_id start = mark(grammar, trie, view_of(options->reasoning_start), false);
    return grammar_optional(grammar, CHAIN(grammar, start, rest));
}

clinfer_status grammar_compile(const clinfer_grammar_options *options,
                               const struct token_trie *trie, struct grammar *grammar,
                               node_id *root, clinfer_error *error)
{
    struct effort effort = {
        .what = names[CLINFER_GRAMMAR_GBNF],
        .too_much = "it is too complex; shorten its lists, or simplify its patterns and unions",
        .steps = STEPS_TO_COMPILE,
    };
    *grammar = grammar_create(&effort);
    struct gbnf_options gbnf = {trie, json_object(), options->parse_special};
    for (size_t i = 0; i < options->rule_count && effort_spend(&effort, i); i++) {
        const clinfer_grammar_rule *rule = &options->rules[i];
        node_id node = compile_rule(grammar, rule, &gbnf);
        if (json_object_set_new(gbnf.given, rule->name, json_integer(node)) != 0)
            REFUSE(&effort, "rule %zu has no name", i + 1);
    }
    node_id answer =
        compile_rule(grammar, &(clinfer_grammar_rule){NULL, options->syntax, options->text}, &gbnf);
    *root = CHAIN(grammar, reasoning(grammar, trie, options), answer);
    if (grammar_analyse(grammar) && !grammar->facts[*root].productive)
        REFUSE(&effort, "no answer can match it");
    json_decref(gbnf.given);
    grammar->effort = NULL;
    return latch_report(&effort.error, error);
}
