/* The languages of a translation model, and what people call them. */
#pragma once

#include "model/translate/model.h"

/* M2M100's codes, in the order of their tokens and separated by spaces. */
extern const char m2m100_languages[];

/* These two return false when out of memory. `name` may be NULL. */
bool languages_set_one(struct languages *languages, const char *code, const char *name,
                       struct arena *arena);
/* Sets the framing, and the languages that the vocabulary or the architecture tells. */
bool languages_discover(struct translation_model *model);

/* `*index` is `count` if the model names none. `wanted` may be NULL where there is no choice, and
 * `role` is "source" or "target". */
clinfer_status languages_choose(const struct languages *languages, const char *wanted,
                                const char *role, size_t *index, clinfer_error *error);
