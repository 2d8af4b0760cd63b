/* A paste often shows only a symptom: no GPU. Each cause that people meet is then ruled out by a
 * fact or given a weight, which says how well it fits. Circumstances only order the candidates. A
 * single diagnosis takes a fact that separates one from the rest, and no rival with such a fact. */
#pragma once

#include "doctor/checks.h"

#define MAX_SUSPECTS 64 /* more than there are calls of `suspect` */
#define MAX_CANDIDATES 5

enum weight {
    RULED_OUT = 0,
    POSSIBLE = 20,   /* nothing speaks against it */
    PLAUSIBLE = 40,  /* a common cause in this setting */
    FITTING = 60,    /* a circumstance points to it */
    SEPARATING = 70, /* a fact fits it and not its rivals: the least for a single diagnosis */
    TELLING = 80,    /* a fact that little else explains */
    DECISIVE = 100,
};

struct suspect {
    const char *fault, *claim, *because;
    int weight;
};

struct lineup {
    struct diagnosis *diagnosis;
    const struct snapshot *snapshot;
    const bool *clues;
    const struct gpu_facts *gpu; /* or NULL */
    uint32_t vendor;             /* or 0 */
    bool healthy;                /* the GPU works, but not for the program */
    bool missed;                 /* the text says or shows that a GPU is missing */
    bool at_work;                /* the program got as far as using a device */
    bool in_kfd;                 /* the layer below ROCm's OpenCL has it */
    bool has_platform;           /* of a driver for that vendor */
    bool has_icd, has_package;   /* likewise */
    bool has_both;               /* Mesa's driver and AMD's */
    struct suspect suspects[MAX_SUSPECTS];
    size_t count;
};

void suspect(struct lineup *lineup, int weight, const char *fault, const char *claim,
             const char *because);
/* That weight, or as much of it as the facts against that fault leave. */
int weight_allowed(const struct snapshot *snapshot, const char *fault, int weight);
/* Drops the findings that were only inferred, and that a fact speaks against. */
void withdraw_contradicted(struct diagnosis *diagnosis);
/* The one driver that lists the GPU, or else the only one that is spoken of. */
enum driver working_driver(const struct snapshot *snapshot);

/* Each of these adds the causes of one kind of failure. */
void suspect_missing_gpu(struct lineup *lineup);
void suspect_by_symptom(struct lineup *lineup);
void suspect_compiler(struct lineup *lineup);
void suspect_work(struct lineup *lineup);
/* These fit any kind. */
void suspect_empty_platform(struct lineup *lineup);
void suspect_conflict(struct lineup *lineup);
void suspect_regression(struct lineup *lineup);
void suspect_privilege(struct lineup *lineup);
void suspect_override(struct lineup *lineup);
