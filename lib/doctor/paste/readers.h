/* The readers that each line of a paste passes through, and what they keep between lines. */
#pragma once

#include "doctor/facts.h"
#include "doctor/text.h"

#define LINE_BYTES (8 * KIB)
#define MAX_MENTIONS 8

struct line {
    const char *text; /* without the marks of quoting */
    /* In lower case, with spaces at both ends and in place of quotes, commas and brackets. */
    const char *words;
    const char *command; /* the words of the latest shell command, which may be this line */
    bool is_command, is_indented;
};

/* One tool's view of the platforms and devices. */
struct listing {
    enum source source;
    bool begun, whole, by_root, too_many;
    size_t platform_count, device_count;
    struct platform_facts platforms[MAX_PLATFORMS]; /* from here on, only what is counted is set */
    struct device_facts devices[MAX_DEVICES];
};

/* clinfo first describes every platform, then names each again before its devices. */
struct clinfo_state {
    bool in_devices, ended;
    char pending_name[128]; /* of a platform, before it is known which of the two this is */
    size_t stated_count, version_count;
    char versions[MAX_PLATFORMS][128]; /* AMD's clinfo gives each before the name */
    struct platform_facts *platform;
    struct device_facts *device;
    unsigned device_keys; /* a bit for each that the device has had */
};

/* Other programs name a device's driver before it, on its line or after it. */
struct tool_state {
    enum driver driver;
    bool in_other_api; /* CUDA's or HIP's devices follow */
    bool in_platform, has_device;
    struct device device;
};

struct paste {
    struct snapshot *snapshot;
    struct listing clinfo, tools, best;
    struct clinfo_state clinfo_state;
    struct tool_state tool_state;
    bool has_empty_listing, user_ran_clinfo, user_sees_gpu, tool_lists_gpu, too_many;
    struct gpu_facts mentions[MAX_MENTIONS]; /* GPUs that only words tell of */
    struct gpu_facts ryzen;                  /* the graphics of a processor that is named */
    size_t mention_count;
    unsigned hints;                           /* a bit for each that was seen */
    struct gpu_facts *gpu;                    /* that the lines of lspci or rocminfo are about */
    char board_target[16], stated_target[16]; /* the two halves of a ROCm device's name */
    int halves;
    const char *module;     /* a kernel driver that is said to be in use, */
    uint32_t module_vendor; /* and whose GPUs it serves */
    struct icd *icd;        /* the file whose content may follow */
    bool has_speaker, quotes_clinfo, lists_loader, lists_dev_name;
    bool has_two_releases;           /* of one driver, or of the kernel */
    bool release_works, layer_works; /* some release is said to; one of a driver or the kernel */
    bool has_loader, has_error, has_add_on, means_integrated;
    bool has_two_cards, has_zluda, doubles_fail;
    char failing_release[8];  /* the latest that was named, if it is a driver's or the kernel's */
    bool ends_without_device; /* the last line of output is an error -1 */
    char groups[1024];        /* the user's, between spaces */
};

/* listing.c. The first two return NULL if there are too many. */
struct platform_facts *listing_add_platform(struct listing *listing, const char *name);
struct device_facts *listing_add_device(struct listing *listing, struct platform_facts *platform);
/* Keeps it if it has the most GPUs so far, and empties it. */
void listing_close(struct paste *paste, struct listing *listing);
/* Puts the best into the snapshot. */
void listings_finish(struct paste *paste);

/* Whether the line was clinfo's, and tells nothing else. */
bool clinfo_read_line(struct paste *paste, const struct line *line);
void clinfo_finish(struct paste *paste);
/* hashcat, darktable, BOINC, llama.cpp and others. */
void tools_read_line(struct paste *paste, const struct line *line);
void tools_finish(struct paste *paste);
/* lspci, rocminfo, nvidia-smi, the kernel's log and the names of cards. */
void gpus_read_line(struct paste *paste, const struct line *line);
void gpus_compare_board(struct paste *paste, const struct line *line);
void gpus_finish(struct paste *paste);
/* The distribution, versions, variables, .icd files, device nodes and groups. */
void system_read_line(struct paste *paste, const struct line *line);
void system_finish(struct paste *paste);
/* What people and programs say happens, and where. */
void clues_read_line(struct paste *paste, const struct line *line);
void clues_finish(struct paste *paste);
