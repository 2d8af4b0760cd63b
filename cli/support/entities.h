/* The character references of HTML and WebVTT. */
#pragma once

#include "base/view.h"

/* Numbers and the commonest names. Other names stay as they are, in both directions. */
void entities_append_decoded(struct bytes *out, struct text_view text);
void entities_append_encoded(struct bytes *out, struct text_view text);
