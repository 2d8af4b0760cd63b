/* Text as people save and paste it, and as a terminal may show it. */
#pragma once

#include "base/bytes.h"
#include "base/sizes.h"
#include "base/text.h"

/* Appends `data` with plain line ends, spaces and quotes, and without byte order marks, colour
 * codes or NULs. */
void text_from_pasted(const char *data, size_t size, struct bytes *out);

/* Copies the next line into `line`, cut to fit, without outer blanks and with each run of blanks
 * as one space. False at the end. */
bool text_next_line(const char **cursor, char *line, size_t size);

/* Appends `text` with control characters and bytes that are not UTF-8 spelled out. */
void text_append_visible(struct bytes *out, const char *text);

/* Copies as much of a clause as fits, with a capital unless it starts with a name. */
void text_sentence(char *target, size_t size, const char *clause);

/* Copies as much of the first `length` bytes as fits. */
#define STORE_PART(array, text, length)                                                            \
    text_store(array, size_min(sizeof(array), (length) + 1), text)

/* Whether `text` holds one of the parts, which '|' separates, of each group, which '&' separates.
 * A group that starts with '!' must have none there. */
bool text_matches(const char *text, const char *pattern);
/* What follows the first `mark`, or NULL. */
const char *text_after(const char *text, const char *mark);

/* Whether `version` is known, and below (or at least) `bound`. */
bool version_below(const char *version, const char *bound);
bool version_from(const char *version, const char *bound);
