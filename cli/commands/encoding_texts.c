#include "cli/commands/encoding_texts.h"

#include "cli/support/piped.h"
#include "cli/support/report.h"

#include <stdlib.h>
#include <string.h>

enum {
    TYPED,
    FILED,
    PIPED,
};

static size_t count_lines(const struct bytes *text)
{
    size_t count = 1;
    for (size_t i = 0; i + 1 < text->size; i++)
        count += text->data[i] == '\n';
    return count;
}

/* Blank lines between texts keep results and lines in step. Those after the last are no texts. */
static void drop_blank_end(struct bytes *text)
{
    while (text->size && strchr(" \t\n", text->data[text->size - 1]))
        text->size--;
}

int text_source_read(struct text_source *source, const char *option, const char *typed,
                     const char *path)
{
    struct bytes *parts = source->parts;
    source->origins[TYPED] = option;
    source->origins[FILED] = path ? input_origin(path) : NULL;
    source->origins[PIPED] = input_origin("-");
    int status = typed ? input_read_typed(option, typed, INPUT_PLAIN_TEXT, &parts[TYPED]) : 0;
    if (!status && path)
        status = input_read_file(path, INPUT_PLAIN_TEXT, &parts[FILED]);
    if (!status && source->takes_piped && piped_text_comes())
        status = input_read_file("-", INPUT_PLAIN_TEXT, &parts[PIPED]);
    if (status)
        return status;
    if (typed)
        source->count = source->is_one_text ? 1 : count_lines(&parts[TYPED]);
    for (size_t part = FILED; part <= PIPED; part++) {
        drop_blank_end(&parts[part]);
        source->count += parts[part].size ? count_lines(&parts[part]) : 0;
    }
    return source->count ? EXIT_DONE
                         : report_failure(EXIT_USAGE, source->origins[FILED], "the input is empty");
}

void text_source_free(struct text_source *source)
{
    free(source->parts[TYPED].data);
    free(source->parts[FILED].data);
    free(source->parts[PIPED].data);
}

clinfer_encoder_text text_source_next(const struct text_source *source, struct text_cursor *cursor)
{
    const struct bytes *typed = &source->parts[TYPED];
    if (source->count == 1)
        *cursor = (struct text_cursor){0};
    if (cursor->part == TYPED && (!typed->data || (cursor->line && cursor->offset >= typed->size)))
        *cursor = (struct text_cursor){.part = FILED};
    if (cursor->part == FILED && cursor->offset >= source->parts[FILED].size)
        *cursor = (struct text_cursor){.part = PIPED};
    const char *text = source->parts[cursor->part].data + cursor->offset;
    size_t size = strcspn(text, cursor->part == TYPED && source->is_one_text ? "" : "\n");
    cursor->offset += size + 1;
    cursor->line++;
    return (clinfer_encoder_text){text, size};
}
