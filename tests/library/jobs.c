#include "tests/library/jobs.h"

#include <string.h>

/* Skipped once an earlier step has failed. */
#define STEP(call) (status = status == CLINFER_OK ? (call) : status)

static void digest(struct job *job, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        job->digest = (job->digest ^ ((const uint8_t *)data)[i]) * 0x100000001b3 + 1;
}

static void digest_text(struct job *job, const char *text)
{
    digest(job, text, strlen(text));
}

static clinfer_device_options devices_of(const struct job *job)
{
    return (clinfer_device_options){.size = sizeof(clinfer_device_options),
                                    .platform = job->platform,
                                    .kernels = "portable",
                                    .threads = 2};
}

clinfer_status job_maths(struct job *job)
{
    enum {
        SIDE = 64
    };
    float x[SIDE * SIDE], y[SIDE * SIDE] = {0};
    for (size_t i = 0; i < sizeof x / sizeof *x; i++)
        x[i] = (float)(i * 7 % 13) / 16;
    clinfer_device_options devices = devices_of(job);
    clinfer_error *error = &job->error;
    clinfer_compute *compute = NULL;
    clinfer_buffer *in = NULL, *out = NULL;
    clinfer_weights *weights = NULL;
    clinfer_status status = clinfer_compute_create(&devices, &compute, error);
    STEP(clinfer_sgemm(compute, CLINFER_ROW_MAJOR, CLINFER_NO_TRANSPOSE, CLINFER_TRANSPOSE, SIDE,
                       SIDE - 1, SIDE - 1, 1, x, SIDE, x, SIDE, 1, y, SIDE, error));
    STEP(clinfer_buffer_create(compute, sizeof y, y, &in, error));
    STEP(clinfer_buffer_create(compute, sizeof y, y, &out, error));
    STEP(clinfer_weights_quantize(compute, "q4_0", SIDE, SIDE, x, &weights, error));
    STEP(clinfer_weights_multiply(weights, in, 1, out, error));
    STEP(clinfer_buffer_rms_norm(out, SIDE, SIDE, in, 1, out, error));
    STEP(clinfer_buffer_activate(CLINFER_SILU, out, SIDE, in, error));
    STEP(clinfer_buffer_softmax(in, SIDE, SIDE, out, error));
    STEP(clinfer_buffer_read(out, 0, y, sizeof y, error));
    digest(job, y, sizeof y);
    clinfer_weights_free(weights);
    clinfer_buffer_free(in);
    clinfer_buffer_free(out);
    clinfer_compute_free(compute);
    return status;
}

static void count_up(void *user, const clinfer_launch *launch, void *const *arguments)
{
    (void)user;
    for (size_t i = 0; i < launch->global[0]; i++)
        ((int32_t *)arguments[0])[i] += (int32_t)i;
}

clinfer_status job_kernel(struct job *job)
{
    int32_t values[] = {5, 5, 5, 5};
    clinfer_device_options devices = devices_of(job);
    clinfer_kernel_options options = {
        .size = sizeof options,
        .source = "kernel void up(global int *x) { x[get_global_id(0)] += get_global_id(0); }",
        .name = "up",
        .fallback = count_up};
    clinfer_argument argument = {0};
    clinfer_launch launch = {sizeof launch, {4}, {4}, &argument, 1};
    clinfer_error *error = &job->error;
    clinfer_compute *compute = NULL;
    clinfer_kernel *kernel = NULL;
    clinfer_buffer *twin = NULL;
    struct _cl_mem *memory = NULL;
    clinfer_status status = clinfer_compute_create(&devices, &compute, error);
    STEP(clinfer_buffer_create(compute, sizeof values, values, &argument.buffer, error));
    STEP(clinfer_kernel_create(compute, &options, &kernel, error));
    STEP(clinfer_kernel_run(kernel, &launch, error));
    if (status == CLINFER_OK && clinfer_compute_native(compute)) {
        STEP(clinfer_buffer_native(argument.buffer, &memory, error));
        STEP(clinfer_buffer_wrap(compute, memory, &twin, error));
    }
    STEP(clinfer_buffer_read(twin ? twin : argument.buffer, 0, values, sizeof values, error));
    digest(job, values, sizeof values);
    clinfer_kernel_free(kernel);
    clinfer_buffer_free(twin);
    clinfer_buffer_free(argument.buffer);
    clinfer_compute_free(compute);
    return status;
}

clinfer_status job_generate(struct job *job)
{
    clinfer_device_options devices = devices_of(job);
    clinfer_decoder_options placing = {.size = sizeof placing, .context = 128, .devices = &devices};
    clinfer_generation_options sampling = {.size = sizeof sampling,
                                           .max_tokens = 3,
                                           .temperature = 0.8F,
                                           .top_k = 9,
                                           .repeat_penalty = 1.1F,
                                           .repeat_last_n = 8,
                                           .stops = (const char *[]){"never said"},
                                           .stop_count = 1,
                                           .ignore_end = true};
    clinfer_chat chat = {
        .size = sizeof chat,
        .messages = &(clinfer_message){"user", "The sea is calm"},
        .message_count = 1,
        .chat_template = "{% for m in messages %}{{ m.role | upper ~ mark }}{{ m.content.strip() }}"
                         "{{ [1, 2] | tojson }}{% endfor %}",
        .variables = "{\"mark\": \": \"}"};
    clinfer_error *error = &job->error;
    clinfer_model *loaded = NULL;
    clinfer_tokens prompt = {0};
    clinfer_decoder *decoder = NULL;
    clinfer_generation *generation = NULL;
    clinfer_status status =
        job->model ? CLINFER_OK : clinfer_model_load(job->path, NULL, &loaded, error);
    const clinfer_model *model = job->model ? job->model : loaded;
    STEP(clinfer_model_tokenize_chat(model, &chat, &prompt, error));
    digest(job, prompt.ids, prompt.count * sizeof *prompt.ids);
    STEP(clinfer_decoder_create(model, &placing, &decoder, error));
    STEP(clinfer_generation_create(decoder, prompt.ids, prompt.count, &sampling, &generation,
                                   error));
    while (status == CLINFER_OK && !clinfer_generation_get_state(generation)->finish)
        STEP(clinfer_generation_step(generation, error));
    if (status == CLINFER_OK)
        digest_text(job, clinfer_generation_get_state(generation)->text);
    clinfer_generation_free(generation);
    clinfer_decoder_free(decoder);
    clinfer_tokens_free(&prompt);
    clinfer_model_free(loaded);
    return status;
}

clinfer_status job_devices(struct job *job)
{
    clinfer_device_options options = devices_of(job);
    options.policy = job->path;
    clinfer_devices *devices = NULL;
    clinfer_status status = clinfer_devices_list(&options, &devices, &job->error);
    const char *chosen = status == CLINFER_OK ? clinfer_devices_selection(devices)->platform : NULL;
    digest_text(job, chosen ? chosen : "none");
    clinfer_devices_free(devices);
    return status;
}

static void digest_findings(struct job *job, clinfer_diagnosis *diagnosis)
{
    const clinfer_finding *finding;
    for (size_t i = 0; diagnosis && (finding = clinfer_diagnosis_finding(diagnosis, i)); i++)
        digest_text(job, finding->id);
    clinfer_diagnosis_free(diagnosis);
}

clinfer_status job_doctor(struct job *job)
{
    static const char log[] = "ggml_opencl: clGetPlatformIDs error -1001\n";
    clinfer_device_options options = devices_of(job);
    clinfer_error *error = &job->error;
    clinfer_diagnosis *host = NULL, *saved = NULL, *logged = NULL;
    const char *json = "";
    clinfer_status status = clinfer_diagnosis_of_host(&options, &host, error);
    STEP(clinfer_diagnosis_snapshot(host, &json, error));
    STEP(clinfer_diagnosis_of_text("saved", json, strlen(json), &saved, error));
    STEP(clinfer_diagnosis_of_log(log, strlen(log), &logged, error));
    digest_findings(job, host);
    digest_findings(job, saved);
    digest_findings(job, logged);
    return status;
}

/* The model takes two rows of four floats. */
clinfer_status job_network(struct job *job)
{
    static const float values[] = {1, -2, 3, -4, 5, -6, 7, -8};
    clinfer_device_options devices = devices_of(job);
    clinfer_network_options options = {.size = sizeof options, .devices = &devices};
    const clinfer_array input = {NULL, values, CLINFER_FLOAT32, 2, {2, 4}}, *outputs = NULL;
    clinfer_network *network = NULL;
    clinfer_status status = clinfer_network_load(job->path, &options, &network, &job->error);
    STEP(clinfer_network_run(network, &input, 1, &outputs, &job->error));
    if (status == CLINFER_OK)
        digest(job, outputs[0].data, sizeof(float));
    clinfer_network_free(network);
    return status;
}

static bool digest_segment(void *job, const clinfer_segment *segment)
{
    digest_text(job, segment->text);
    digest(job, &segment->word_count, sizeof segment->word_count);
    return true;
}

clinfer_status job_transcribe(struct job *job)
{
    float samples[4000];
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++)
        samples[i] = (float)(i * i % 101) / 200;
    clinfer_device_options devices = devices_of(job);
    clinfer_transcriber_options placing = {sizeof placing, 2, "exact", &devices, 2};
    clinfer_transcribe_options options = {.size = sizeof options,
                                          .word_timestamps = true,
                                          .no_fallback = true,
                                          .no_vad = true,
                                          .on_segment = digest_segment,
                                          .user = job};
    clinfer_speech_model *model = NULL;
    clinfer_transcriber *transcriber = NULL;
    clinfer_status status = clinfer_speech_model_load(job->path, NULL, &model, &job->error);
    STEP(clinfer_transcriber_create(model, &placing, &transcriber, &job->error));
    STEP(clinfer_transcriber_run_samples(transcriber, samples, sizeof samples / sizeof *samples,
                                         &options, &job->error));
    clinfer_transcriber_free(transcriber);
    clinfer_speech_model_free(model);
    return status;
}

clinfer_status job_speak(struct job *job)
{
    clinfer_device_options devices = devices_of(job);
    clinfer_voice_options options = {.size = sizeof options, .devices = &devices};
    clinfer_voice *voice = NULL;
    const float *samples = NULL;
    size_t count = 0;
    clinfer_status status = clinfer_voice_load(job->path, &options, &voice, &job->error);
    STEP(clinfer_voice_speak(voice, "hai", 3, NULL, &samples, &count, &job->error));
    if (status == CLINFER_OK)
        digest(job, samples, count * sizeof *samples);
    clinfer_voice_free(voice);
    return status;
}

clinfer_status job_embed(struct job *job)
{
    const clinfer_encoder_text texts[] = {{"The sea", 7}, {"is calm tonight", 15}};
    float results[1024] = {0};
    clinfer_device_options devices = devices_of(job);
    clinfer_encoder_options options = {.size = sizeof options, .devices = &devices};
    clinfer_encoder *encoder = NULL;
    clinfer_status status = clinfer_encoder_load(job->path, &options, &encoder, &job->error);
    STEP(clinfer_encoder_run_texts(encoder, texts, 2, results, NULL, &job->error));
    digest(job, results, sizeof results);
    clinfer_encoder_free(encoder);
    return status;
}
