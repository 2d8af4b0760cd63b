/* A pass over JSON from outside, before Jansson parses it. */
#pragma once

#include <stddef.h>

/* Turns each escape of a NUL or a lone surrogate into \ufffd, in place: tools' output has the one,
 * JavaScript writes the other for text that was cut within an emoji, and Jansson refuses both.
 * Returns at least the memory that the parsed values take beside the bytes of their strings, which
 * can be 70 times `size`. Takes any bytes. */
size_t json_input_prepare(char *text, size_t size);
