/* GPT-2's alphabet, which gives every byte a printable character. */
#pragma once

#include "base/view.h"

void byte_alphabet_encode(struct text_view bytes, struct bytes *out);
/* Characters outside the alphabet stand for themselves. */
void byte_alphabet_decode(struct text_view spelling, struct bytes *out);
