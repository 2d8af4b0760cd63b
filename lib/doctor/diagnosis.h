/* Findings, and how checks write them. Like a graph builder, a diagnosis latches running out of
 * memory, so checks never test for it. */
#pragma once

#include "base/arena.h"
#include "doctor/facts.h"

#include <clinfer/doctor.h>

enum severity {
    SEVERITY_OK = CLINFER_SEVERITY_OK,
    SEVERITY_INFO = CLINFER_SEVERITY_INFO,
    SEVERITY_WARNING = CLINFER_SEVERITY_WARNING,
    SEVERITY_ERROR = CLINFER_SEVERITY_ERROR,
};

enum certainty {
    CERTAIN,   /* a test or a message shows it */
    LIKELY,    /* it fits the facts clearly better than any other cause */
    UNDECIDED, /* a symptom, which several causes fit */
};

enum package {
    PACKAGE_NONE,
    PACKAGE_LOADER,
    PACKAGE_DEVELOPMENT,
    PACKAGE_MESA,
    PACKAGE_ROCM,
    PACKAGE_NVIDIA,
    PACKAGE_INTEL,
    PACKAGE_POCL,
    PACKAGE_LIBCLC,
    PACKAGE_CLANG_HEADERS,
    PACKAGE_TINFO,
    PACKAGE_CLBLAST,
};

struct diagnosis;

struct fault {
    const char *id;
    void (*check)(struct diagnosis *diagnosis, const struct snapshot *snapshot);
    const char *effect;
    /* The fix when nothing more is known, as for a log: advice, a command, a package. */
    const char *advice;
    const char *command;
    enum package package;
    bool hides_gpu; /* it keeps a GPU from being listed; others strike one that is */
    void (*fix)(
        struct diagnosis *diagnosis); /* replaces those three with one made from the facts */
    const char *decider;              /* a command that shows whether it is the cause */
};

/* Root causes come before their symptoms. */
extern const struct fault faults[];
extern const size_t fault_count;
const struct fault *fault_find(const char *id);

/* Texts are free of control characters, but for the newlines between lines. In `fix`, a line
 * that starts with two spaces is a command. */
struct finding {
    const struct fault *fault;
    enum severity severity;
    enum certainty certainty;
    bool leads;          /* it was weighed against the other findings, and won */
    const char *decider; /* NULL if it is certain */
    struct bytes summary, evidence, fix;
};

/* Start it zeroed but for `snapshot`. */
struct diagnosis {
    const struct snapshot *snapshot;
    struct finding *findings;
    size_t finding_count, finding_capacity;
    const struct fault *fault; /* the one being checked */
    struct finding *current;
    /* What a finding has already accounted for, so that its symptoms are not reported. */
    bool gpu_explained[MAX_PCI_GPUS], icd_explained[MAX_ICDS], device_explained[MAX_DEVICES];
    bool all_explained;
    struct arena arena;
    bool failed;
};

/* Runs every check, and orders the findings. */
void diagnosis_run(struct diagnosis *diagnosis);
void diagnosis_free(struct diagnosis *diagnosis);

/* Starts a finding of the current fault, or continues the one that has this summary. */
void finding_raise(struct diagnosis *diagnosis, enum severity severity, const char *summary, ...)
    PRINTF_LIKE(3);
/* These add a line to that finding, unless it is there. */
void finding_evidence(struct diagnosis *diagnosis, const char *format, ...) PRINTF_LIKE(2);
void finding_advice(struct diagnosis *diagnosis, const char *format, ...) PRINTF_LIKE(2);
/* Every text from the snapshot must go through `quoted`. */
void finding_command(struct diagnosis *diagnosis, const char *format, ...) PRINTF_LIKE(2);
/* Makes that finding less than certain. */
void finding_doubt(struct diagnosis *diagnosis, enum certainty certainty);
/* The gravest of that id, or NULL. */
struct finding *finding_find(const struct diagnosis *diagnosis, const char *id);
bool finding_exists(const struct diagnosis *diagnosis, const char *id);

/* Texts that live as long as the diagnosis. */
const char *formatted(struct diagnosis *diagnosis, const char *format, ...) PRINTF_LIKE(2);
const char *quoted(struct diagnosis *diagnosis, const char *word); /* as one word of a shell */
const char *size_text(struct diagnosis *diagnosis, uint64_t bytes);

void explain_gpu(struct diagnosis *diagnosis, const struct gpu_facts *gpu);
/* Also the GPUs that it would have served; any, if it names no library. */
void explain_icd(struct diagnosis *diagnosis, const struct icd_facts *icd);
/* Also its GPU. */
void explain_device(struct diagnosis *diagnosis, const struct device_facts *device);
bool gpu_is_explained(const struct diagnosis *diagnosis, const struct gpu_facts *gpu);
bool icd_is_explained(const struct diagnosis *diagnosis, const struct icd_facts *icd);
bool device_is_explained(const struct diagnosis *diagnosis, const struct device_facts *device);

/* A fault is an error if it leaves a GPU without a driver, and otherwise a warning. */
enum severity gpu_severity(const struct snapshot *snapshot, const struct gpu_facts *gpu);
enum severity driver_severity(const struct snapshot *snapshot, enum driver driver);
enum severity device_severity(const struct snapshot *snapshot, const struct device_facts *device);
enum severity machine_severity(const struct snapshot *snapshot);
