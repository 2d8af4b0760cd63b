#include "cli/commands/bench_speech.h"

#include "base/clock.h"
#include "cli/commands/bench_profile.h"
#include "cli/commands/bench_recording.h"
#include "cli/commands/median.h"
#include "cli/support/progress.h"
#include "cli/support/report.h"

struct timing {
    const char *name;
    size_t tokens;                    /* 0 for the encoder */
    double median, shortest, longest; /* seconds */
};

static int run_once(clinfer_transcriber *transcriber, size_t tokens)
{
    clinfer_error error;
    return report_status(tokens ? clinfer_tools_decode(transcriber, tokens, &error)
                                : clinfer_tools_encode(transcriber, &error),
                         &error);
}

/* The model is warm already. `profiles` may be NULL. */
static int measure(clinfer_transcriber *transcriber, size_t count, struct timing *timing,
                   json_t *profiles)
{

    double samples[MAX_REPETITIONS];
    int status = EXIT_DONE;
    json_decref(clinfer_tools_profile(NULL, transcriber, 0));
    for (size_t i = 0; i < count && !status; i++) {
        progress_show(timing->name, (double)i / (double)count, NULL);
        double start = clock_seconds();
        status = run_once(transcriber, timing->tokens);
        samples[i] = clock_seconds() - start;
    }
    progress_clear();
    if (status)
        return status;
    timing->median = median_of(samples, count);
    timing->shortest = samples[0];
    timing->longest = samples[count - 1];
    return profiles
               ? profile_add(profiles, timing->name,
                             clinfer_tools_profile(NULL, transcriber,
                                                   count * (timing->tokens ? timing->tokens : 1)))
               : EXIT_DONE;
}

static void print_timings(const struct speech_bench *bench, const struct timing *encode,
                          const struct timing *decode)
{
    double tokens = (double)decode->tokens;
    printf("%-8s%10.2f ms        (a window of 30 s; %zu runs, %.2f to %.2f)\n", encode->name,
           encode->median * 1e3, bench->repetitions, encode->shortest * 1e3, encode->longest * 1e3);
    if (decode->tokens)
        printf(
            "%-8s%10.2f tokens/s  (%zu tokens with a beam size of %zu; %zu runs, %.2f to %.2f)\n",
            decode->name, tokens / decode->median, decode->tokens, bench->options.max_beams,
            bench->repetitions, tokens / decode->longest, tokens / decode->shortest);
}

static int run_tests(const struct speech_bench *bench, clinfer_transcriber *transcriber,
                     double start, json_t *profiles)
{
    struct timing encode = {.name = "encode"}, decode = {.name = "decode", .tokens = bench->tokens};
    const char *name = clinfer_speech_model_get_info(bench->model)->name,
               *type = clinfer_tools_compute_type(transcriber);
    progress_show("load", 0, "warming up");
    int status = run_once(transcriber, 0);
    double load_seconds = clock_seconds() - start;
    if (!status && decode.tokens)
        status = run_once(transcriber, 2);
    progress_clear();
    if (!status)
        status = measure(transcriber, bench->repetitions, &encode, profiles);
    if (!status && decode.tokens)
        status = measure(transcriber, bench->repetitions, &decode, profiles);
    if (status)
        return status;
    if (bench->json)
        return json_print_with_backend(
            json_pack("{s:f, s:o, s:f, s:I, s:I, s:s, s:s, s:O*}", "encode_seconds", encode.median,
                      "decode_tps", json_from_measure((double)decode.tokens / decode.median),
                      "load_seconds", load_seconds, "n_gen", (json_int_t)decode.tokens, "beam_size",
                      (json_int_t)bench->options.max_beams, "model", name, "compute_type", type,
                      "profile", profiles),
            clinfer_transcriber_report(transcriber));
    printf("%-8s%10.2f s         (%s in %s, with the first window)\n", "load", load_seconds, name,
           type);
    print_timings(bench, &encode, &decode);
    profile_print(encode.name, "window", json_object_get(profiles, encode.name));
    profile_print(decode.name, "token", json_object_get(profiles, decode.name));
    return EXIT_DONE;
}

static int print_placement(clinfer_transcriber *transcriber, bool json)
{
    const char *placement = clinfer_transcriber_describe(transcriber);
    if (!placement)
        return report_no_memory();
    if (json)
        return json_print(json_pack("{s:o}", "placement", json_from_text(placement)));
    terminal_printf(stdout, "%s", placement);
    return EXIT_DONE;
}

int bench_speech(const struct speech_bench *bench)
{
    size_t most = clinfer_tools_most_speech_tokens(bench->model);
    if (bench->tokens > most)
        return report_failure(EXIT_USAGE, "-n", "this model writes at most %zu tokens for a window",
                              most);
    double start = clock_seconds();
    clinfer_transcriber *transcriber = NULL;
    int status =
        REPORT_CALL(clinfer_transcriber_create, bench->model, &bench->options, &transcriber);
    json_t *profiles = bench->options.devices->profile ? json_object() : NULL;
    if (!status && bench->options.devices->profile && !profiles)
        status = report_no_memory();
    if (!status && bench->dry_run)
        status = print_placement(transcriber, bench->json);
    else if (!status && bench->seconds)
        status = bench_recording(bench, transcriber, profiles);
    else if (!status)
        status = run_tests(bench, transcriber, start, profiles);
    json_decref(profiles);
    clinfer_transcriber_free(transcriber);
    return status;
}
