/* The state of one rendering: its memory, its limits and its first error. After an error, whatever
 * is still running gives harmless results until it has unwound. */
#pragma once

#include "base/arena.h"
#include "text/jinja/failure.h"
#include "text/jinja/jinja.h"

/* Reading this much of a string counts as a step. */
#define BYTES_PER_STEP 32

struct machine {
    struct arena arena;
    const char *origin;
    unsigned line, depth;
    size_t steps, memory, max_memory;
    time_t now;
    clinfer_error latch;
};

static inline bool machine_ok(const struct machine *machine)
{
    return !latched(&machine->latch);
}

#define machine_fail(machine, ...)                                                                 \
    jinja_fail(&(machine)->latch, (machine)->origin, (machine)->line, __VA_ARGS__)

/* These return false once anything has failed. */
bool machine_step(struct machine *machine, size_t steps);
/* After true, the caller lowers `depth` again. */
bool machine_descend(struct machine *machine);
/* Zeroed, or NULL after an error. */
void *machine_allocate(struct machine *machine, size_t count, size_t size);

void machine_write(struct machine *machine, struct marked_bytes *out, struct marked_view text);
void machine_write_text(struct machine *machine, struct marked_bytes *out, const char *text);
/* Counts and marks what the caller appended to `out->text` itself. */
void machine_wrote(struct machine *machine, struct marked_bytes *out, enum mark mark);
