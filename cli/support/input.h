/* Reading text. It is UTF-8, or what its byte-order mark declares, and comes out as UTF-8 without
 * the mark. Anything else is refused. */
#pragma once

#include "base/bytes.h"

#define UTF8_BOM "\xef\xbb\xbf"

enum {
    INPUT_DROP_FINAL_NEWLINE = 1 << 0,
    INPUT_PLAIN_TEXT = 1 << 1, /* CRLF and CR become LF, and NUL is refused */
    INPUT_PROMPT = INPUT_DROP_FINAL_NEWLINE | INPUT_PLAIN_TEXT,
};

/* The caller frees `text`, after a failure too. The path "-" is standard input. */
int input_read_file(const char *path, unsigned flags, struct bytes *text);
/* The same for a file that is not text. */
int input_read_bytes(const char *path, struct bytes *text);
/* The same for an argument or a typed line. `origin` is what errors call it. */
int input_read_typed(const char *origin, const char *typed, unsigned flags, struct bytes *text);
/* What errors call that path. */
const char *input_origin(const char *path);
/* Whether standard input was read, under any name. */
bool input_took_standard(void);

/* Standard input as plain text, each line as soon as it is complete. */
struct input;

/* Not an exit status, and not reported: a signal came whose handler restarts no system calls. */
#define INPUT_INTERRUPTED (-1)

/* Close it after a failure too. */
int input_open_lines(struct input **input);
/* The line has no line end. After the last one its `data` is NULL. */
int input_read_line(struct input *input, struct bytes *line);
void input_close(struct input *input);
