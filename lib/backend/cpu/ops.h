/* The CPU's ops, and what they share. */
#pragma once

#include "backend/cpu/blas.h"
#include "backend/cpu/kernels.h"
#include "base/threads.h"

/* Working memory that grows as needed and keeps nothing from one op to the next. */
struct scratch {
    uint8_t *data;
    size_t size;
};

struct cpu {
    struct backend backend;
    struct kernels kernels;
    struct threads *threads;
    struct blas blas;
    bool float_arithmetic;
    struct scratch indices, shared, per_thread;
};

/* One run of one node. */
struct call {
    struct cpu *cpu;
    const struct node *node;
    struct operands operands; /* aligned to their elements, except IN_WEIGHT */
};

/* Aligned to a cache line; NULL when out of memory. */
void *allocate_aligned(size_t size);
void *scratch_reserve(struct scratch *scratch, size_t count, size_t size);

/* These return false when out of memory. */
bool cpu_matmul(struct call *call);
bool cpu_attention(struct call *call);

/* Each of these computes one row of the result, or of X if the result is a cache. */
typedef void row_fn(const struct call *call, size_t row);
row_fn cpu_norm_row, cpu_binary_row, cpu_activate_row, cpu_rope_row, cpu_store_row, cpu_mix_row;
void cpu_each_row(const struct call *call, row_fn *compute);
