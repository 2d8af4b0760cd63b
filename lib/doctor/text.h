/* Text as people save and paste it, and as a terminal may show it. */
#pragma once

#include "base/bytes.h"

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

/* Whether `version` is known, and below (or at least) `bound`. */
bool version_below(const char *version, const char *bound);
bool version_from(const char *version, const char *bound);
