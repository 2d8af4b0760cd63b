#include "cli/commands/attachments.h"

#include "cli/support/input.h"
#include "cli/support/report.h"

#include <stdlib.h>

int attachments_add(struct attachments *attachments, const struct runner *runner, const char *path)
{
    if (!array_reserve(&attachments->pictures, &attachments->capacity, attachments->count + 1,
                       sizeof(clinfer_picture *)))
        return report_no_memory();
    struct bytes file;
    clinfer_encoder_image image = {0};
    const clinfer_image_options options = {.size = sizeof options, .name = path};
    int status = input_read_bytes(path, &file);
    if (!status)
        status = REPORT_CALL(clinfer_image_decode, file.data, file.size, &options, &image);
    if (!status)
        status = REPORT_CALL(clinfer_picture_create, runner->model, &image,
                             &attachments->pictures[attachments->count]);
    attachments->count += !status;
    clinfer_image_free(&image);
    free(file.data);
    return status;
}

int attachments_add_all(struct attachments *attachments, const struct runner *runner,
                        const struct text_list *paths)
{
    int status = EXIT_DONE;
    for (size_t i = 0; i < paths->count && !status; i++)
        status = attachments_add(attachments, runner, paths->items[i]);
    return status;
}

int attachments_send(struct attachments *attachments, struct bytes *text)
{
    if (attachments->sent == attachments->count)
        return EXIT_DONE;
    struct bytes whole = {0};
    while (attachments->sent < attachments->count)
        bytes_append_text(&whole, clinfer_picture_mark(attachments->pictures[attachments->sent++]));
    bytes_append(&whole, text->data, text->size);
    bytes_free(text);
    *text = whole;
    return whole.failed ? report_no_memory() : EXIT_DONE;
}

void attachments_free(struct attachments *attachments)
{
    for (size_t i = 0; i < attachments->count; i++)
        clinfer_picture_free(attachments->pictures[i]);
    free(attachments->pictures);
    *attachments = (struct attachments){0};
}
