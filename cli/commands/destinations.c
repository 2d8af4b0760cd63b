#include "cli/commands/destinations.h"

#include "base/path.h"
#include "base/text.h"
#include "cli/support/output.h"
#include "cli/support/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *extension;
    enum output_kind kind;
} formats[TRANSCRIPT_FORMAT_COUNT] = {
    [TRANSCRIPT_TXT] = {"txt", OUTPUT_TEXT},
    [TRANSCRIPT_SRT] = {"srt", OUTPUT_SRT},
    [TRANSCRIPT_VTT] = {"vtt", OUTPUT_VTT},
    [TRANSCRIPT_JSON] = {"json", OUTPUT_JSON_TRANSCRIPT},
};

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
    const char *name = text_file_name(recording), *dot = strrchr(name, '.');
    return path_of("%s/%.*s", folder,
                   (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name)), name);
}

static struct path file_of(const struct destinations *destinations, size_t index,
                           enum transcript_format format)
{
    return path_of("%s.%s", stem_of(destinations, index).text, formats[format].extension);
}

static struct output_rule rule_of(const struct destinations *destinations,
                                  enum transcript_format format, bool is_whole)
{
    /* By whether -of and --overwrite were given. -of names no file, as it has no extension. */
    static const char *const hints[2][2] = {
        {"-of NAME saves under another name; --overwrite replaces an earlier transcript",
         "move that file away, or save under another name with -of NAME"},
        {"choose another name; --overwrite replaces an earlier transcript",
         "move that file away, or choose another name"},
    };
    return (struct output_rule){
        formats[format].kind, is_whole && destinations->overwrite,
        is_whole ? hints[destinations->names.count > 0][destinations->overwrite]
                 : "the transcript of a recording that breaks off is saved only under a new name"};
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
    for (enum transcript_format format = 0; format < TRANSCRIPT_FORMAT_COUNT; format++) {
        struct path path = file_of(destinations, index, format);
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
    if (destinations->folder && !path_make_parents(path_of("%s/", destinations->folder).text, 0777))
        return report_failure(EXIT_USAGE, destinations->folder, "%s", strerror(errno));
    json_t *taken = json_object();
    int status = EXIT_DONE;
    for (size_t i = 0; !status && i < destinations->count; i++) {
        status = output_protect(destinations->recordings[i]);
        if (!status)
            status = take(taken, destinations->recordings[i]);
    }
    for (size_t i = 0; !status && i < destinations->count; i++)
        status = reserve_paths(destinations, i, taken);
    json_decref(taken);
    return status;
}

int destinations_check(const struct destinations *destinations, size_t recording)
{
    int status = EXIT_DONE;
    for (enum transcript_format format = 0; format < TRANSCRIPT_FORMAT_COUNT && !status; format++) {
        if (destinations->formats[format])
            status = output_check(file_of(destinations, recording, format).text,
                                  rule_of(destinations, format, true));
    }
    return status;
}

static int write_transcript(FILE *stream, const struct transcript *transcript,
                            enum transcript_format format)
{
    json_t *json = format == TRANSCRIPT_JSON ? transcript_json(transcript) : NULL;
    char *text = format == TRANSCRIPT_JSON ? json_dumps(json, JSON_REAL_PRECISION(9))
                                           : transcript_text(transcript, format);
    int status = text ? EXIT_DONE : report_no_memory();
    if (text)
        fprintf(stream, "%s%s", text, json ? "\n" : "");
    json_decref(json);
    free(text);
    return status;
}

int destinations_save(const struct destinations *destinations, size_t recording,
                      const struct transcript *transcript, bool is_whole)
{
    struct path paths[TRANSCRIPT_FORMAT_COUNT];
    struct output files[TRANSCRIPT_FORMAT_COUNT] = {0};
    int status = EXIT_DONE;
    for (enum transcript_format format = 0; format < TRANSCRIPT_FORMAT_COUNT && !status; format++) {
        if (!destinations->formats[format])
            continue;
        paths[format] = file_of(destinations, recording, format);
        status = output_open(paths[format].text, rule_of(destinations, format, is_whole),
                             &files[format]);
        if (!status)
            status = write_transcript(files[format].stream, transcript, format);
        status = output_complete(&files[format], status);
    }
    for (enum transcript_format format = 0; format < TRANSCRIPT_FORMAT_COUNT; format++) {
        const char *path = files[format].path;
        status = output_close(&files[format], status);
        if (!status && path)
            report_debug("wrote %s", path);
    }
    return status;
}
