/* program GGUF WHISPER VOICE BERT ONNX
 *
 * Uses each options struct of the release's headers, and prints a line of results for each handle.
 * Every such struct ends where memory ends, so a library that reads past its size crashes. */
#include <clinfer/clinfer.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OPTIONS(type, ...) at_the_edge(&(type){.size = sizeof(type), __VA_ARGS__}, sizeof(type))

static clinfer_error error;
static const clinfer_device_options *devices;

static const void *at_the_edge(const void *options, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0)
        abort();
    return memcpy(pages + page - size, options, size);
}

static void check(clinfer_status status)
{
    if (status == CLINFER_OK)
        return;
    fprintf(stderr, "%s: %s\n", error.what, error.why);
    exit(1);
}

static void end_with(const float *values, size_t count)
{
    for (size_t index = 0; index < count; index++)
        printf(" %g", values[index]);
    putchar('\n');
}

static void generate(const char *path)
{
    clinfer_model *model;
    clinfer_decoder *decoder;
    clinfer_generation *generation;
    clinfer_tokens prompt = {0};
    clinfer_message message = {"user", "Hello"};
    check(clinfer_model_load(path, OPTIONS(clinfer_model_options, .log = NULL), &model, &error));
    check(clinfer_model_tokenize_chat(
        model, OPTIONS(clinfer_chat, .messages = &message, .message_count = 1), &prompt, &error));
    check(
        clinfer_decoder_create(model,
                               OPTIONS(clinfer_decoder_options, .context = 64, .sequences = 2,
                                       .key_type = "f32", .value_type = "f32", .devices = devices),
                               &decoder, &error));
    check(clinfer_generation_create(decoder, prompt.ids, prompt.count,
                                    OPTIONS(clinfer_generation_options, .max_tokens = 12,
                                            .any_sequence = true, .ignore_end = true,
                                            .log_probabilities = true, .frequency_penalty = 0.5F),
                                    &generation, &error));
    const clinfer_generation_state *state = clinfer_generation_get_state(generation);
    while (!state->finish)
        check(clinfer_generation_step(generation, &error));
    const clinfer_model_info *info = clinfer_model_get_info(model);
    printf("generation %s %zu %zu %d %s", info->architecture, info->parameter_count, prompt.count,
           state->finish, clinfer_decoder_report(decoder)->platform);
    for (size_t index = 0; index < state->token_count; index++)
        printf(" %d", state->tokens[index]);
    end_with(&state->log_probability, 1);
    clinfer_generation_free(generation);
    clinfer_decoder_free(decoder);
    clinfer_tokens_free(&prompt);
    clinfer_model_free(model);
}

static bool print_segment(void *user, const clinfer_segment *segment)
{
    printf(" %s %s %g", (const char *)user, segment->language, segment->average_log_probability);
    for (size_t index = 0; index < segment->token_count; index++)
        printf(" %d", segment->tokens[index]);
    return true;
}

static void transcribe(const char *path)
{
    static float samples[CLINFER_SPEECH_SAMPLE_RATE];
    for (size_t index = 0; index < CLINFER_SPEECH_SAMPLE_RATE; index++)
        samples[index] = (float)(index * index % 101) / 200 - 0.25F;
    clinfer_speech_model *model;
    clinfer_transcriber *transcriber;
    check(clinfer_speech_model_load(path, OPTIONS(clinfer_speech_model_options, .log = NULL),
                                    &model, &error));
    check(clinfer_transcriber_create(
        model, OPTIONS(clinfer_transcriber_options, .compute_type = "exact", .devices = devices),
        &transcriber, &error));
    printf("speech %zu", clinfer_speech_model_get_info(model)->parameter_count);
    check(clinfer_transcriber_run_samples(transcriber, samples, CLINFER_SPEECH_SAMPLE_RATE,
                                          OPTIONS(clinfer_transcribe_options, .language = "de",
                                                  .beam_size = 1, .no_vad = true,
                                                  .no_timestamps = true, .no_fallback = true,
                                                  .on_segment = print_segment, .user = "segment"),
                                          &error));
    const clinfer_transcription *result = clinfer_transcriber_get_result(transcriber);
    printf(" %g %zu\n", result->duration, result->segment_count);
    clinfer_transcriber_free(transcriber);
    clinfer_speech_model_free(model);
}

static void speak(const char *path)
{
    clinfer_voice *voice;
    const float *samples;
    size_t count;
    check(clinfer_voice_load(path, OPTIONS(clinfer_voice_options, .devices = devices, .seed = 1),
                             &voice, &error));
    check(clinfer_voice_speak(voice, "ab", 2,
                              OPTIONS(clinfer_voice_style, .speaker = 2, .noise_w_scale = 0.25F,
                                      .set_noise_w_scale = true),
                              &samples, &count, &error));
    printf("voice %u", clinfer_voice_get_info(voice)->sample_rate);
    end_with(samples, count);
    clinfer_voice_free(voice);
}

static void classify(const char *path)
{
    clinfer_encoder *encoder;
    float scores[2 * 3];
    size_t tokens[2];
    check(clinfer_encoder_load(
        path,
        OPTIONS(clinfer_encoder_options, .task = CLINFER_ENCODER_CLASSIFY, .devices = devices),
        &encoder, &error));
    const clinfer_encoder_text texts[] = {{"The cat sat.", 12}, {"Dog!", 4}};
    check(clinfer_encoder_run_texts(encoder, texts, 2, scores, tokens, &error));
    printf("encoder %s %zu %zu", clinfer_encoder_get_info(encoder)->labels[2], tokens[0],
           tokens[1]);
    end_with(scores, sizeof scores / sizeof *scores);
    clinfer_encoder_free(encoder);
}

static void run_network(const char *path)
{
    clinfer_network *network;
    const clinfer_array *outputs;
    const clinfer_array input = {NULL, (float[]){1, 2, 3}, CLINFER_FLOAT32, 2, {1, 3}};
    check(clinfer_network_load(path, OPTIONS(clinfer_network_options, .devices = devices), &network,
                               &error));
    check(clinfer_network_run(network, &input, 1, &outputs, &error));
    printf("network %s", outputs->name);
    end_with(outputs->data, (size_t)outputs->sizes[1]);
    clinfer_network_free(network);
}

static void negate(void *user, const clinfer_launch *launch, void *const *arguments)
{
    (void)user;
    for (size_t index = 0; index < launch->global[0]; index++)
        ((float *)arguments[0])[index] *= -1;
}

static void compute(void)
{
    clinfer_compute *handle;
    clinfer_buffer *buffer;
    clinfer_kernel *kernel;
    float values[] = {1, 2, 3, 4};
    check(clinfer_compute_create(devices, &handle, &error));
    check(clinfer_buffer_create(handle, sizeof values, values, &buffer, &error));
    check(clinfer_kernel_create(
        handle,
        OPTIONS(clinfer_kernel_options, .name = "negate", .fallback = negate,
                .source = "kernel void negate(global float *x) { x[get_global_id(0)] *= -1; }"),
        &kernel, &error));
    clinfer_argument argument = {.buffer = buffer};
    check(clinfer_kernel_run(
        kernel, OPTIONS(clinfer_launch, .global = {4}, .arguments = &argument, .argument_count = 1),
        &error));
    check(clinfer_buffer_softmax(buffer, 1, 4, buffer, &error));
    check(clinfer_buffer_read(buffer, 0, values, sizeof values, &error));
    printf("compute");
    end_with(values, 4);
    clinfer_kernel_free(kernel);
    clinfer_buffer_free(buffer);
    clinfer_compute_free(handle);
}

int main(int count, char **arguments)
{
    if (count != 6)
        return 2;
    devices =
        OPTIONS(clinfer_device_options, .platform = "cpu", .kernels = "portable", .threads = 1);
    check(clinfer_environment_apply(devices, &error));
    generate(arguments[1]);
    transcribe(arguments[2]);
    speak(arguments[3]);
    classify(arguments[4]);
    run_network(arguments[5]);
    compute();
    return 0;
}
