/* Prints what an encoder's network would be given.
 *
 *     inputs tokens FOLDER FILE    a line of ids for each of the file's NUL-terminated texts
 *     inputs pairs FOLDER FILE     the same for each two, after the number of ids of type 0
 *     inputs planes FOLDER IMAGE   the preprocessed floats
 *     inputs pixels - IMAGE        a line with the width and height, then RGB bytes
 */
#include "base/file.h"
#include "model/encoder/description.h"

#include <clinfer/io.h>

#include <stdio.h>
#include <stdlib.h>

static void print_tokens(const struct description *description, const struct bytes *file,
                         bool in_pairs)
{
    static int32_t ids[2 * MAX_TEXT_TOKENS];
    size_t room = description->info.max_tokens;
    for (const char *text = file->data; text < file->data + file->size; text += strlen(text) + 1) {
        struct text_view first = view_of(text), second = {0};
        if (in_pairs) {
            text += first.size + 1;
            second = view_of(text);
        }
        struct wordpiece_encoded encoded =
            wordpiece_encode(description->wordpiece, first, in_pairs ? &second : NULL, ids, room);
        if (in_pairs)
            printf("%zu ", encoded.first_count);
        for (size_t i = 0; i < encoded.count; i++)
            printf("%d ", ids[i]);
        putchar('\n');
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
    struct description description = {.info.takes_images =
                                          !in_pairs && strcmp(arguments[1], "tokens") != 0};
    struct bytes file = {0};
    clinfer_error error = {0};
    if (file_read(arguments[3], GIB, &file, &error) == CLINFER_OK &&
        strcmp(arguments[1], "pixels") != 0 &&
        checkpoint_open(arguments[2], true, &folder, &error) == CLINFER_OK)
        description_read(&description, &folder, &(clinfer_encoder_options){0}, &error);
    if (!error.status && description.info.takes_images)
        print_image(&description.preprocess, &file, &error);
    else if (!error.status)
        print_tokens(&description, &file, in_pairs);
    if (error.status)
        fprintf(stderr, "%s: %s\n", error.what, error.why);
    wordpiece_free(description.wordpiece);
    checkpoint_close(&folder);
    bytes_free(&file);
    return error.status != CLINFER_OK;
}
