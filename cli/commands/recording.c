#include "cli/commands/recording.h"

#include "base/clock.h"
#include "cli/support/json.h"
#include "cli/support/report.h"
#include "cli/support/wav.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAX_WAV_SAMPLES ((size_t)1 << 30)

static void write_header(const struct recording *recording)
{
    struct wav_header header =
        wav_header(clinfer_voice_get_info(recording->voice)->sample_rate, recording->count);
    fwrite(&header, sizeof header, 1, recording->output.stream);
}

int recording_open(struct recording *recording, const char *path, struct output_rule rule)
{
    recording->raw = !path;
    recording->count = 0;
    int status = output_open(path ? path : "-", rule, &recording->output);
    if (status || recording->raw)
        return status;
    if (recording->output.temporary)
        write_header(recording);
    else if (!(recording->held = open_memstream(&recording->held_data, &recording->held_size)))
        return report_no_memory();
    return EXIT_DONE;
}

static int write_samples(struct recording *recording, const int16_t *samples, size_t count)
{
    recording->count += count;
    recording->total += count;
    if (!recording->raw && recording->count >= MAX_WAV_SAMPLES - sizeof(struct wav_header))
        return report_failure(EXIT_USAGE, recording->output.path,
                              "over the limit of 2 GiB for a WAV file; use --output-raw or -d");
    FILE *stream = recording->held ? recording->held : recording->output.stream;
    if (fwrite(samples, sizeof *samples, count, stream) == count || stream == stdout)
        return EXIT_DONE;
    return report_failure(EXIT_FAILED, recording->output.path, "%s", strerror(errno));
}

int recording_add(struct recording *recording, const char *text, size_t size,
                  clinfer_utterance_options options)
{
    clinfer_utterance *utterance;
    clinfer_error error;
    options.continues = recording->count > 0;
    int status = report_status(
        clinfer_utterance_create(recording->voice, text, size, &options, &utterance, &error),
        &error);
    while (!status && report_flush()) {
        const clinfer_sentence *sentence;
        double start = clock_seconds();
        status = report_status(clinfer_utterance_next(utterance, &sentence, &error), &error);
        if (!sentence)
            break;
        double seconds = clock_seconds() - start;
        report_debug("%s", sentence->phonemes);
        if (recording->sentences &&
            json_array_append_new(recording->sentences,
                                  json_pack("{s:o, s:I, s:f}", "phonemes",
                                            json_from_text(sentence->phonemes), "samples",
                                            (json_int_t)sentence->sample_count, "compute_seconds",
                                            seconds)) != 0)
            status = report_no_memory();
        else
            status = write_samples(recording, sentence->samples, sentence->sample_count);
    }
    clinfer_utterance_free(utterance);
    return status;
}

int recording_close(struct recording *recording, int exit_status)
{
    FILE *stream = recording->output.stream;
    if (recording->held && fclose(recording->held) != 0 && !exit_status)
        exit_status = report_no_memory();
    if (!exit_status && recording->held) {
        write_header(recording);
        fwrite(recording->held_data, 1, recording->held_size, stream);
    } else if (!exit_status && recording->output.temporary) {
        if (fseek(stream, 0, SEEK_SET) == 0)
            write_header(recording);
        else
            exit_status =
                report_failure(EXIT_FAILED, recording->output.path, "%s", strerror(errno));
    }
    free(recording->held_data);
    recording->held = NULL;
    recording->held_data = NULL;
    return output_close(&recording->output, exit_status);
}
