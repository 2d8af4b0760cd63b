#include "backend/opencl/spares.h"

#include "base/bytes.h"

#include <stdlib.h>
#include <string.h>

#define MAX_PILE 1024

/* The idle objects of one kernel. */
struct pile {
    cl_program program;
    const char *name;
    size_t count;
    cl_kernel kernels[MAX_PILE];
};

static struct pile *find(struct spares *spares, cl_program program, const char *name)
{
    for (size_t index = 0; index < spares->count; index++) {
        struct pile *pile = &spares->piles[index];
        if (pile->program == program && strcmp(pile->name, name) == 0)
            return pile;
    }
    return NULL;
}

cl_kernel spares_take(struct spares *spares, cl_program program, const char *name)
{
    struct pile *pile = find(spares, program, name);
    return pile && pile->count ? pile->kernels[--pile->count] : NULL;
}

bool spares_give(struct spares *spares, cl_program program, const char *name, cl_kernel kernel)
{
    struct pile *pile = find(spares, program, name);
    if (!pile &&
        array_reserve(&spares->piles, &spares->capacity, spares->count + 1, sizeof *pile)) {
        pile = &spares->piles[spares->count++];
        *pile = (struct pile){.program = program, .name = name};
    }
    if (!pile || pile->count == MAX_PILE)
        return false;
    pile->kernels[pile->count++] = kernel;
    return true;
}

void spares_clear(struct spares *spares, const struct context *context)
{
    for (size_t index = 0; index < spares->count; index++) {
        struct pile *pile = &spares->piles[index];
        while (pile->count)
            context->cl->clReleaseKernel(pile->kernels[--pile->count]);
    }
    free(spares->piles);
    *spares = (struct spares){0};
}
