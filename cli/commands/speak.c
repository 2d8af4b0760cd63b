/* The options are Piper's, of both its C++ and its Python program. */
#include "base/json_parse.h"
#include "base/path.h"
#include "cli/commands/commands.h"
#include "cli/commands/recording.h"
#include "cli/support/device_flags.h"
#include "cli/support/input.h"
#include "cli/support/json.h"
#include "cli/support/piped.h"
#include "cli/support/report.h"
#include "cli/support/source.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MAX_LINE_VALUES_MIB 16

struct speak {
    struct source source;
    clinfer_device_options devices;
    struct text_list inputs, data_folders;
    const char *config, *voice_file, *file, *folder, *speaker;
    clinfer_utterance_options options;
    clinfer_voice_style style;
    size_t seed;
    int names_by_text;
    bool raw, json_input, json, quiet;

    const char *origin; /* of the text being spoken, and the place in it */
    size_t line;
    struct recording recording;
    json_t *files; /* those that were written */
};

#define FIELD(member) OPTION_FIELD(struct speak, member)

static const struct option_row voice_rows[] = {
    {"-m --model", "VOICE",
     "a Piper or Kokoro .onnx file, a name such as en_US-ljspeech-medium, or hf:OWNER/REPO/FILE",
     FIELD(source.model)},
    {"--voice", "FILE", "Kokoro's voice (default: voices/af_heart.bin by the model)",
     FIELD(voice_file)},
    {"-c --config", "FILE", "its configuration (default: VOICE.json, or Kokoro's tokenizer.json)",
     FIELD(config)},
    {"--data-dir", "DIR", "look here for a voice's name before downloading; may be repeated",
     FIELD(data_folders)},
    {0},
};

static const struct option_row rows[] = {
    {"-i --input-file", "FILE", "the text; may be repeated", FIELD(inputs)},
    {"--json-input", NULL,
     "each line is an object with text, and perhaps speaker, speaker_id and output_file",
     FIELD(json_input)},
    {"-f --output-file", "FILE", "the WAV file to write (default: standard output)", FIELD(file)},
    {"-d --output-dir", "DIR", "write a WAV file for each line here, and print its path",
     FIELD(folder)},
    {"--output-dir-naming", "HOW", "name those files by timestamp (default) or text",
     OPTION_PARSED_BY(struct speak, names_by_text, option_choice), .choices = "timestamp text"},
    {"--output-raw", NULL, "stream 16-bit mono samples to standard output, sentence by sentence",
     FIELD(raw)},
    {"--json", NULL, "print the files, the phonemes and the backend's report as JSON", FIELD(json)},
    {"-q --quiet", NULL, "print only errors on standard error", FIELD(quiet)},
    {"--debug", NULL, "as -v, which also shows the phonemes", FIELD(devices.verbose)},
    {"--cuda --use-cuda", NULL, "ignored: the best device is the default", .parse = option_ignored},
    {0},
};

static const struct option_row sound_rows[] = {
    {"-s --speaker", "WHO", "a speaker's name or number (default: the voice's own)",
     FIELD(speaker)},
    {"--length-scale", "X", "above 1 is slower (default: the voice's)", FIELD(style.length_scale),
     .minimum = 0.01, .maximum = 10},
    {"--noise-scale", "X", "how much the sound varies (default: the voice's)",
     FIELD(style.noise_scale), .maximum = 3},
    {"--noise-w-scale --noise-w", "X", "how much the phonemes' lengths vary (default: the voice's)",
     FIELD(style.noise_w_scale), .maximum = 3},
    {"--seed", "N", "of the noise (default 0)", FIELD(seed)},
    {"--sentence-silence", "SECONDS", "silence between sentences (default 0)",
     FIELD(options.sentence_silence), .maximum = 60},
    {"--volume", "X", "a factor (default 1)", FIELD(options.volume), .minimum = 0.001,
     .maximum = 100},
    {"--no-normalize", NULL, "do not bring each sentence to full volume",
     FIELD(options.keep_level)},
    {"--espeak-data", "DIR", "espeak-ng's data folder", FIELD(options.espeak_data)},
    {0},
};

static const struct usage usage = {
    .command = "speak",
    .synopsis = "-m VOICE [TEXT | -i FILE] [-f OUT.wav | -d DIR | --output-raw] [OPTION]...",
    .description = "Speaks a text, and any that is piped in, with a Piper or Kokoro voice.",
    .example = "clinfer speak -m en_US-ljspeech-medium -f hello.wav \"Hello, world.\"\n"
               "clinfer speak -m en_US-ljspeech-medium --output-raw < book.txt | aplay -r 22050 -f "
               "S16_LE",
    .max_operands = INT_MAX,
    .takes_prose = true,
};

static const struct output_rule named_by_option = {
    OUTPUT_WAV, true, "-f names the WAV file to write, and -i the text file to read"};
static const struct output_rule named_by_line = {OUTPUT_WAV, true,
                                                 "output_file names the WAV file to write"};
static const struct output_rule numbered = {OUTPUT_WAV, false,
                                            "give each running command a folder of its own"};

static bool goes_to_stdout(const struct speak *speak)
{
    return !speak->folder && (!speak->file || output_is_standard(speak->file));
}

static int check_listener(const struct speak *speak)
{
    if (goes_to_stdout(speak) && isatty(STDOUT_FILENO))
        return options_refuse(&usage, "no place for the sound", "give -f FILE, or pipe it on");
    return EXIT_DONE;
}

static int check_settings(const struct speak *speak, int operands)
{
    if (operands && speak->inputs.count)
        return options_refuse(&usage, "TEXT and -i", "give only one of them");
    if (!operands && !speak->inputs.count && isatty(STDIN_FILENO) && !speak->raw && !speak->folder)
        return options_refuse(&usage, "no text", "give TEXT or -i FILE, or pipe it in");
    if (speak->raw + !!speak->file + !!speak->folder > 1)
        return options_refuse(&usage, "-f, -d and --output-raw", "give only one of them");
    if (speak->folder && !*speak->folder)
        return options_refuse(&usage, "-d", "the name is empty");
    if (goes_to_stdout(speak) && speak->json)
        return options_refuse(&usage, "--json", "needs -f FILE or -d DIR for the sound");
    /* Each line of JSON may name a file. */
    return speak->json_input && !speak->file ? EXIT_DONE : check_listener(speak);
}

static int check_files(const struct speak *speak)
{
    int status = EXIT_DONE;
    for (size_t i = 0; i < speak->inputs.count && !status; i++)
        status = output_protect(speak->inputs.items[i]);
    return status || !speak->file ? status : output_check(speak->file, named_by_option);
}

static int find_speaker(const struct speak *speak, const char *name, size_t *speaker)
{
    return REPORT_CALL(clinfer_voice_find_speaker, speak->recording.voice, name, speaker);
}

static int load_voice(struct speak *speak)
{
    struct source *source = &speak->source;
    for (size_t i = 0; i < speak->data_folders.count && source->model && !source->path; i++) {
        struct path path = path_of("%s/%s.onnx", speak->data_folders.items[i], source->model);
        if (access(source->model, F_OK) != 0 && access(path.text, F_OK) == 0)
            source->path = strdup(path.text);
    }
    int status = device_flags_apply(&speak->devices);
    if (!status && !source->path)
        status = source_resolve(source, false);
    clinfer_voice_options options = {sizeof options, speak->config, &speak->devices, speak->seed,
                                     speak->voice_file};
    if (!status)
        status = REPORT_CALL(clinfer_voice_load, source->path, &options, &speak->recording.voice);
    if (!status)
        speak->style.speaker = clinfer_voice_get_info(speak->recording.voice)->default_speaker;
    if (!status && speak->speaker)
        status = find_speaker(speak, speak->speaker, &speak->style.speaker);
    return status;
}

static struct path stem_for(const struct speak *speak, const char *text, size_t size)
{
    enum {
        LONGEST_NAME = 200
    };
    char name[LONGEST_NAME + 4];
    size_t length = 0;
    for (const char *at = text; speak->names_by_text && at < text + size; at++) {
        if (length + 1 == sizeof name || (length >= LONGEST_NAME && (*at & 0xc0) != 0x80))
            break;
        if ((unsigned char)*at >= ' ' && !strchr(length ? "/\\:*?\"<>|" : "/\\:*?\"<>|.- ", *at))
            name[length++] = *at;
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return length ? path_of("%s/%.*s", speak->folder, (int)length, name)
                  : path_of("%s/%lld%09ld", speak->folder, (long long)now.tv_sec, now.tv_nsec);
}

/* Different texts can come to one name, so a file that is there is never replaced. */
static struct path unused_file(struct path stem)
{
    if (!*stem.text)
        return stem;
    struct path path = path_of("%s.wav", stem.text);
    struct stat info;
    for (size_t number = 2; lstat(path.text, &info) == 0; number++)
        path = path_of("%s-%zu.wav", stem.text, number);
    return path;
}

/* With a `path`, or with -d, the text gets a file of its own. */
static int say(struct speak *speak, const char *text, size_t size,
               const clinfer_utterance_options *options, const char *path)
{
    if (!path && !speak->folder) {
        int status = check_listener(speak);
        if (!status && !speak->recording.output.stream)
            status = recording_open(&speak->recording, speak->raw ? NULL : "-", named_by_option);
        return status ? status : recording_add(&speak->recording, text, size, *options);
    }
    struct recording own = {.voice = speak->recording.voice,
                            .sentences = speak->recording.sentences};
    struct path named;
    if (!path) {
        named = unused_file(stem_for(speak, text, size));
        path = named.text;
        if (!path_make_parents(path, 0777))
            return report_failure(EXIT_USAGE, speak->folder, "%s", strerror(errno));
    }
    int status = recording_open(&own, path, path == named.text ? numbered : named_by_line);
    if (!status)
        status = recording_add(&own, text, size, *options);
    /* Silence must not take the place of an earlier sound. */
    if (!status && !own.count && own.output.temporary && access(path, F_OK) == 0)
        status = report_failure(EXIT_USAGE, path, "not replaced: its line has nothing to speak");
    status = recording_close(&own, status);
    speak->recording.total += own.count;
    if (!status && speak->json)
        json_append(&speak->files, json_from_text(path));
    else if (!status && speak->folder)
        terminal_printf(stdout, "%s\n", path);
    return status;
}

static int say_object(struct speak *speak, const char *line, size_t size)
{
    json_error_t problem;
    json_t *object = json_parse_within(MAX_LINE_VALUES_MIB, line, size, 0, &problem);
    const char *text = "", *speaker = NULL, *path = NULL;
    json_int_t number = -1;
    clinfer_utterance_options options = speak->options;
    clinfer_voice_style style = speak->style;
    options.style = &style;
    int status = EXIT_DONE;
    if (!object ||
        json_unpack_ex(object, &problem, 0, "{s:s, s?s, s?I, s?s}", "text", &text, "speaker",
                       &speaker, "speaker_id", &number, "output_file", &path) != 0) {
        status =
            report_failure(EXIT_USAGE, speak->origin, "line %zu: %s", speak->line, problem.text);
        report_hint("each line is an object such as {\"text\": \"Hello\", \"speaker_id\": 0}");
    } else if (number != -1) {
        style.speaker = (size_t)number;
    } else if (speaker) {
        status = find_speaker(speak, speaker, &style.speaker);
    }
    if (!status)
        status = say(speak, text, strlen(text), &options, path);
    json_decref(object);
    return status;
}

static int say_text(struct speak *speak, const char *text)
{
    if (!speak->folder && !speak->json_input)
        return say(speak, text, strlen(text), &speak->options, NULL);
    int status = EXIT_DONE;
    for (bool more = true; more && !status && report_flush(); speak->line++) {
        text += strspn(text, " \t");
        size_t size = strcspn(text, "\n");
        if (size)
            status = speak->json_input ? say_object(speak, text, size)
                                       : say(speak, text, size, &speak->options, NULL);
        more = text[size] != '\0';
        text += size + more;
    }
    return status;
}

static void start_text(struct speak *speak, const char *origin)
{
    speak->origin = origin;
    speak->line = 1;
}

static int say_file(struct speak *speak, const char *path)
{
    start_text(speak, input_origin(path));
    struct bytes text;
    int status = input_read_file(path, INPUT_PROMPT, &text);
    if (!status)
        status = say_text(speak, text.data);
    free(text.data);
    return status;
}

/* A listener at the other end of a pipe hears each line as soon as it is complete. */
static int say_standard_input(struct speak *speak)
{
    struct stat info;
    if (!(speak->raw || speak->folder || speak->json_input) ||
        (fstat(STDIN_FILENO, &info) == 0 && S_ISREG(info.st_mode)))
        return say_file(speak, "-");
    start_text(speak, input_origin("-"));
    struct input *input;
    int status = input_open_lines(&input);
    for (bool more = true; more && !status && report_flush();) {
        struct bytes line;
        status = input_read_line(input, &line);
        more = line.data != NULL;
        if (more)
            status = say_text(speak, line.data);
        free(line.data);
    }
    input_close(input);
    return status;
}

static int say_words(struct speak *speak, char **words, int count)
{
    struct bytes typed = {0}, text = {0};
    for (int i = 0; i < count; i++)
        bytes_printf(&typed, "%s%s", i ? " " : "", words[i]);
    start_text(speak, "TEXT");
    int status = typed.failed
                     ? report_no_memory()
                     : input_read_typed(speak->origin, typed.data, INPUT_PLAIN_TEXT, &text);
    if (text.data && !status)
        status = say_text(speak, text.data);
    bytes_free(&text);
    bytes_free(&typed);
    return status;
}

static bool has_words(char **words, int count)
{
    return count && !(count == 1 && strcmp(*words, "-") == 0);
}

static int say_everything(struct speak *speak, char **words, int count)
{
    int status =
        speak->file ? recording_open(&speak->recording, speak->file, named_by_option) : EXIT_DONE;
    for (size_t i = 0; i < speak->inputs.count && !status; i++)
        status = say_file(speak, speak->inputs.items[i]);
    if (!status && !speak->inputs.count)
        status =
            has_words(words, count) ? say_words(speak, words, count) : say_standard_input(speak);
    if (!status && piped_text_comes())
        status = say_standard_input(speak);
    if (!status && !speak->recording.total && !speak->raw)
        status = report_failure(EXIT_USAGE, "no text", "there is nothing in it to speak");
    status = piped_finish(status);
    if (status || speak->recording.count || !speak->recording.output.temporary)
        return recording_close(&speak->recording, status);
    /* Silence must not take the place of an earlier sound. */
    report_note("%s is not written: all the sound went to the lines' own files", speak->file);
    recording_close(&speak->recording, EXIT_FAILED);
    speak->file = NULL;
    return EXIT_DONE;
}

static int print_result(struct speak *speak)
{
    const struct recording *recording = &speak->recording;
    uint32_t rate = clinfer_voice_get_info(recording->voice)->sample_rate;
    if (speak->file)
        json_append(&speak->files, json_from_text(speak->file));
    return json_print_with_backend(
        json_pack("{s:O, s:I, s:f, s:O}", "files", speak->files, "sample_rate", (json_int_t)rate,
                  "seconds", (double)recording->total / rate, "sentences", recording->sentences),
        clinfer_voice_report(recording->voice));
}

int command_speak(int count, char **arguments)
{
    struct speak speak = {
        .source.kind = CLINFER_SOURCE_VOICE,
        .options = {.size = sizeof speak.options, .style = &speak.style},
        .style = {.size = sizeof speak.style, .noise_scale = -1, .noise_w_scale = -1}};
    const struct option_group groups[] = {
        {"Voice", voice_rows, &speak},      {NULL, source_hub_rows, &speak.source},
        {"Input and output", rows, &speak}, {"Sound", sound_rows, &speak},
        DEVICE_GROUP(&speak.devices),       {0},
    };
    int operands = options_parse(&usage, groups, count, arguments);
    clinfer_voice_style *style = &speak.style;
    style->set_noise_scale = style->noise_scale >= 0;
    style->set_noise_w_scale = style->noise_w_scale >= 0;
    report_set_quiet(speak.quiet);
    speak.files = json_array();
    speak.recording.sentences = speak.json ? json_array() : NULL;

    int status = source_check(&speak.source, &usage);
    if (!status)
        status = check_settings(&speak, operands);
    if (!status)
        status = check_files(&speak);
    if (!status)
        status = load_voice(&speak);
    if (!status)
        status = say_everything(&speak, arguments, operands);
    if (!status && speak.json)
        status = print_result(&speak);
    json_decref(speak.files);
    json_decref(speak.recording.sentences);
    clinfer_voice_free(speak.recording.voice);
    free(speak.source.path);
    return status;
}
