/* The prose of an HTML fragment. */
#pragma once

#include "base/view.h"

/* The next run of text from `*at` on, which it moves past that; empty if there is none. Comments,
 * code, scripts, styles and elements with translate="no" have none. */
struct text_view markup_next_text(struct text_view html, size_t *at);
