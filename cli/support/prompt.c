#include "cli/support/prompt.h"

#include "cli/support/report.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLANK_LINE "\n\n"

int prompt_read(const struct usage *usage, const char *typed, const char *path, unsigned flags,
                struct text *text)
{
    *text = (struct text){0};
    if (typed && path)
        return options_refuse(usage, "-p and -f", "give only one of them");
    if (typed)
        return input_read_typed("-p", typed, 0, text);
    if (!path && isatty(STDIN_FILENO))
        return options_refuse(usage, "no text", "give -p TEXT or -f FILE, or pipe it in");
    return input_read_file(path ? path : "-", flags, text);
}

static int append(struct text *text, const struct text *more)
{
    size_t gap = text->size ? strlen(BLANK_LINE) : 0;
    char *joined = realloc(text->data, text->size + gap + more->size + 1);
    if (!joined)
        return report_no_memory();
    memcpy(mempcpy(joined + text->size, BLANK_LINE, gap), more->data, more->size + 1);
    *text = (struct text){joined, text->size + gap + more->size};
    return EXIT_DONE;
}

int prompt_add_piped(unsigned flags, struct text *text)
{
    struct text piped = {0};
    int status = piped_text_comes() ? input_read_file("-", flags, &piped) : EXIT_DONE;
    if (!status && piped.size)
        status = append(text, &piped);
    free(piped.data);
    return status;
}
