/* Shows the tests what the readers make of a file. Results are floats on stdout, unless noted.
 *
 *     dump file PATH | bytes PATH     the samples
 *     dump mel BINS | vad             of the floats on stdin; vad prints its spans as text
 *     dump pcm RATE CHANNELS WIDTH    of the bytes on stdin, which are read seven samples at a time
 *     dump model PATH                 lines of text, each tensor's followed by its values */
#include "base/file.h"
#include "model/whisper/whisper.h"
#include "signal/mel.h"
#include "signal/vad.h"

#include <clinfer/io.h>

#include <stdio.h>
#include <stdlib.h>

#define FRAMES 3000

static clinfer_error error;
static struct bytes input;

static void put(const float *values, size_t count)
{
    if (count)
        fwrite(values, sizeof *values, count, stdout);
}

/* `audio` is NULL if it did not open. */
static void dump_samples(clinfer_audio *audio, size_t at_once)
{
    static float samples[1 << 15];
    size_t count;
    while (audio && clinfer_audio_read(audio, samples, at_once, &count, &error) == CLINFER_OK &&
           count)
        put(samples, count);
    clinfer_audio_close(audio);
}

static void dump_audio(const char *path, bool from_memory)
{
    const clinfer_audio_options options = {.size = sizeof options, .name = "the upload"};
    clinfer_audio *audio = NULL;
    if (!from_memory)
        clinfer_audio_open(path, NULL, &audio, &error);
    else if (file_read(path, GIB, &input, &error) == CLINFER_OK)
        clinfer_audio_open_bytes(input.data, input.size, &options, &audio, &error);
    dump_samples(audio, from_memory ? 1000 : 1 << 15);
}

static void dump_pcm(char **numbers)
{
    const clinfer_audio_options options = {sizeof options,
                                           "the stream",
                                           strtoul(numbers[0], NULL, 10),
                                           strtoul(numbers[1], NULL, 10),
                                           strtoul(numbers[2], NULL, 10),
                                           0};
    clinfer_audio *audio;
    clinfer_audio_open_bytes(input.data, input.size, &options, &audio, &error);
    dump_samples(audio, 7);
}

static void dump_mel(size_t bins)
{
    static float out[MEL_MAX_BINS * FRAMES];
    struct mel *mel;
    struct threads *threads;
    if (mel_create(bins, &mel, &error) != CLINFER_OK ||
        threads_create(3, &threads, &error) != CLINFER_OK)
        return;
    mel_compute(mel, threads, (const void *)input.data, input.size / sizeof(float), FRAMES, out);
    put(out, bins * FRAMES);
    mel_free(mel);
    threads_free(threads);
}

static void dump_speech(void)
{
    struct vad *vad;
    const struct speech_span *spans;
    struct threads *threads;
    if (threads_create(3, &threads, &error) != CLINFER_OK ||
        vad_create(input.size / sizeof(float), threads, &vad, &error) != CLINFER_OK)
        return;
    size_t count = vad_find(vad, (const void *)input.data, input.size / sizeof(float), &spans);
    for (size_t i = 0; i < count; i++)
        printf("%zu %zu\n", spans[i].start, spans[i].end);
    vad_free(vad);
    threads_free(threads);
}

static void dump_tensor(const char *stem, const char *suffix, const struct tensor *tensor)
{
    if (!tensor_exists(tensor))
        return;
    size_t count = shape_count(&tensor->shape);
    float *values = calloc(count + 1, sizeof *values);
    if (!values)
        abort();
    printf("%s.%s %s", stem, suffix, type_traits(tensor->type)->name);
    for (size_t axis = 0; axis < tensor->shape.rank; axis++)
        printf(" %zu", tensor->shape.sizes[axis]);
    putchar('\n');
    type_decode(tensor->type, tensor->data, count, values);
    put(values, count);
    free(values);
}

/* Under transformers' names, whatever the file calls them. */
static void dump_part(const struct whisper *model, size_t block, enum part part)
{
    size_t decoder = whisper_decoder_block(model);
    const char *half = block < decoder ? "encoder" : "decoder";
    const char *name = whisper_naming.parts[part][0] ? whisper_naming.parts[part][0] : "unnamed";
    char stem[128];
    if (part == PART_HEAD)
        snprintf(stem, sizeof stem, "%s", name);
    else if (part >= PART_EMBEDDING)
        snprintf(stem, sizeof stem, "model.%s.%s", half, name);
    else
        snprintf(stem, sizeof stem, "model.%s.layers.%zu.%s", half,
                 block - 1 - (block < decoder ? 0 : decoder), name);
    dump_tensor(stem, "weight", &model->weights.blocks[block].parts[part].weight);
    dump_tensor(stem, "bias", &model->weights.blocks[block].parts[part].bias);
}

static void dump_model(const char *path)
{
    static struct whisper model;
    if (whisper_load(path, &model, &error) == CLINFER_OK) {
        const struct whisper_source *source = &model.source;
        const struct whisper_config *config = &source->config;
        printf("%zu %zu %zu %zu %zu %zu %zu %zu %zu %zu %zu\n", config->vocabulary_size,
               config->audio_context, config->width, config->encoder_heads, config->encoder_layers,
               config->text_context, config->decoder_heads, config->decoder_layers,
               config->mel_bins, source->suppressed_count, source->alignment_head_count);
        for (size_t i = 0; i < source->token_count; i++) {
            for (size_t at = 0; at < source->tokens[i].size; at++)
                printf("%02x", (unsigned char)source->tokens[i].data[at]);
            putchar(i + 1 < source->token_count ? ' ' : '\n');
        }
        for (size_t i = 0; i < model.weights.count * PART_COUNT; i++)
            dump_part(&model, i / PART_COUNT, (enum part)(i % PART_COUNT));
    }
    whisper_release(&model);
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    if (count == 3 && (strcmp(mode, "file") == 0 || strcmp(mode, "bytes") == 0))
        dump_audio(arguments[2], strcmp(mode, "bytes") == 0);
    else if (count == 3 && strcmp(mode, "model") == 0)
        dump_model(arguments[2]);
    else if (file_read("/dev/stdin", GIB, &input, &error) != CLINFER_OK)
        bytes_free(&input);
    else if (count == 5 && strcmp(mode, "pcm") == 0)
        dump_pcm(arguments + 2);
    else if (count == 3 && strcmp(mode, "mel") == 0)
        dump_mel(strtoul(arguments[2], NULL, 10));
    else if (count == 2 && strcmp(mode, "vad") == 0)
        dump_speech();
    else
        error_set(&error, CLINFER_ERROR_INPUT, mode, "unknown mode");
    bytes_free(&input);
    if (error.status)
        fprintf(stderr, "%s: %s\n", error.what, error.why);
    return error.status ? 2 : 0;
}
