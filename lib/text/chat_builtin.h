/* Templates for the common prompt formats, for files that have none or a broken one. */
#pragma once

#include "base/view.h"

/* The names in turn, then NULL. */
const char *chat_builtin_name(size_t index);
/* NULL for an unknown name. */
const char *chat_builtin_source(struct text_view name);
