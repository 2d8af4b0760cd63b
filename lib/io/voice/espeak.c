/* The text goes in on standard input, so none of it can become an option. All three streams are
 * files in memory, so neither side waits for the other. */
#include "io/voice/espeak.h"

#include "base/file.h"
#include "base/locate.h"
#include "base/spawn.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utf8proc.h>

#define PROGRAM "espeak-ng"

static bool write_script(int file, const struct clause *clauses, size_t count)
{
    bool written = true;
    for (size_t i = 0; i < count && written; i++) {
        char line[MAX_CLAUSE_SIZE + 1] = "";
        if (!clauses[i].is_phonemes)
            clause_copy(&clauses[i], line);
        /* Its rules know an accented letter only as one character. */
        char *composed = (char *)utf8proc_NFC((const utf8proc_uint8_t *)line);
        written =
            composed && dprintf(file, "%s%.1s\n", composed, *line ? &clauses[i].mark : "") > 0;
        free(composed);
    }
    return written && lseek(file, 0, SEEK_SET) == 0;
}

/* Drops switches of language such as (en), and spare spaces. Returns the number of lines. */
static size_t tidy_lines(char *text)
{
    size_t count = 0;
    char *out = text, *line = text;
    for (const char *at = text; *at; at++) {
        size_t inside = *at == '(' ? strcspn(at, ")\n") : 0;
        if (at[inside] == ')') {
            at += inside;
        } else if (*at == '\n') {
            out -= out > line && out[-1] == ' ';
            *out++ = '\n';
            line = out;
            count++;
        } else if (*at != ' ' || (out > line && out[-1] != ' ')) {
            *out++ = *at;
        }
    }
    *out = '\0';
    return count;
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

clinfer_status espeak_transcribe(const char *voice, const char *data_folder,
                                 const struct clause *clauses, size_t count, struct bytes *phonemes,
                                 clinfer_error *error)
{
    if (!is_voice_name(voice))
        return FAIL(error, CLINFER_ERROR_INPUT, voice, "not the name of an " PROGRAM " voice");
    int streams[3];
    bool ready = true;
    for (size_t i = 0; i < 3; i++)
        ready &= (streams[i] = memfd_create(PROGRAM, MFD_CLOEXEC)) >= 0;
    clinfer_status status = ready && write_script(streams[0], clauses, count)
                                ? run(voice, data_folder, streams, error)
                                : FAIL(error, CLINFER_ERROR_FAILED, PROGRAM, "%s", strerror(errno));
    if (status == CLINFER_OK)
        status = file_read_back(PROGRAM, streams[1], phonemes, error);
    if (status == CLINFER_OK && tidy_lines(phonemes->data) != count)
        status = explain(voice, streams[2], error);
    for (size_t i = 0; i < 3; i++) {
        if (streams[i] >= 0)
            close(streams[i]);
    }
    return status;
}
