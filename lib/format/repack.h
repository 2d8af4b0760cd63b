/* A matrix of small integers packed into 32-bit words, as GPTQ and its like store it, to the rows
 * of a type that the kernels read. A weight is scale * (code - zero point), and each group of a
 * row's columns has its own scale and zero point. */
#pragma once

#include "base/threads.h"
#include "tensor/type.h"

/* A matrix of bit fields. Each line is a stream of bits, from the low end of its first word. */
struct fields {
    const unsigned char *words;
    size_t word_stride, line_stride; /* in words */
    bool along_rows;                 /* a line is a column of the matrix */
    bool interleaved;                /* a word has its even fields before its odd ones */
};

struct packed_matrix {
    size_t rows, width, groups;
    unsigned bits;
    struct fields codes; /* [rows, width] */
    struct fields zeros; /* [rows, groups]; without words, each is the middle code */
    bool zeros_less_one;
    const float *scales;
    size_t scale_row_stride, scale_group_stride;
    const int32_t *group_of; /* each column */
    const int32_t *order;    /* the columns by their groups, or NULL if they lie so */
};

/* The smallest type that holds every weight. If that is fp32, `*why` says so of the matrix. */
enum type repack_type(const struct packed_matrix *matrix, const char **why);
/* `type` is repack_type's, and the columns come in `order`. Or if it `widens`, they stay in place
 * and are encoded from fp32 in `type`. False when out of memory. */
bool repack(struct threads *threads, const struct packed_matrix *matrix, enum type type,
            bool widens, void *out);
