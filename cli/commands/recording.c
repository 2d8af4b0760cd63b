#include "cli/commands/recording.h"

#include "base/clock.h"
#include "base/view.h"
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
    recording->holds = !recording->raw && !recording->output.temporary;
    if (!status && recording->output.temporary)
        write_header(recording);
    return status;
}

static int write_samples(struct recording *recording, const int16_t *samples, size_t count)
{
    recording->count += count;
    recording->total += count;
    if (!recording->raw && recording->count >= MAX_WAV_SAMPLES - sizeof(struct wav_header))
        return report_failure(EXIT_USAGE, recording->output.path,
                              "over the limit of 2 GiB for a WAV file; use --output-raw or -d");
    if (recording->holds)
        return bytes_append(&recording->held, samples, count * sizeof *samples)
                   ? EXIT_DONE
                   : report_no_memory();
    FILE *stream = recording->output.stream;
    if (fwrite(samples, sizeof *samples, count, stream) == count || stream == stdout)
        return EXIT_DONE;
    return report_failure(EXIT_FAILED, recording->output.path, "%s", strerror(errno));
}

int recording_add(struct recording *recording, const char *text, size_t size,
                  clinfer_utterance_options options)
{
    clinfer_utterance *utterance;
    options.continues = recording->count > 0;
    int status =
        REPORT_CALL(clinfer_utterance_create, recording->voice, text, size, &options, &utterance);
    while (!status && report_flush()) {
        const clinfer_sentence *sentence;
        double start = clock_seconds();
        status = REPORT_CALL(clinfer_utterance_next, utterance, &sentence);
        if (!sentence)
            break;
        double seconds = clock_seconds() - start;
        report_debug("%s", sentence->phonemes);
        json_t *described =
            recording->sentences
                ? json_pack("{s:o, s:I, s:f}", "phonemes", json_from_text(sentence->phonemes),
                            "samples", (json_int_t)sentence->sample_count, "compute_seconds",
                            seconds)
                : NULL;
        if (recording->sentences && json_array_append_new(recording->sentences, described) != 0)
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
    if (!exit_status && recording->holds) {
        write_header(recording);
        fwrite(view_of_bytes(&recording->held).data, 1, recording->held.size, stream);
    } else if (!exit_status && recording->output.temporary) {
        if (fseek(stream, 0, SEEK_SET) == 0)
            write_header(recording);
        else
            exit_status =
                report_failure(EXIT_FAILED, recording->output.path, "%s", strerror(errno));
    }
    bytes_free(&recording->held);
    recording->holds = false;
    return output_close(&recording->output, exit_status);
}
