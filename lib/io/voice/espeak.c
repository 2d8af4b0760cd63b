/* The text goes in on standard input, so none of it can become an option. All three streams are
 * files in memory, so neither side waits for the other. */
#include "io/voice/espeak.h"

#include "base/file.h"
#include "base/locate.h"
#include "base/spawn.h"
#include "base/utf8.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utf8proc.h>

#define PROGRAM "espeak-ng"

/* How espeak-ng reads a date or an abbreviation depends on the punctuation and the words around it,
 * so it gets clauses together and as they were written. */
struct script {
    struct bytes text;
    size_t marks[MAX_CLAUSES], ends[MAX_CLAUSES]; /* offsets, for each clause */
};

/* Its rules know an accented letter only as one character. */
static void append_composed(struct bytes *out, const char *text, size_t size)
{
    struct bytes line = {0};
    clause_append(&line, (struct text_view){text, size});
    char *composed = line.failed ? NULL : (char *)utf8proc_NFC((const utf8proc_uint8_t *)line.data);
    out->failed |= !composed;
    bytes_append_text(out, composed ? composed : "");
    free(composed);
    bytes_free(&line);
}

static bool write_script(int file, const struct clause *clauses, size_t count,
                         struct script *script)
{
    struct bytes *text = &script->text;
    for (size_t i = 0; i < count; i++) {
        const struct clause *clause = &clauses[i];
        bool has_words = clause->size && !clause->is_phonemes;
        append_composed(text, clause->text, has_words ? clause->size : 0);
        script->marks[i] = text->size;
        /* It would take the quote in 'Go.' for an apostrophe, and read on. */
        for (size_t at = clause->size; has_words && at < clause->marked_size; at++)
            bytes_append(text, clause->text + at, clause->text[at] != '\'');
        bool goes_on = has_words && clause->mark && !clause->ends_line && i + 1 < count &&
                       clause[1].size && !clause[1].is_phonemes;
        /* It reads a character ahead, and loses that if it is a line's last. */
        bytes_append_text(text, goes_on ? " " : " \n");
        script->ends[i] = text->size;
    }
    return !text->failed && dprintf(file, "%s", text->data) > 0 && lseek(file, 0, SEEK_SET) == 0;
}

/* Gives each clause the phonemes of those of espeak-ng's own that end in it. False if some are
 * missing. */
static bool share_out(const char *said, const struct script *script, struct clause *clauses,
                      size_t count, struct bytes *phonemes)
{
    size_t read = 0, cut = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t before = phonemes->size; strchr(said, '\n');) {
            char *rest;
            size_t offset = strtoul(said, &rest, 10);
            if (offset == 0 || offset > script->text.size)
                return false;
            size_t next = offset - utf8_before(view_of_bytes(&script->text), offset).size;
            if (next > script->ends[i])
                break;
            read = offset;
            cut = next;
            rest += *rest == ' ';
            int size = (int)strcspn(rest, "\n");
            bytes_printf(phonemes, "%s%.*s", size && phonemes->size > before ? " " : "", size,
                         rest);
            said = rest + size + (rest[size] != '\0');
        }
        bytes_append_text(phonemes, "\n");
        if (cut <= script->marks[i]) {
            clauses[i].mark = 0;
            clauses[i].ends_sentence = false;
        }
    }
    return read == script->text.size;
}

/* Drops switches of language such as (en), and spare spaces. */
static void tidy_lines(char *text)
{
    char *out = text, *line = text;
    for (const char *at = text; *at; at++) {
        size_t inside = *at == '(' ? strcspn(at, ")\n") : 0;
        if (at[inside] == ')') {
            at += inside;
        } else if (*at == '\n') {
            out -= out > line && out[-1] == ' ';
            *out++ = '\n';
            line = out;
        } else if (*at != ' ' || (out > line && out[-1] != ' ')) {
            *out++ = *at;
        }
    }
    *out = '\0';
}

static clinfer_status run(const char *voice, const char *data_folder, const int streams[3],
                          clinfer_error *error)
{
    struct path helper = locate_program("clinfer-espeak");
    const char *arguments[] = {helper.text, voice, data_folder, NULL};
    pid_t process;
    int problem = program_start((char *const *)arguments, environ, streams, 3, &process);
    if (problem)
        return FAIL(error, CLINFER_ERROR_FAILED, helper.text,
                    "cannot run it: %s; reinstall clinfer", strerror(problem));
    program_wait(process);
    return CLINFER_OK;
}

static clinfer_status explain(const char *voice, int log, clinfer_error *error)
{
    struct bytes said = {0};
    file_read_back(PROGRAM, log, &said, NULL);
    const char *text = said.size ? said.data : "it stopped early";
    /* The library's own complaints come before the helper's last word. */
    for (const char *end; (end = strchr(text, '\n')) && end[1];)
        text = end + 1;
    error_set(error, CLINFER_ERROR_FAILED, PROGRAM, "no phonemes for the voice '%s': %.*s", voice,
              (int)strcspn(text, "\n"), text);
    bytes_free(&said);
    return CLINFER_ERROR_FAILED;
}

/* espeak-ng would also take a path, and a voice's file may not choose one. */
static bool is_voice_name(const char *name)
{
    return *name && *name != '/' && strlen(name) < 40 && !strchr(name, '.');
}

clinfer_status espeak_transcribe(const char *voice, const char *data_folder, struct clause *clauses,
                                 size_t count, struct bytes *phonemes, clinfer_error *error)
{
    if (!is_voice_name(voice))
        return FAIL(error, CLINFER_ERROR_INPUT, voice, "not the name of an " PROGRAM " voice");
    int streams[3];
    bool ready = true;
    for (size_t i = 0; i < 3; i++)
        ready &= (streams[i] = memfd_create(PROGRAM, MFD_CLOEXEC)) >= 0;
    struct script script = {0};
    struct bytes said = {0};
    clinfer_status status = ready && write_script(streams[0], clauses, count, &script)
                                ? run(voice, data_folder, streams, error)
                                : FAIL(error, CLINFER_ERROR_FAILED, PROGRAM, "%s", strerror(errno));
    if (status == CLINFER_OK)
        status = file_read_back(PROGRAM, streams[1], &said, error);
    if (status == CLINFER_OK) {
        tidy_lines(said.data);
        if (!share_out(said.data, &script, clauses, count, phonemes))
            status = explain(voice, streams[2], error);
        else if (phonemes->failed)
            status = FAIL_MEMORY(error, PROGRAM);
    }
    bytes_free(&said);
    bytes_free(&script.text);
    for (size_t i = 0; i < 3; i++) {
        if (streams[i] >= 0)
            close(streams[i]);
    }
    return status;
}
