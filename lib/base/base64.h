#pragma once

#include "base/view.h"

/* Appends the bytes that `text` stands for; padding is optional. False if it is not base64. */
bool base64_decode(struct text_view text, struct bytes *out);
