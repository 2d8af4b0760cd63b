/* Prints what an encoder's network would be given.
 *
 *     inputs tokens FOLDER FILE    a line of ids for each of the file's NUL-terminated texts
 *     inputs pairs FOLDER FILE     the same for each two, after the number of ids of type 0
 *     inputs spans FOLDER FILE     where each token of each text starts and ends
 *     inputs planes FOLDER IMAGE   the preprocessed floats
 *     inputs pixels - IMAGE        a line with the width and height, then RGB bytes
 */
#include "base/file.h"
#include "model/encoder/description.h"

#include <clinfer/io.h>

#include <stdio.h>
#include <stdlib.h>

static void print_tokens(const struct description *description, const struct bytes *file,
                         bool in_pairs, bool with_spans)
{
    const struct encoder_tokenizer *tokenizer = &description->tokenizer;
    for (const char *text = file->data; text < file->data + file->size;) {
        struct token_list tokens[2] = {0}, framed = {0};
        struct span_list spans = {0};
        struct token_run texts[2] = {0};
        for (size_t i = 0; i < 1U + in_pairs; i++, text += strlen(text) + 1) {
            encoder_tokenize(tokenizer, view_of(text), "text", &tokens[i], &spans, NULL);
            texts[i] = (struct token_run){tokens[i].ids, tokens[i].count};
        }
        frame_cut(tokenizer, texts, in_pairs, description->info.max_tokens);
        frame_append(tokenizer, texts, in_pairs, &framed);
        if (in_pairs)
            printf("%zu ", texts[0].count + 2);
        for (size_t i = 0; i < framed.count && !with_spans; i++)
            printf("%d ", framed.ids[i]);
        for (size_t i = 0; i < spans.count && with_spans; i++)
            printf("%zu %zu ", spans.spans[i].start, spans.spans[i].end);
        putchar('\n');
        token_list_free(&tokens[0]);
        token_list_free(&tokens[1]);
        token_list_free(&framed);
        span_list_free(&spans);
    }
}

static clinfer_status print_image(const struct preprocess *preprocess, const struct bytes *file,
                                  clinfer_error *error)
{
    clinfer_encoder_image image;
    struct bytes planes = {0};
    clinfer_status status = clinfer_image_decode(file->data, file->size, NULL, &image, error);
    size_t count = preprocess->result.width * preprocess->result.height * CHANNELS;
    if (status != CLINFER_OK)
        return status;
    if (count) {
        status = preprocess_apply(preprocess, &image, bytes_extend(&planes, count * sizeof(float)),
                                  error);
        fwrite(planes.data, 1, planes.size, stdout);
    } else {
        printf("%zu %zu\n", image.width, image.height);
        fwrite(image.pixels, CHANNELS, image.width * image.height, stdout);
    }
    bytes_free(&planes);
    clinfer_image_free(&image);
    return status;
}

int main(int count, char **arguments)
{
    if (count != 4)
        return 2;
    struct checkpoint folder = {0};
    bool in_pairs = strcmp(arguments[1], "pairs") == 0;
    bool with_spans = strcmp(arguments[1], "spans") == 0;
    struct description description = {.info.takes_images = !in_pairs && !with_spans &&
                                                           strcmp(arguments[1], "tokens") != 0};
    struct bytes file = {0};
    clinfer_error error = {0};
    if (file_read(arguments[3], GIB, &file, &error) == CLINFER_OK &&
        strcmp(arguments[1], "pixels") != 0 &&
        checkpoint_open(arguments[2], true, &folder, &error) == CLINFER_OK)
        description_read(&description, &folder, &(clinfer_encoder_options){0}, &error);
    if (!error.status && description.info.takes_images)
        print_image(&description.preprocess, &file, &error);
    else if (!error.status)
        print_tokens(&description, &file, in_pairs, with_spans);
    if (error.status)
        fprintf(stderr, "%s: %s\n", error.what, error.why);
    encoder_tokenizer_free(&description.tokenizer);
    checkpoint_close(&folder);
    bytes_free(&file);
    return error.status != CLINFER_OK;
}
