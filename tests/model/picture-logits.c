/* Prints, as JSON, the logits after each of the last tokens of a text with pictures, and what ran.
 * Each @ in the text is the next picture, which is a file of RGB bytes. */
#include <clinfer/decoder.h>
#include <clinfer/picture.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LAST_TOKENS 4 /* of which all but the first are computed one by one */
#define STRIDE 16
#define MAX_PICTURES 4

enum argument {
    MODEL = 1,
    PICTURE_TOKENS,
    TEXT,
    FIRST_PICTURE
};

static clinfer_error error;

static void check(clinfer_status status)
{
    if (status == CLINFER_OK)
        return;
    fprintf(stderr, "%s: %s\n", error.what, error.why);
    _Exit(1);
}

static clinfer_picture *read_picture(const clinfer_model *model, char *const words[static 3])
{
    static uint8_t pixels[1 << 20];
    FILE *file = fopen(words[2], "rb");
    if (!file || !fread(pixels, 1, sizeof pixels, file) || fclose(file) != 0)
        abort();
    const clinfer_encoder_image image = {pixels, strtoul(words[0], NULL, 10),
                                         strtoul(words[1], NULL, 10)};
    clinfer_picture *picture;
    check(clinfer_picture_create(model, &image, &picture, &error));
    return picture;
}

static bool print_logits(void *model, size_t row, const float *logits)
{
    static const char *separator = "";
    (void)row;
    for (size_t i = 0; i < clinfer_model_get_info(model)->vocabulary_size; i += STRIDE) {
        printf("%s%.9g", separator, (double)logits[i]);
        separator = ",";
    }
    return true;
}

static void evaluate(clinfer_model *model, const clinfer_tokens *tokens)
{
    static clinfer_row rows[4096];
    const clinfer_decoder_options options = {
        .size = sizeof options, .key_type = "f32", .value_type = "f32"};
    clinfer_decoder *decoder;
    check(clinfer_decoder_create(model, &options, &decoder, &error));
    size_t prompt = tokens->count - LAST_TOKENS + 1;
    for (size_t i = 0; i < tokens->count; i++)
        rows[i] = (clinfer_row){.token = tokens->ids[i], .wants_logits = i + 1 >= prompt};
    printf("{\"count\": %zu, \"logits\": [", tokens->count);
    check(clinfer_decoder_evaluate(decoder, rows, prompt, print_logits, model, &error));
    for (size_t i = prompt; i < tokens->count; i++)
        check(clinfer_decoder_evaluate(decoder, &rows[i], 1, print_logits, model, &error));
    const clinfer_report *report = clinfer_decoder_report(decoder);
    printf("], \"backend\": {\"platform\": \"%s\", \"cpu_ops\": %" PRIu64 "}}\n", report->platform,
           report->cpu_ops);
    clinfer_decoder_free(decoder);
}

int main(int count, char **arguments)
{
    if (count < FIRST_PICTURE || count > FIRST_PICTURE + 3 * MAX_PICTURES) {
        fputs("usage: picture-logits MODEL PICTURE_TOKENS TEXT [WIDTH HEIGHT FILE]...\n", stderr);
        return 2;
    }
    const clinfer_model_options options = {.size = sizeof options,
                                           .pictures = true,
                                           .picture_tokens =
                                               strtoul(arguments[PICTURE_TOKENS], NULL, 10)};
    clinfer_model *model;
    check(clinfer_model_load(arguments[MODEL], &options, &model, &error));
    clinfer_picture *pictures[MAX_PICTURES] = {0};
    char text[4096];
    size_t size = 0, used = 0;
    for (const char *at = arguments[TEXT]; *at && size < sizeof text / 2; at++) {
        if (*at != '@') {
            text[size++] = *at;
            continue;
        }
        pictures[used] = read_picture(model, arguments + FIRST_PICTURE + 3 * used);
        size += (size_t)snprintf(text + size, sizeof text - size, "%s",
                                 clinfer_picture_mark(pictures[used++]));
    }
    clinfer_tokens tokens = {0};
    check(clinfer_model_tokenize(model, text, size,
                                 CLINFER_TOKENIZE_NO_BOS | CLINFER_TOKENIZE_PARSE_SPECIAL, &tokens,
                                 &error));
    evaluate(model, &tokens);
    clinfer_tokens_free(&tokens);
    for (size_t i = 0; i < used; i++)
        clinfer_picture_free(pictures[i]);
    clinfer_model_free(model);
    return 0;
}
