/* Terminated strings, treated the same in every locale. */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline bool ascii_is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static inline bool ascii_is_letter(char character)
{
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z');
}

static inline char ascii_lower(char character)
{
    return (char)(character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character);
}

static inline char ascii_upper(char character)
{
    return (char)(character >= 'a' && character <= 'z' ? character - 'a' + 'A' : character);
}

/* As in the C locale. In a Turkish one, the C library does not pair I with i. */
static inline int ascii_strncasecmp(const char *a, const char *b, size_t size)
{
    for (; size && *a && ascii_lower(*a) == ascii_lower(*b); size--)
        a++, b++;
    return size ? (unsigned char)ascii_lower(*a) - (unsigned char)ascii_lower(*b) : 0;
}

static inline int ascii_strcasecmp(const char *a, const char *b)
{
    return ascii_strncasecmp(a, b, strlen(a) + 1);
}

__attribute__((nonnull)) static inline const char *ascii_strcasestr(const char *text,
                                                                    const char *part)
{
    for (size_t length = strlen(part); ascii_strncasecmp(text, part, length) != 0; text++) {
        if (!*text)
            return NULL;
    }
    return text;
}

static inline bool text_starts(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool text_ends(const char *text, const char *end)
{
    size_t length = strlen(text), end_length = strlen(end);
    return length >= end_length && strcmp(text + length - end_length, end) == 0;
}

/* The place of a word, in any letter case, in a list separated by spaces; or -1. */
static inline int text_find_word(const char *list, const char *word, size_t length)
{
    for (int index = 0; *list; index++) {
        size_t listed = strcspn(list, " ");
        if (listed == length && ascii_strncasecmp(list, word, length) == 0)
            return index;
        list += listed + (list[listed] == ' ');
    }
    return -1;
}

/* Of the UTF-8 byte order mark that `size` bytes start with, or 0. They need no terminator. */
static inline size_t text_bom_size(const void *data, size_t size)
{
    return size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

/* What follows the last slash. */
static inline const char *text_file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Copies as much as fits. */
static inline void text_store(char *target, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);
    memmove(target, text, length);
    target[length] = '\0';
}

#define STORE(array, text) text_store(array, sizeof(array), text)
