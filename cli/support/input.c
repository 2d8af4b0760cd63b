#include "cli/support/input.h"

#include "base/file.h"
#include "cli/support/report.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIMIT_MIB 256
#define PIECE_SIZE 65536

/* A longer mark stands before one that it starts with. The last has none. */
static const struct encoding {
    const char *name, *mark;
    size_t mark_size;
} encodings[] = {
    {"UTF-32LE", "\xff\xfe\0\0", 4}, {"UTF-32BE", "\0\0\xfe\xff", 4}, {"UTF-16LE", "\xff\xfe", 2},
    {"UTF-16BE", "\xfe\xff", 2},     {"UTF-8", UTF8_BOM, 3},          {"UTF-8", "", 0},
};

struct input {
    const char *origin, *path; /* no path for standard input or an argument */
    const char *typed;         /* what is left of an argument; or else: */
    int descriptor;
    unsigned flags;
    bool is_bytes, ended;
    char piece[PIECE_SIZE]; /* read, and not yet decoded */
    size_t piece_size;
    size_t held; /* bytes read since a line was last handed out */
    const struct encoding *encoding;
    iconv_t converter;
    struct bytes text;
    size_t taken;
    size_t line_ends;
    char previous;
};

static bool took_standard;

/* The command is for pasting, so the path is quoted for a shell. */
static int refuse(const struct input *input, const char *why, const char *when, const char *flag,
                  const char *encoding)
{
    report_failure(EXIT_USAGE, input->origin, "line %zu is not %s", input->line_ends + 1, why);
    struct bytes quoted = {0};
    if (input->path)
        bytes_append_quoted(&quoted, input->path);
    report_hint("%s: iconv %s %s -t UTF-8%s%s", when, flag, encoding, quoted.size ? " < " : "",
                quoted.size && !quoted.failed ? quoted.data : "");
    bytes_free(&quoted);
    return EXIT_USAGE;
}

static int refuse_encoding(const struct input *input)
{
    if (!input->encoding->mark_size)
        return refuse(input, "UTF-8", "convert it from its encoding, such as Windows-1252", "-f",
                      "WINDOWS-1252");
    char why[64];
    snprintf(why, sizeof why, "the %s that its byte-order mark declares", input->encoding->name);
    return refuse(input, why, "to leave out what is damaged", "-c -f", input->encoding->name);
}

/* Leaves `encoding` unset while the bytes so far may be the start of a mark. */
static int read_mark(struct input *input)
{
    const struct encoding *found = encodings;
    while (memcmp(input->piece, found->mark, MIN(input->piece_size, found->mark_size)) != 0 ||
           (input->ended && input->piece_size < found->mark_size))
        found++;
    if (input->piece_size < found->mark_size)
        return EXIT_DONE;
    input->converter = iconv_open("UTF-8", found->name);
    if ((intptr_t)input->converter == -1)
        return report_failure(EXIT_FAILED, input->origin, "this system cannot convert %s",
                              found->name);
    input->encoding = found;
    input->piece_size -= found->mark_size;
    memmove(input->piece, input->piece + found->mark_size, input->piece_size);
    return EXIT_DONE;
}

/* Takes what was decoded, which lies between the text's end and `end`, into the text. */
static int accept_decoded(struct input *input, const char *end)
{
    struct bytes *text = &input->text;
    bool plain = input->flags & INPUT_PLAIN_TEXT;
    for (const char *at = text->data + text->size; at < end; at++) {
        char byte = *at, previous = input->previous;
        input->previous = byte;
        /* glibc's iconv lets UTF-8 go on beyond U+10FFFF. */
        if ((unsigned char)byte > 0xf4 || (previous == '\xf4' && (unsigned char)byte > 0x8f))
            return refuse_encoding(input);
        if (plain && !byte)
            return refuse(input, "text: it holds a NUL",
                          "if it is UTF-16 without a byte-order mark", "-f", "UTF-16LE");
        /* Files that were joined keep their marks. */
        if (plain && (previous == '\n' || previous == '\r') && end - at >= 3 &&
            memcmp(at, UTF8_BOM, 3) == 0) {
            at += 2;
            continue;
        }
        bool ends_line = byte == '\r' || (byte == '\n' && previous != '\r');
        input->line_ends += ends_line;
        if (plain && ends_line)
            text->data[text->size++] = '\n';
        else if (!plain || byte != '\n')
            text->data[text->size++] = byte;
    }
    return EXIT_DONE;
}

static int decode_piece(struct input *input)
{
    int status = input->encoding ? EXIT_DONE : read_mark(input);
    if (!input->encoding)
        return status;
    char *in = input->piece, *out = input->text.data + input->text.size;
    size_t room = input->text.capacity - input->text.size - 1;
    bool stopped = iconv(input->converter, &in, &input->piece_size, &out, &room) == (size_t)-1;
    /* EINVAL is a character that the next piece completes. */
    bool invalid = stopped && (errno != EINVAL || input->ended);
    memmove(input->piece, in, input->piece_size);
    status = accept_decoded(input, out);
    return status || !invalid ? status : refuse_encoding(input);
}

static ssize_t read_some(struct input *input)
{
    size_t room = PIECE_SIZE - input->piece_size;
    if (!input->typed)
        return read(input->descriptor, input->piece + input->piece_size, room);
    size_t size = strnlen(input->typed, room);
    memcpy(input->piece + input->piece_size, input->typed, size);
    input->typed += size;
    return (ssize_t)size;
}

static int read_piece(struct input *input)
{
    ssize_t size = read_some(input);
    if (size < 0)
        return errno == EINTR ? INPUT_INTERRUPTED
                              : report_failure(EXIT_USAGE, input->origin, "%s", strerror(errno));
    input->ended = size == 0;
    input->piece_size += (size_t)size;
    input->held += (size_t)size;
    if (input->held > (size_t)LIMIT_MIB << 20)
        return report_failure(EXIT_USAGE, input->origin, "larger than the limit of %d MiB",
                              LIMIT_MIB);
    /* UTF-16 grows by half at most. */
    if (!bytes_reserve(&input->text, 2 * input->piece_size))
        return report_no_memory();
    if (!input->is_bytes)
        return decode_piece(input);
    bytes_append(&input->text, input->piece, input->piece_size);
    input->piece_size = 0;
    return EXIT_DONE;
}

static int read_whole(struct input *input, struct bytes *text)
{
    int status = EXIT_DONE;
    while (!input->ended && (!status || status == INPUT_INTERRUPTED))
        status = read_piece(input);
    if (input->encoding)
        iconv_close(input->converter);
    *text = input->text;
    if (!text->data)
        return status;
    if ((input->flags & INPUT_DROP_FINAL_NEWLINE) && text->size &&
        text->data[text->size - 1] == '\n')
        text->size--;
    text->data[text->size] = '\0';
    return status;
}

static bool is_standard(int descriptor)
{
    struct stat file, standard;
    return fstat(descriptor, &file) == 0 && fstat(STDIN_FILENO, &standard) == 0 &&
           file_is_same(&file, &standard);
}

static int read_path(const char *path, struct input *input, struct bytes *text)
{
    *text = (struct bytes){0};
    input->origin = input_origin(path);
    input->path = input->origin == path ? path : NULL;
    input->descriptor = input->path ? open(path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    if (input->descriptor < 0)
        return report_failure(EXIT_USAGE, path, "%s", strerror(errno));
    took_standard |= is_standard(input->descriptor);
    int status = read_whole(input, text);
    if (input->path)
        close(input->descriptor);
    return status;
}

int input_read_file(const char *path, unsigned flags, struct bytes *text)
{
    return read_path(path, &(struct input){.flags = flags}, text);
}

int input_read_bytes(const char *path, struct bytes *text)
{
    return read_path(path, &(struct input){.is_bytes = true}, text);
}

int input_read_typed(const char *origin, const char *typed, unsigned flags, struct bytes *text)
{
    return read_whole(&(struct input){.origin = origin, .typed = typed, .flags = flags}, text);
}

const char *input_origin(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

bool input_took_standard(void)
{
    return took_standard;
}

int input_open_lines(struct input **input)
{
    *input = calloc(1, sizeof **input);
    if (!*input)
        return report_no_memory();
    (*input)->origin = input_origin("-");
    (*input)->descriptor = STDIN_FILENO;
    (*input)->flags = INPUT_PLAIN_TEXT;
    took_standard = true;
    return bytes_reserve(&(*input)->text, 0) ? EXIT_DONE : report_no_memory();
}

int input_read_line(struct input *input, struct bytes *line)
{
    *line = (struct bytes){0};
    struct bytes *text = &input->text;
    size_t searched = input->taken;
    const char *end;
    while (!(end = memchr(text->data + searched, '\n', text->size - searched)) && !input->ended) {
        searched = text->size -= input->taken;
        if (input->taken)
            memmove(text->data, text->data + input->taken, text->size);
        input->taken = 0;
        int status = read_piece(input);
        if (status)
            return status;
    }
    if (input->taken == text->size)
        return EXIT_DONE;
    const char *start = text->data + input->taken;
    bytes_append(line, start, end ? (size_t)(end - start) : text->size - input->taken);
    input->taken += line->size + (end != NULL);
    input->held = 0;
    return line->data ? EXIT_DONE : report_no_memory();
}

void input_close(struct input *input)
{
    if (!input)
        return;
    if (input->encoding)
        iconv_close(input->converter);
    free(input->text.data);
    free(input);
}
