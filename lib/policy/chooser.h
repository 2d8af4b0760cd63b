/* A selection in the making: what selection.c and named.c share. */
#pragma once

#include "policy/selection.h"

#define NO_RULE SIZE_MAX

/* Which candidates may be picked. */
struct filter {
    const char *platform, *device;
    const struct platform *only_platform;
    const struct policy_rule *rule;
    bool automatic; /* only GPUs, and none that the CPU outruns */
    bool named;     /* by a flag or a variable, which overrides `avoid` */
};

struct chooser {
    const struct selection_input *input;
    struct selection *selection;
    struct candidate **ranked; /* best first: by the policy's `prefer`, then the built-in order */
    struct filter filter;      /* that gave the first device */
    char origin[400];          /* of that filter: "--platform pocl" */
    char trouble[1024];        /* why a wanted device is not in use */
    const void *troubled;      /* the candidate or ICD that `trouble` tells of */
    const void *already_told;  /* one that a warning has told of */
    bool use_cpu;              /* the choice is made, and is the CPU */
    clinfer_error *error;
};

const struct policy_rule *chooser_avoiding_rule(const struct chooser *chooser,
                                                const struct candidate *candidate);
/* The index of the first entry of `prefer` that it meets, or NO_RULE. */
size_t chooser_preference(const struct chooser *chooser, const struct candidate *candidate);
bool chooser_passes(const struct chooser *chooser, const struct filter *filter,
                    const struct candidate *candidate);
const struct candidate *chooser_twin_in_use(const struct chooser *chooser,
                                            const struct candidate *candidate);
bool chooser_test(const struct chooser *chooser, struct candidate *candidate);
bool chooser_forbids_cpu(const struct chooser *chooser);

/* The best candidate that passes the filter, is on a card not yet in use, and works. Otherwise
 * NULL, and `*broken` is the best one that failed its test, if any did. */
struct candidate *chooser_find(const struct chooser *chooser, const struct filter *filter,
                               struct candidate **broken);
void chooser_take(struct chooser *chooser, struct candidate *candidate, size_t entry,
                  const char *reason, ...) PRINTF_LIKE(4);
void chooser_take_cpu(struct chooser *chooser, const char *reason, ...) PRINTF_LIKE(2);

/* A driver that crashed or hung while it listed its devices, and may be the platform named. */
const struct icd *chooser_dead_icd(const struct chooser *chooser, const char *platform);
/* These keep the first trouble. */
void chooser_blame_device(struct chooser *chooser, const struct candidate *candidate);
void chooser_blame_icd(struct chooser *chooser, const struct icd *icd);

void describe_dead_icd(const struct icd *icd, char *text, size_t size);
void describe_failed_test(const struct candidate *candidate, char *text, size_t size);
