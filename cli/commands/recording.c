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
    uint8_t header[WAV_HEADER_SIZE];
    wav_header(header, clinfer_voice_get_info(recording->voice)->sample_rate, recording->count);
    fwrite(header, 1, sizeof header, recording->output.stream);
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
    if (!recording->raw && recording->count >= MAX_WAV_SAMPLES - WAV_HEADER_SIZE)
        return report_failure(EXIT_USAGE, recording->output.path,
                              "over the limit of 2 GiB for a WAV file; use --output-raw or -d");
    FILE *stream = recording->held ? recording->held : recording->output.stream;
    if (fwrite(samples, sizeof *samples, count, stream) == count || stream == stdout)
        return EXIT_DONE;
    return report_failure(EXIT_FAILED, recording->output.path, "%s", strerror(errno));
}

int recording_add(struct recording *recording, const char *text, size_t size,
                  struct utterance_options options)
{
    struct utterance *utterance;
    clinfer_error error;
    options.continues = recording->count > 0;
    int status = report_status(
        utterance_start(recording->voice, text, size, &options, &utterance, &error), &error);
    while (!status && report_flush()) {
        const int16_t *samples;
        size_t count;
        double start = clock_seconds();
        status = report_status(utterance_next(utterance, &samples, &count, &error), &error);
        if (status || !count)
            break;
        double seconds = clock_seconds() - start;
        report_debug("%s", utterance_phonemes(utterance));
        if (recording->sentences &&
            json_array_append_new(recording->sentences,
                                  json_pack("{s:o, s:I, s:f}", "phonemes",
                                            json_from_text(utterance_phonemes(utterance)),
                                            "samples", (json_int_t)count, "compute_seconds",
                                            seconds)) != 0)
            status = report_no_memory();
        else
            status = write_samples(recording, samples, count);
    }
    utterance_free(utterance);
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
