/* A grammar, as the constraint on one sequence of tokens. */
#pragma once

#include "text/grammar/token_trie.h"

struct constraint;

/* It borrows the first two. With `drops_space` a leading space is not part of the text. */
clinfer_status constraint_create(const struct grammar *grammar, const struct token_trie *trie,
                                 node_id root, bool drops_space, struct constraint **constraint,
                                 clinfer_error *error);
void constraint_free(struct constraint *constraint);

/* After a failure these allow nothing, and constraint_check reports it. */
bool constraint_allows(struct constraint *constraint, int32_t token);
/* Sets to minus infinity the logits of all tokens that it does not allow. */
void constraint_mask(struct constraint *constraint, float *logits, size_t count);
/* Moves past a token that it allows. */
void constraint_accept(struct constraint *constraint, int32_t token);
clinfer_status constraint_check(const struct constraint *constraint, clinfer_error *error);

/* Whether the text is complete and nothing can follow it. */
bool constraint_is_done(const struct constraint *constraint);
