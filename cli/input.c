#include "cli/input.h"

#include "cli/report.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIMIT_MIB 256

static int read_stream(FILE *stream, const char *origin, struct text *text)
{
    const size_t limit = (size_t)LIMIT_MIB << 20;
    for (size_t capacity = (size_t)1 << 16;; capacity *= 2) {
        /* One byte more than the capacity shows whether there is more; then the terminator. */
        char *grown = realloc(text->data, capacity + 2);
        if (!grown)
            return report_no_memory();
        text->data = grown;
        text->size += fread(grown + text->size, 1, capacity + 1 - text->size, stream);
        grown[text->size] = '\0';
        if (ferror(stream))
            return report_failure(EXIT_USAGE, origin, "%s", strerror(errno));
        if (text->size > limit)
            return report_failure(EXIT_USAGE, origin, "larger than the limit of %d MiB", LIMIT_MIB);
        if (text->size <= capacity)
            return EXIT_DONE;
    }
}

/* Without a BOM, UTF-16 shows by the zero half of its first character. */
static const char *utf16_encoding(const struct text *text, unsigned flags)
{
    const char *start = text->data;
    if (text->size < 2)
        return NULL;
    if (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0)
        return "UTF-16";
    if (!(flags & INPUT_PLAIN_TEXT) || text->size % 2 || !start[0] == !start[1])
        return NULL;
    return start[0] ? "UTF-16LE" : "UTF-16BE";
}

static int convert(const char *origin, const char *encoding, struct text *text)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return report_failure(EXIT_FAILED, origin, "this system cannot convert %s", encoding);
    size_t room = text->size / 2 * 3, left = text->size;
    char *converted = calloc(room + 1, 1), *in = text->data, *out = converted;
    int status = EXIT_DONE;
    if (!converted)
        status = report_no_memory();
    else if (iconv(converter, &in, &left, &out, &room) == (size_t)-1)
        status =
            report_failure(EXIT_USAGE, origin, "invalid UTF-16 at byte %zu", text->size - left);
    iconv_close(converter);
    free(text->data);
    *text = (struct text){converted, (size_t)(out - converted)};
    return status;
}

int input_tidy(const char *origin, unsigned flags, struct text *text)
{
    char *data = text->data;
    bool plain = flags & INPUT_PLAIN_TEXT;
    if (plain && memchr(data, '\0', text->size))
        return report_failure(EXIT_USAGE, origin, "not text: it holds NUL bytes");
    size_t from = 0, to = 0;
    if ((flags & INPUT_DROP_BOM) && strncmp(data, UTF8_BOM, strlen(UTF8_BOM)) == 0)
        from = strlen(UTF8_BOM);
    for (; from < text->size; from++) {
        if (!(plain && data[from] == '\r' && data[from + 1] == '\n'))
            data[to++] = data[from];
    }
    if ((flags & INPUT_DROP_FINAL_NEWLINE) && to && data[to - 1] == '\n')
        to--;
    data[to] = '\0';
    text->size = to;
    return EXIT_DONE;
}

const char *input_origin(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

int input_read_bytes(const char *path, struct text *text)
{
    *text = (struct text){0};
    const char *origin = input_origin(path);
    bool standard = origin != path;
    FILE *stream = standard ? stdin : fopen(path, "re");
    if (!stream)
        return report_failure(EXIT_USAGE, origin, "%s", strerror(errno));
    int status = read_stream(stream, origin, text);
    if (!standard)
        fclose(stream);
    return status;
}

int input_read_file(const char *path, unsigned flags, struct text *text)
{
    const char *origin = input_origin(path);
    int status = input_read_bytes(path, text);
    const char *encoding = status ? NULL : utf16_encoding(text, flags);
    if (encoding)
        status = convert(origin, encoding, text);
    return status ? status : input_tidy(origin, flags, text);
}

bool input_comes_by_lines(void)
{
    enum {
        LOWEST_UTF16_BOM_BYTE = 0xfe
    };
    struct stat info;
    if (fstat(STDIN_FILENO, &info) == 0 && S_ISREG(info.st_mode))
        return false;
    return isatty(STDIN_FILENO) || ungetc(getchar(), stdin) < LOWEST_UTF16_BOM_BYTE;
}

int input_read(const struct usage *usage, const char *typed, const char *path, unsigned flags,
               struct text *text)
{
    *text = (struct text){0};
    if (typed && path)
        return options_refuse(usage, "-p and -f", "give only one of them");
    if (typed) {
        *text = (struct text){strdup(typed), strlen(typed)};
        return text->data ? EXIT_DONE : report_no_memory();
    }
    if (!path && isatty(STDIN_FILENO))
        return options_refuse(usage, "no text", "give -p TEXT or -f FILE, or pipe it in");
    return input_read_file(path ? path : "-", flags, text);
}
