#include "cli/audio/destinations.h"

#include "cli/output.h"
#include "cli/path.h"
#include "cli/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const extensions[TRANSCRIPT_FORMAT_COUNT] = {"txt", "srt", "vtt", "json"};

bool destinations_exist(const struct destinations *destinations)
{
    return memchr(destinations->formats, true, sizeof destinations->formats) != NULL;
}

/* talk.wav gives talk.wav.srt as in whisper.cpp, and FOLDER/talk.srt as in OpenAI's program. */
static struct path stem_of(const struct destinations *destinations, size_t index)
{
    const char *recording = destinations->recordings[index], *folder = destinations->folder;
    if (destinations->names.count) {
        const char *name = destinations->names.items[index];
        return folder && *name != '/' ? path_of("%s/%s", folder, name) : path_of("%s", name);
    }
    recording = strcmp(recording, "-") == 0 ? "stdin" : recording;
    if (!folder)
        return path_of("%s", recording);
    const char *name = path_file_name(recording), *dot = strrchr(name, '.');
    return path_of("%s/%.*s", folder,
                   (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name)), name);
}

static int check_folder_of(const char *stem)
{
    struct path folder = strchr(stem, '/') ? path_folder(stem) : path_of(".");
    if (access(folder.text, W_OK) == 0)
        return EXIT_DONE;
    return report_failure(EXIT_USAGE, folder.text, "cannot write transcripts there: %s",
                          strerror(errno));
}

static bool is_taken(const json_t *taken, const char *path)
{
    return json_object_get(taken, path_resolved(path).text) != NULL;
}

static int take(json_t *taken, const char *path)
{
    return json_object_set_new_nocheck(taken, path_resolved(path).text, json_true()) == 0
               ? EXIT_DONE
               : report_no_memory();
}

/* `taken` has the recordings as keys, and gains the transcripts. */
static int reserve_paths(const struct destinations *destinations, size_t index, json_t *taken)
{
    const char *recording = destinations->recordings[index];
    struct path stem = stem_of(destinations, index);
    for (size_t format = 0; format < TRANSCRIPT_FORMAT_COUNT; format++) {
        struct path path = path_of("%s.%s", stem.text, extensions[format]);
        if (!destinations->formats[format])
            continue;
        if (is_taken(taken, path.text)) {
            report_failure(EXIT_USAGE, recording,
                           "its transcript would overwrite %s, which belongs to another recording",
                           path.text);
            report_hint("give each recording a name with -of");
            return EXIT_USAGE;
        }
        int status = take(taken, path.text);
        if (status)
            return status;
    }
    /* A recording that is not there gets its own message, and must not stop the others. */
    bool is_beside = !destinations->folder && !destinations->names.count;
    return is_beside && strcmp(recording, "-") != 0 && access(recording, F_OK) != 0
               ? EXIT_DONE
               : check_folder_of(stem.text);
}

int destinations_prepare(const struct destinations *destinations, const struct usage *usage)
{
    if (destinations->names.count && destinations->names.count != destinations->count)
        return options_refuse(usage, "-of", "give it once for each recording");
    if (!destinations_exist(destinations))
        return EXIT_DONE;
    if (destinations->folder && !*destinations->folder)
        return options_refuse(usage, "--output-dir", "the name is empty");
    if (destinations->folder && !path_make_parents(path_of("%s/", destinations->folder).text))
        return report_failure(EXIT_USAGE, destinations->folder, "%s", strerror(errno));
    json_t *taken = json_object();
    int status = EXIT_DONE;
    for (size_t i = 0; !status && i < destinations->count; i++)
        status = take(taken, destinations->recordings[i]);
    for (size_t i = 0; !status && i < destinations->count; i++)
        status = reserve_paths(destinations, i, taken);
    json_decref(taken);
    return status;
}

static int save(const char *path, const struct transcript *transcript,
                enum transcript_format format)
{
    json_t *json = format == TRANSCRIPT_JSON ? transcript_json(transcript) : NULL;
    char *text = format == TRANSCRIPT_JSON ? json_dumps(json, JSON_REAL_PRECISION(9))
                                           : transcript_text(transcript, format, 0);
    struct output output;
    int status = text ? output_open(path, &output) : report_no_memory();
    if (text && !status) {
        fprintf(output.stream, "%s%s", text, json ? "\n" : "");
        status = output_close(&output, EXIT_DONE);
    }
    json_decref(json);
    free(text);
    return status;
}

int destinations_save(const struct destinations *destinations, size_t recording,
                      const struct transcript *transcript)
{
    int status = EXIT_DONE;
    for (enum transcript_format format = 0; format < TRANSCRIPT_FORMAT_COUNT; format++) {
        if (!destinations->formats[format])
            continue;
        struct path path =
            path_of("%s.%s", stem_of(destinations, recording).text, extensions[format]);
        int result = save(path.text, transcript, format);
        if (!result)
            report_debug("wrote %s", path.text);
        status = status ? status : result;
    }
    return status;
}
