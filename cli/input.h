/* Text from -p, -f or standard input. UTF-16 becomes UTF-8. */
#pragma once

#include "cli/options.h"

#define UTF8_BOM "\xef\xbb\xbf"

enum {
    INPUT_DROP_BOM = 1 << 0,
    INPUT_DROP_FINAL_NEWLINE = 1 << 1,
    INPUT_PLAIN_TEXT = 1 << 2, /* CRLF becomes LF, and NUL bytes are refused */
    INPUT_PROMPT = INPUT_DROP_BOM | INPUT_DROP_FINAL_NEWLINE | INPUT_PLAIN_TEXT,
};

/* Terminated; the caller frees `data`. */
struct text {
    char *data;
    size_t size;
};

/* The path "-" is standard input. */
int input_read_file(const char *path, unsigned flags, struct text *text);
/* The same for a file that is not text. */
int input_read_bytes(const char *path, struct text *text);
/* What errors call that path. */
const char *input_origin(const char *path);
/* Whether standard input can be taken a line at a time, or else is a file or UTF-16 and should be
 * read whole. Waits for the first byte of a pipe. */
bool input_comes_by_lines(void);
/* Applies `flags` to text that was read some other way. `origin` is what errors call it. */
int input_tidy(const char *origin, unsigned flags, struct text *text);
/* `typed` as it is, or the file at `path`, or else standard input unless that is a terminal. */
int input_read(const struct usage *usage, const char *typed, const char *path, unsigned flags,
               struct text *text);
