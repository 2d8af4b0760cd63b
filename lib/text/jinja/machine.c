#include "text/jinja/machine.h"

bool machine_step(struct machine *machine, size_t steps)
{
    if (steps > JINJA_MAX_STEPS - machine->steps)
        machine_fail(machine, "rendering takes more than %d steps", JINJA_MAX_STEPS);
    else
        machine->steps += steps;
    return machine_ok(machine);
}

bool machine_descend(struct machine *machine)
{
    if (machine->depth == JINJA_MAX_DEPTH)
        machine_fail(machine, "rendering goes more than %d levels deep", JINJA_MAX_DEPTH);
    if (!machine_step(machine, 1))
        return false;
    machine->depth++;
    return true;
}

static bool count_memory(struct machine *machine, size_t count, size_t size)
{
    size_t bytes;
    if (!size_multiply(count, size, &bytes) || bytes > machine->max_memory - machine->memory)
        machine_fail(machine,
                     "rendering needs more than %zu MiB of memory; a shorter chat needs less",
                     machine->max_memory / MIB);
    else
        machine->memory += bytes;
    return machine_ok(machine);
}

static void check_memory(struct machine *machine, bool allocated)
{
    if (!allocated)
        LATCH_MEMORY(&machine->latch, machine->origin);
}

void *machine_allocate(struct machine *machine, size_t count, size_t size)
{
    if (!count_memory(machine, count, size))
        return NULL;
    void *memory = arena_allocate(&machine->arena, count, size);
    check_memory(machine, memory);
    return memory;
}

static bool count_written(struct machine *machine, size_t total, size_t added)
{
    if (total > JINJA_MAX_OUTPUT_BYTES)
        machine_fail(machine, "the text grows beyond %zu MiB", JINJA_MAX_OUTPUT_BYTES / MIB);
    return count_memory(machine, added, 2); /* each byte has a flag */
}

void machine_write(struct machine *machine, struct marked_bytes *out, struct marked_view text)
{
    if (!count_written(machine, out->text.size + text.text.size, text.text.size))
        return;
    marked_append(out, text);
    check_memory(machine, !marked_failed(out));
}

void machine_write_text(struct machine *machine, struct marked_bytes *out, const char *text)
{
    machine_write(machine, out, (struct marked_view){.text = view_of(text)});
}

void machine_wrote(struct machine *machine, struct marked_bytes *out, enum mark mark)
{
    count_written(machine, out->text.size, out->text.size - out->from_message.size);
    marked_fill(out, mark);
    check_memory(machine, !marked_failed(out));
}
