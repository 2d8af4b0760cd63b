/* The text goes in on standard input, so none of it can become an option. All three streams are
 * files in memory, so neither side waits for the other. */
#include "io/voice/espeak.h"

#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "io/audio/failure.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utf8proc.h>

#define PROGRAM "espeak-ng"
#define HELPER "clinfer-espeak"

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

static char *read_all(int file)
{
    off_t size = lseek(file, 0, SEEK_END);
    char *text = size < 0 ? NULL : calloc((size_t)size + 1, 1);
    if (text && pread(file, text, (size_t)size, 0) != size)
        *text = '\0';
    return text;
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

/* Relative to this program, so that an installed tree can be moved. In a build tree it is beside
 * the program, or beside libtool's folder for it. */
static struct path helper_path(void)
{
    struct path self = {0};
    if (readlink("/proc/self/exe", self.text, sizeof self.text - 1) < 0)
        return path_of(PKGLIBEXECDIR "/" HELPER);
    struct path folder = path_folder(self.text);
    struct path built =
        path_of("%s%s" HELPER, folder.text, text_ends(folder.text, "/.libs/") ? "../" : "");
    return access(built.text, X_OK) == 0 ? built
                                         : path_of("%s" LIBEXEC_FROM_BIN "/" HELPER, folder.text);
}

static clinfer_status run(const struct espeak *espeak, const int streams[3], clinfer_error *error)
{
    struct path helper = helper_path();
    const char *arguments[] = {helper.text, espeak->voice, espeak->data_folder, NULL};
    pid_t process;
    int problem = program_start((char *const *)arguments, environ, streams, 3, &process);
    if (problem)
        return AUDIO_FAIL(error, CLINFER_ERROR_FAILED, helper.text,
                          "cannot run it: %s; reinstall clinfer", strerror(problem));
    while (waitpid(process, NULL, 0) < 0 && errno == EINTR)
        continue;
    return CLINFER_OK;
}

static clinfer_status explain(const struct espeak *espeak, int log, clinfer_error *error)
{
    char *said = read_all(log);
    const char *text = said && *said ? said : "it stopped early";
    /* The library's own complaints come before the helper's last word. */
    for (const char *end; (end = strchr(text, '\n')) && end[1];)
        text = end + 1;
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
    if (status == CLINFER_OK && tidy_lines(*phonemes) != count)
        status = explain(espeak, streams[2], error);
    for (size_t i = 0; i < 3; i++) {
        if (streams[i] >= 0)
            close(streams[i]);
    }
    return status;
}
