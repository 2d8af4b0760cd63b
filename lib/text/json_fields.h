/* Optional fields of a JSON object, which may itself be absent. */
#pragma once

#include "base/view.h"

static inline struct text_view text_at(const json_t *object, const char *key)
{
    return view_of_json(json_object_get(object, key));
}

/* tokenizer_config.json gives a token as a string, or as an added token's fields. */
static inline struct text_view token_at(const json_t *config, const char *key)
{
    const json_t *token = json_object_get(config, key);
    return json_is_object(token) ? text_at(token, "content") : view_of_json(token);
}

static inline bool flag_at(const json_t *object, const char *key, bool fallback)
{
    const json_t *flag = json_object_get(object, key);
    return json_is_boolean(flag) ? json_is_true(flag) : fallback;
}
