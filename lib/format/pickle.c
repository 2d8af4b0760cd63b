#include "format/pickle.h"

#include "base/sizes.h"

#include <stdlib.h>

/* A tensor takes about 30. */
#define MAX_OPCODES 262144

struct values {
    struct pickled *items;
    size_t count, capacity;
};

struct machine {
    struct reader *reader;
    struct arena *arena;
    struct values stack, memo, entries;
    struct values marks; /* as numbers */
};

static bool push(struct values *values, struct pickled value)
{
    if (!array_reserve(&values->items, &values->capacity, values->count + 1, sizeof value))
        return false;
    values->items[values->count++] = value;
    return true;
}

static size_t read_unsigned(struct reader *reader, size_t size)
{
    uint32_t value = 0;
    reader_copy(reader, &value, size);
    return value;
}

static bool push_number(struct values *values, int64_t number)
{
    return push(values, (struct pickled){.kind = PICKLED_NUMBER, .number = number});
}

/* One that is negative or takes more than 64 bits is no size, and becomes -1. */
static bool push_long(struct machine *machine, size_t size)
{
    const unsigned char *bytes = reader_take(machine->reader, size);
    int64_t number = 0;
    if (bytes && size && size <= sizeof number && bytes[size - 1] < 0x80)
        memcpy(&number, bytes, size);
    else if (size)
        number = -1;
    return push_number(&machine->stack, number);
}

static bool push_text(struct machine *machine, size_t size)
{
    const char *text = reader_take(machine->reader, size);
    return text &&
           push(&machine->stack, (struct pickled){.kind = PICKLED_TEXT, .text = {text, size}});
}

static bool push_global(struct machine *machine)
{
    const struct reader *reader = machine->reader;
    if (!reader->data)
        return false;
    struct text_view rest = {(const char *)reader->data + reader->position, reader_left(reader)};
    size_t end = view_find(rest, view_find(rest, 0, view_of("\n")) + 1, view_of("\n"));
    return push_text(machine, end + 1);
}

/* SIZE_MAX without a mark. */
static size_t count_to_mark(struct machine *machine)
{
    size_t mark = machine->marks.count ? (size_t)machine->marks.items[--machine->marks.count].number
                                       : SIZE_MAX;
    return mark <= machine->stack.count ? machine->stack.count - mark : SIZE_MAX;
}

static bool make_tuple(struct arena *arena, struct values *from, size_t count,
                       struct pickled *tuple)
{
    struct pickled *items =
        count <= from->count ? arena_allocate(arena, count + 1, sizeof *items) : NULL;
    if (!items)
        return false;
    from->count -= count;
    for (size_t i = 0; i < count; i++)
        items[i] = from->items[from->count + i];
    *tuple = (struct pickled){.kind = PICKLED_TUPLE, .items = items, .count = count};
    return true;
}

static bool push_tuple(struct machine *machine, size_t count)
{
    struct pickled tuple;
    return make_tuple(machine->arena, &machine->stack, count, &tuple) &&
           push(&machine->stack, tuple);
}

static bool enter(struct machine *machine, size_t count)
{
    struct values *stack = &machine->stack;
    bool done = count < stack->count;
    for (size_t left = count; done && left > 0; left--)
        done = push(&machine->entries, stack->items[stack->count - left]);
    stack->count -= done ? count : 0;
    return done;
}

/* Python numbers what it remembers in order, from 0 or from 1. */
static bool remember(struct machine *machine, size_t index)
{
    struct values *memo = &machine->memo;
    if (!machine->stack.count || (index == 1 && !memo->count && !push(memo, (struct pickled){0})))
        return false;
    return index == memo->count && push(memo, machine->stack.items[machine->stack.count - 1]);
}

static bool recall(struct machine *machine, size_t index)
{
    return index < machine->memo.count && push(&machine->stack, machine->memo.items[index]);
}

static bool reduce(struct values *stack)
{
    if (stack->count < 2)
        return false;
    const struct pickled *arguments = &stack->items[--stack->count];
    struct pickled *callee = &stack->items[stack->count - 1];
    *callee = (struct pickled){PICKLED_CALL, 0, callee->text, arguments->items, arguments->count};
    return true;
}

static bool execute(struct machine *machine, size_t opcode)
{
    struct reader *reader = machine->reader;
    struct values *stack = &machine->stack;
    switch (opcode) {
    case 0x80: /* PROTO */
        return read_unsigned(reader, 1) == 2;
    case 'Q': /* BINPERSID: the tuple that names a storage stands for it */
        return true;
    case '(':
        return push_number(&machine->marks, (int64_t)stack->count);
    case 'N':
    case '}':
    case ']':
    case 0x88: /* NEWTRUE */
    case 0x89:
        return push(stack, (struct pickled){0});
    case 'K':
    case 'M':
        return push_number(stack, (int64_t)read_unsigned(reader, opcode == 'K' ? 1 : 2));
    case 'J':
    case 0x8a: /* LONG1 */
        return push_long(machine, opcode == 'J' ? 4 : read_unsigned(reader, 1));
    case 'U':
    case 'X':
        return push_text(machine, read_unsigned(reader, opcode == 'U' ? 1 : 4));
    case 'c':
        return push_global(machine);
    case ')':
    case 't':
        return push_tuple(machine, opcode == 't' ? count_to_mark(machine) : 0);
    case 0x85: /* TUPLE1 */
    case 0x86:
    case 0x87:
        return push_tuple(machine, opcode - 0x84);
    case 'q':
    case 'r':
        return remember(machine, read_unsigned(reader, opcode == 'q' ? 1 : 4));
    case 'h':
    case 'j':
        return recall(machine, read_unsigned(reader, opcode == 'h' ? 1 : 4));
    case 'a':
    case 's':
        return enter(machine, opcode == 'a' ? 1 : 2);
    case 'e':
    case 'u':
        return enter(machine, count_to_mark(machine));
    case 'R':
        return reduce(stack);
    case 'b': /* BUILD: an object's attributes, which are dropped */
        return stack->count >= 2 && stack->count--;
    default:
        return false;
    }
}

bool pickle_read(struct reader *reader, struct arena *arena, struct pickled *entries)
{
    struct machine machine = {.reader = reader, .arena = arena};
    bool sound = true;
    for (size_t count = 0, opcode; sound && (opcode = read_unsigned(reader, 1)) != '.'; count++)
        sound = count < MAX_OPCODES && execute(&machine, opcode) && !reader->failed;
    sound = sound && make_tuple(arena, &machine.entries, machine.entries.count, entries);
    free(machine.stack.items);
    free(machine.memo.items);
    free(machine.entries.items);
    free(machine.marks.items);
    return sound;
}
