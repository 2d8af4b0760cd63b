/* Prints, as JSON, a model's logits after a prompt and after each further token, and what ran.
 * The CLINFER_* variables choose the device. ADAPTER_1 and ADAPTER_2 may each be "SCALE PATH". */
#include <clinfer/decoder.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum argument {
    MODEL = 1,
    QUANTIZE,
    CACHE_TYPE,
    CONTEXT,
    STRIDE,
    PROMPT_LENGTH,
    FIRST_TOKEN
};

struct printer {
    size_t count, stride;
    const char *separator;
};

static size_t number(const char *text)
{
    return strtoul(text, NULL, 10);
}

static void print_log(void *user, clinfer_log_level level, const char *message)
{
    (void)user;
    (void)level;
    fprintf(stderr, "%s\n", message);
}

static bool print_logits(void *user, size_t row, const float *logits)
{
    (void)row;
    struct printer *printer = user;
    printf("%s[", printer->separator);
    for (size_t i = 0; i < printer->count; i += printer->stride)
        printf("%s%.9g", i ? "," : "", (double)logits[i]);
    printf("]");
    printer->separator = ",\n";
    return true;
}

static clinfer_status evaluate(clinfer_decoder *decoder, struct printer *printer, size_t prompt,
                               char **tokens, size_t count, clinfer_error *error)
{
    clinfer_row *rows = calloc(count, sizeof *rows);
    if (!rows)
        abort();
    for (size_t i = 0; i < count; i++)
        rows[i] =
            (clinfer_row){.token = (int32_t)number(tokens[i]), .wants_logits = i + 1 >= prompt};
    printf("{\"logits\": [");
    clinfer_status status =
        clinfer_decoder_evaluate(decoder, rows, prompt, print_logits, printer, error);
    for (size_t i = prompt; i < count && status == CLINFER_OK; i++)
        status = clinfer_decoder_evaluate(decoder, &rows[i], 1, print_logits, printer, error);
    const clinfer_report *report = clinfer_decoder_report(decoder);
    printf("],\n\"backend\": {\"platform\": \"%s\", \"cpu_ops\": %" PRIu64
           ", \"clblast_calls\": %" PRIu64 "}}\n",
           report->platform, report->cpu_ops, report->clblast_calls);
    free(rows);
    return status;
}

static size_t read_adapters(clinfer_adapter adapters[static 2])
{
    const char *given[] = {getenv("ADAPTER_1"), getenv("ADAPTER_2")};
    size_t count = 0;
    for (char *end; count < 2 && given[count]; count++) {
        adapters[count].scale = strtof(given[count], &end);
        adapters[count].path = end + 1;
    }
    return count;
}

int main(int count, char **arguments)
{
    if (count <= FIRST_TOKEN) {
        fputs("usage: logits MODEL QUANTIZE|none CACHE CONTEXT STRIDE PROMPT_LENGTH TOKEN...\n",
              stderr);
        return 2;
    }
    clinfer_adapter adapters[2];
    const clinfer_model_options loading = {
        .size = sizeof loading,
        .adapters = adapters,
        .adapter_count = read_adapters(adapters),
        .quantize = strcmp(arguments[QUANTIZE], "none") != 0 ? arguments[QUANTIZE] : NULL,
    };
    const clinfer_device_options devices = {.size = sizeof devices, .log = print_log};
    const clinfer_decoder_options decoding = {.size = sizeof decoding,
                                              .context = number(arguments[CONTEXT]),
                                              .key_type = arguments[CACHE_TYPE],
                                              .value_type = arguments[CACHE_TYPE],
                                              .devices = &devices};
    clinfer_model *model = NULL;
    clinfer_decoder *decoder = NULL;
    clinfer_error error;
    clinfer_status status = clinfer_model_load(arguments[MODEL], &loading, &model, &error);
    if (status == CLINFER_OK)
        status = clinfer_decoder_create(model, &decoding, &decoder, &error);
    if (status == CLINFER_OK) {
        struct printer printer = {clinfer_model_get_info(model)->vocabulary_size,
                                  number(arguments[STRIDE]), ""};
        status = evaluate(decoder, &printer, number(arguments[PROMPT_LENGTH]),
                          arguments + FIRST_TOKEN, (size_t)count - FIRST_TOKEN, &error);
    }
    if (status != CLINFER_OK)
        fprintf(stderr, "%s: %s\n", error.what, error.why);
    clinfer_decoder_free(decoder);
    clinfer_model_free(model);
    return status != CLINFER_OK;
}
