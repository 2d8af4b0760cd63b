/* The text goes in on standard input, so none of it can become an option. All three streams are
 * files in memory, so neither side waits for the other. */
#include "cli/voice/espeak.h"

#include "cli/audio/failure.h"
#include "cli/program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRAM "espeak-ng"
/* One line may come back as several. These phonemes, which no text gives, go before and between
 * the clauses, and the first line of the answer shows how they are spelled. */
#define DIVIDER "[[ktpktp]]\n"

static bool write_script(int file, const struct clause *clauses, size_t count)
{
    bool written = dprintf(file, DIVIDER) > 0;
    for (size_t i = 0; i < count && written; i++) {
        char line[MAX_CLAUSE_SIZE + 1] = "";
        if (!clauses[i].is_phonemes)
            clause_copy(&clauses[i], line);
        written = dprintf(file, "%s%.1s\n" DIVIDER, line, *line ? &clauses[i].mark : "") > 0;
    }
    return written && lseek(file, 0, SEEK_SET) == 0;
}

static char *read_all(int file)
{
    off_t size = lseek(file, 0, SEEK_END);
    char *text = size < 0 ? NULL : calloc((size_t)size + 1, 1);
    if (text && pread(file, text, (size_t)size, 0) != size)
        *text = '\0';
    return text;
}

/* Leaves one line for each clause, without switches of language such as (en). Returns their
 * number. */
static size_t join_clauses(char *text)
{
    char divider[64];
    size_t divider_size = strcspn(text, "\n") + 1, count = 0;
    if (divider_size < 2 || divider_size > sizeof divider || !text[divider_size - 1])
        return 0;
    memcpy(divider, text, divider_size);
    char *out = text, *clause = text;
    for (const char *at = text + divider_size; *at;) {
        if (strncmp(at, divider, divider_size) == 0) {
            out -= out > clause && out[-1] == ' ';
            *out++ = '\n';
            clause = out;
            at += divider_size;
            count++;
            continue;
        }
        for (bool ended = false; *at && !ended; at++) {
            size_t inside = *at == '(' ? strcspn(at, ")\n") : 0;
            ended = *at == '\n';
            if (at[inside] == ')')
                at += inside;
            else if (!ended && *at != ' ')
                *out++ = *at;
            else if (out > clause && out[-1] != ' ')
                *out++ = ' ';
        }
    }
    *out = '\0';
    return count;
}

static clinfer_status run(const struct espeak *espeak, const int streams[3], clinfer_error *error)
{
    /* It makes the sound even when quiet, so the fastest speech takes the least time. */
    const char *arguments[] = {PROGRAM,
                               "-q",
                               "--ipa",
                               "-b",
                               "1",
                               "-s",
                               "440",
                               "-v",
                               espeak->voice,
                               espeak->data_folder ? "--path" : NULL,
                               espeak->data_folder,
                               NULL};
    pid_t process;
    int problem = program_start((char *const *)arguments, streams, &process);
    if (problem) {
        audio_error_set(error, CLINFER_ERROR_FAILED, PROGRAM, "cannot run it: %s",
                        strerror(problem));
        if (error && problem == ENOENT)
            snprintf(error->hint, sizeof error->hint,
                     "this voice takes its phonemes from it; install the package " PROGRAM);
        return CLINFER_ERROR_FAILED;
    }
    while (waitpid(process, NULL, 0) < 0 && errno == EINTR)
        continue;
    return CLINFER_OK;
}

static clinfer_status explain(const struct espeak *espeak, int log, clinfer_error *error)
{
    char *said = read_all(log);
    const char *text = said && *said ? said : "it stopped early";
    audio_error_set(error, CLINFER_ERROR_FAILED, PROGRAM, "no phonemes for the voice '%s': %.*s",
                    espeak->voice, (int)strcspn(text, "\n"), text);
    free(said);
    return CLINFER_ERROR_FAILED;
}

/* espeak-ng would also take a path, and a voice's file may not choose one. */
static bool is_voice_name(const char *name)
{
    return *name && *name != '/' && strlen(name) < 40 && !strchr(name, '.');
}

clinfer_status espeak_transcribe(const struct espeak *espeak, const struct clause *clauses,
                                 size_t count, char **phonemes, clinfer_error *error)
{
    *phonemes = NULL;
    if (!is_voice_name(espeak->voice))
        return AUDIO_FAIL(error, CLINFER_ERROR_INPUT, espeak->voice,
                          "not the name of an " PROGRAM " voice");
    int streams[3];
    bool ready = true;
    for (size_t i = 0; i < 3; i++)
        ready &= (streams[i] = memfd_create(PROGRAM, MFD_CLOEXEC)) >= 0;
    clinfer_status status =
        ready && write_script(streams[0], clauses, count)
            ? run(espeak, streams, error)
            : AUDIO_FAIL(error, CLINFER_ERROR_FAILED, PROGRAM, "%s", strerror(errno));
    if (status == CLINFER_OK && !(*phonemes = read_all(streams[1])))
        status = AUDIO_FAIL_MEMORY(error, PROGRAM);
    if (status == CLINFER_OK && join_clauses(*phonemes) != count)
        status = explain(espeak, streams[2], error);
    for (size_t i = 0; i < 3; i++) {
        if (streams[i] >= 0)
            close(streams[i]);
    }
    return status;
}
