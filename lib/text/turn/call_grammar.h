/* A grammar for calls whose arguments match their tools' schemas, in the family's own syntax. */
#pragma once

#include "text/turn/reply.h"

/* Zeroed means empty. */
struct call_grammar {
    clinfer_grammar_options options;
    struct bytes text;
    clinfer_grammar_rule *rules;
    size_t rule_count, rule_capacity;
    size_t copied; /* bytes of definitions, which several arguments' rules repeat */
    struct arena arena;
};

/* Sets `options`, to allow reasoning, and then calls of `tools` or an answer. `tools` is as for
 * calls_read, and it or `answer` may be NULL. With `lazy` rules there is no `answer`,
 * but any text may come, with calls after it or without. The reply must be read by `exact` rules.
 */
clinfer_status call_grammar_write(struct call_grammar *grammar, const struct reply_rules *rules,
                                  json_t *tools, const clinfer_grammar_options *answer,
                                  clinfer_error *error);
void call_grammar_release(struct call_grammar *grammar);
