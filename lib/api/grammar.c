#include "api/grammar.h"

#include "api/handles.h"
#include "api/required.h"
#include "api/sized.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Most programs need none, so it is built late, by whichever thread comes first. */
static const struct token_trie *trie_of(const clinfer_model *model)
{
    struct token_trie *_Atomic *place = &((clinfer_model *)model)->trie;
    struct token_trie *known = *place;
    if (known)
        return known;
    struct token_trie *built = token_trie_create(model_info(model->model)->tokenizer);
    if (atomic_compare_exchange_strong(place, &known, built))
        return built;
    free(built);
    return known;
}

clinfer_status clinfer_grammar_create(const clinfer_model *model,
                                      const clinfer_grammar_options *options,
                                      clinfer_grammar **grammar, clinfer_error *error)
{
    RETURN_IF_NULL(error, grammar);
    *grammar = NULL;
    RETURN_IF_NULL(error, model);
    RETURN_IF_NULL(error, options);
    COPY_OR_RETURN(error, clinfer_grammar_options, given, options);
    const clinfer_grammar_rule *rules = given.rules;
    RETURN_IF_NULL_ARRAY(error, rules, given.rule_count);
    const struct token_trie *trie = trie_of(model);
    clinfer_grammar *created = trie ? calloc(1, sizeof *created) : NULL;
    if (!created)
        return FAIL_MEMORY(error, "the grammar");
    created->trie = trie;
    clinfer_status status = grammar_compile(&given, trie, &created->grammar, &created->root, error);
    if (status == CLINFER_OK)
        *grammar = created;
    else
        clinfer_grammar_free(created);
    return status;
}

void clinfer_grammar_free(clinfer_grammar *grammar)
{
    if (grammar)
        grammar_free(&grammar->grammar);
    free(grammar);
}
