/* Reading what people type, the same in every locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Ignoring the case of ASCII letters. */
bool words_equal(const char *a, const char *b);
/* Whether `pattern` is part of `text`, or a glob that matches part of it, in any case. */
bool words_contain(const char *text, const char *pattern);

/* The name, of a list ending in NULL, that takes fewest edits to reach from `typed`. */
const char *words_nearest(const char *typed, const char *const *names, size_t *edits);

/* Reads "3" or "1.5" and moves `*text` past it. */
bool words_read_number(const char **text, double *number);
/* "6G", "6 GiB" and "6gb" all count in powers of 1,024, as graphics memory does. */
bool words_parse_size(const char *text, uint64_t *size);

/* Compares the dotted numbers that both texts start with, like strcmp. */
int words_compare_versions(const char *a, const char *b);
