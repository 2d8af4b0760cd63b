/* Messages from drivers, compilers, loaders and the kernel whose cause is known. */
#pragma once

#include <stddef.h>

/* What the dynamic linker puts after the name of a library. */
#define NOT_FOUND ": cannot open shared object file"
#define WRONG_CLASS ": wrong ELF class"
#define UNDEFINED ": undefined symbol: "
#define OLD_LIBC ": version `GLIBC_"
#define UNRESOLVED " => not found" /* ldd's */

/* XRT, the runtime of AMD's NPUs and FPGAs, registers this as a driver. */
#define XILINX_LIBRARY "libxilinxopencl"

struct known_cause {
    const char *fault;   /* the id of the doctor's finding */
    const char *text;    /* the message holds this, */
    const char *also;    /* and this, unless it is NULL */
    const char *meaning; /* a short clause */
};

#define MAX_CAUSES 256

/* It ends with a row of NULLs. */
extern const struct known_cause known_causes[];

/* The cause of the first known message that `text` holds, or NULL. */
const struct known_cause *known_cause_find(const char *text);
/* Adds the meaning in brackets, if it is known, to a message in a buffer of `size` bytes. */
void known_cause_append(char *message, size_t size);
