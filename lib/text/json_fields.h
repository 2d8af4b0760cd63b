/* Optional fields of a JSON object, which may itself be absent. */
#pragma once

#include "text/view.h"

static inline struct text_view text_at(const json_t *object, const char *key)
{
    return view_of_json(json_object_get(object, key));
}

static inline bool flag_at(const json_t *object, const char *key, bool fallback)
{
    const json_t *flag = json_object_get(object, key);
    return json_is_boolean(flag) ? json_is_true(flag) : fallback;
}
