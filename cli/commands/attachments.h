/* The pictures that `run` and `chat` put before a message. */
#pragma once

#include "base/bytes.h"
#include "cli/support/runner.h"

#include <clinfer/picture.h>

/* Zeroed means none. */
struct attachments {
    clinfer_picture **pictures;
    size_t count, capacity;
    size_t sent; /* so many of the first are in a message */
};

int attachments_add(struct attachments *attachments, const struct runner *runner, const char *path);
int attachments_add_all(struct attachments *attachments, const struct runner *runner,
                        const struct text_list *paths);
/* Puts the marks of those that were not sent yet before `text`. */
int attachments_send(struct attachments *attachments, struct bytes *text);
/* Before the model. Leaves none. */
void attachments_free(struct attachments *attachments);
