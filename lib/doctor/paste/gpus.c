/* The GPUs of a paste. Tools' listings are taken as they are. A card that is only spoken of counts
 * if no listing has one that it could be. */
#include "doctor/paste/readers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AMD PCI_VENDOR_AMD
#define INTEL PCI_VENDOR_INTEL
#define NVIDIA PCI_VENDOR_NVIDIA
#define CUDA_HINT " cuda &!require|compatible|no cuda|not detected"
#define HEX_DIGITS "0123456789abcdef"

/* A series, followed by a number in a range unless that is 0. The first that fits counts. */
static const struct model {
    const char *series, *title;
    unsigned first, last;
    uint32_t vendor_id;
    const char *chip;
} models[] = {
    {" rx", "RX ", 455, 640, AMD, "gfx803"},
    {" rx", "RX ", 5300, 5500, AMD, "gfx1012"},
    {" rx", "RX ", 5600, 5700, AMD, "gfx1010"},
    {" rx", "RX ", 6300, 6550, AMD, "gfx1034"},
    {" rx", "RX ", 6600, 6650, AMD, "gfx1032"},
    {" rx", "RX ", 6700, 6750, AMD, "gfx1031"},
    {" rx", "RX ", 6800, 6950, AMD, "gfx1030"},
    {" rx", "RX ", 7600, 7650, AMD, "gfx1102"},
    {" rx", "RX ", 7700, 7800, AMD, "gfx1101"},
    {" rx", "RX ", 7900, 7900, AMD, "gfx1100"},
    {" rx", "RX ", 9060, 9060, AMD, "gfx1200"},
    {" rx", "RX ", 9070, 9070, AMD, "gfx1201"},
    {" r9", "R9 ", 270, 280, AMD, "gfx601"},
    {" r9", "R9 ", 285, 285, AMD, "gfx802"},
    {" r9", "R9 ", 380, 380, AMD, "gfx802"},
    {" r9", "R9 ", 290, 295, AMD, "gfx701"},
    {" r9", "R9 ", 390, 390, AMD, "gfx701"},
    {" r9 fury", "R9 Fury", 0, 0, AMD, "gfx803"},
    {" r9 nano", "R9 Nano", 0, 0, AMD, "gfx803"},
    {" r7", "R7 ", 240, 250, AMD, "gfx602"},
    {" r7", "R7 ", 260, 260, AMD, "gfx704"},
    {" r7", "R7 ", 360, 360, AMD, "gfx704"},
    {" r7", "R7 ", 370, 370, AMD, "gfx601"},
    {" hd", "Radeon HD ", 7790, 7790, AMD, "gfx704"},
    {" hd", "Radeon HD ", 7730, 7990, AMD, "gfx601"},
    {" radeon hd", "Radeon HD ", 2000, 7690, AMD, AMD_OBSOLETE},
    {" ati radeon", "Radeon HD ", 2000, 4990, AMD, AMD_OBSOLETE},
    {" wx", "Radeon Pro WX ", 2100, 7100, AMD, "gfx803"},
    {" vega", "RX Vega ", 56, 64, AMD, "gfx900"},
    {" vega", "Radeon Vega ", 3, 8, AMD, "gfx902"},
    {" vega frontier", "Vega Frontier Edition", 0, 0, AMD, "gfx900"},
    {" radeon vii", "Radeon VII", 0, 0, AMD, "gfx906"},
    {" radeon 680m", "Radeon 680M", 0, 0, AMD, "gfx1035"},
    {" 780m", "Radeon 780M", 0, 0, AMD, "gfx1103"},
    {" 890m", "Radeon 890M", 0, 0, AMD, "gfx1150"},
    {" 8060s", "Radeon 8060S", 0, 0, AMD, "gfx1151"},
    {" 760m", "Radeon 760M", 0, 0, AMD, "gfx1103"},
    {" instinct mi", "Instinct MI", 50, 60, AMD, "gfx906"},
    {" gtx", "GeForce GTX ", 200, 1660, NVIDIA, ""},
    {" rtx", "RTX ", 2000, 8000, NVIDIA, ""},
    {" gt", "GeForce GT ", 200, 1030, NVIDIA, ""},
    {" titan ", "TITAN", 0, 0, NVIDIA, ""},
    {" geforce", "GeForce", 0, 0, NVIDIA, ""},
    {" quadro", "Quadro", 0, 0, NVIDIA, ""},
    {" tesla ", "Tesla", 0, 0, NVIDIA, ""},
    {" arc a", "Arc A", 310, 770, INTEL, INTEL_ALCHEMIST},
    {" a", "Arc A", 750, 770, INTEL, INTEL_ALCHEMIST},
    {" a", "Arc A", 380, 380, INTEL, INTEL_ALCHEMIST},
    {" b", "Arc B", 570, 580, INTEL, INTEL_XE2},
    {" arc b", "Arc B", 570, 770, INTEL, INTEL_XE2},
    {" lunar lake", "Lunar Lake GPU", 0, 0, INTEL, INTEL_XE2},
    {" meteor lake", "Meteor Lake GPU", 0, 0, INTEL, INTEL_METEOR_LAKE},
    {" hd graphics", "HD Graphics ", 2000, 5200, INTEL, INTEL_OBSOLETE},
    {" hd graphics", "HD Graphics ", 400, 6000, INTEL, INTEL_LEGACY},
    {" intel hd", "HD Graphics ", 2000, 5200, INTEL, INTEL_OBSOLETE},
    {" intel hd", "HD Graphics ", 400, 6000, INTEL, INTEL_LEGACY},
    {" 2nd generation core", "Sandy Bridge GPU", 0, 0, INTEL, INTEL_OBSOLETE},
    {"/3rd gen core processor", "Ivy Bridge GPU", 0, 0, INTEL, INTEL_OBSOLETE},
    {" 3rd gen core processor", "Ivy Bridge GPU", 0, 0, INTEL, INTEL_OBSOLETE},
    {" 4th gen core processor", "Haswell GPU", 0, 0, INTEL, INTEL_OBSOLETE},
    {" uhd graphics", "UHD Graphics ", 600, 630, INTEL, INTEL_LEGACY},
    {" uhd", "UHD Graphics ", 600, 630, INTEL, INTEL_LEGACY},
    {" uhd graphics", "UHD Graphics ", 710, 770, INTEL, ""},
    {" uhd", "UHD Graphics ", 710, 770, INTEL, ""},
    {" iris plus", "Iris Plus", 0, 0, INTEL, INTEL_LEGACY},
    {" iris xe", "Iris Xe", 0, 0, INTEL, ""},
    {" polaris", "Polaris card", 0, 0, AMD, "gfx803"},
};

/* What names only a maker, or a processor. It counts if nothing else names a GPU. */
static const struct {
    const char *pattern;
    uint32_t vendor_id;
    const char *chip;
} hints[] = {
    {"nvidia|nvidea|nvenc&!require|compatible|no cuda|not detected", NVIDIA, ""},
    {" radeon| amdgpu|amd gpu|amd card|amd graphics|vega graphics| apu |amd igpu|amd video", AMD,
     ""},
    {CUDA_HINT, NVIDIA, ""},
    {"haswell|ivy bridge|ivybridge|sandy bridge|bay trail|baytrail|atom e38|atom z37| j1900| gen7|"
     " gen 7| core-2| core-3| core-4&!pthread|cpu-",
     INTEL, INTEL_OBSOLETE},
    {"broadwell|skylake|kaby lake|kabylake|coffee lake|coffeelake|comet lake|whiskey lake|"
     "gemini lake|apollo lake|jasper lake|elkhart|ice lake| gen9| gen 9| gen8| gen11| core-5|"
     " core-6| core-7| core-8| core-9| core-10| 6th gen| 7th gen| 8th gen| 9th gen| 10th gen| "
     "j3355| j3455| j41| j50| n5095| n5105| n6005&!pthread|cpu-",
     INTEL, INTEL_LEGACY},
    {"alder lake-n| n95 | n97 | n100 | n200 | n305 ", INTEL, INTEL_ALDER_LAKE_N},
    {"tiger lake|tigerlake|rocket lake|alder lake|alderlake|raptor lake|arrow lake| n150 |"
     " 11th gen| 12th gen| 13th gen| 14th gen| core-11| core-12| core-13| core-14|core "
     "ultra&!pthread|cpu-",
     INTEL, ""},
    {"intel gpu|intel igpu|intel graphics|intel integrated|intel's opencl|intel arc| qsv|"
     "quick sync| i915|ihd_drv|intel ihd| xe graphics|intel hd|intel uhd|intel iris|opencl-intel",
     INTEL, ""},
};

/* Spells "i5-8400" as "core-8400", so that its first digits tell the generation. */
static void spell_processors(const char *words, char *spelled, size_t size)
{
    text_store(spelled, size, words);
    for (const char *at = words; (at = strstr(at, " i")); at++) {
        if (!at[2] || !strchr("3579", at[2]) || !at[3] || !strchr("- ", at[3]) ||
            strspn(at + 4, "0123456789") < 4)
            continue;
        snprintf(spelled, size, " core-%.2s %s", at + 4, words);
        return;
    }
}

static bool fits(const struct model *model, const char *words, unsigned long *number)
{
    for (const char *at = words; (at = text_after(at, model->series));) {
        const char *digits = at + (*at == ' ' || *at == '-');
        *number = model->last && ascii_is_digit(*digits) ? strtoul(digits, NULL, 10) : 0;
        if (*number >= model->first && *number <= model->last)
            return true;
    }
    /* People leave the RX out of "Radeon 6900XT". */
    for (const char *at = words; strcmp(model->series, " rx") == 0 && (at = strchr(at, ' '));
         at++) {
        const char *end = at + 1 + strspn(at + 1, "0123456789");
        *number = end > at + 1 ? strtoul(at + 1, NULL, 10) : 0;
        if (*number >= model->first && *number <= model->last &&
            (text_starts(end + (*end == ' '), "xt") ||
             (at - words >= 6 && text_starts(at - 6, "radeon") && *number >= 5000)))
            return true;
    }
    return false;
}

/* The first model of that vendor that the words name. */
static bool find_model(const char *words, uint32_t vendor_id, struct gpu_facts *gpu)
{
    unsigned long number;
    for (const struct model *model = models; model < models + COUNT_OF(models); model++) {
        if (model->vendor_id != vendor_id || !fits(model, words, &number))
            continue;
        gpu->pci.vendor_id = vendor_id;
        gpu->integrated = vendor_id == INTEL && !text_starts(model->title, "Arc");
        STORE(gpu->gfx, model->chip);
        snprintf(gpu->name, sizeof gpu->name, "%s%.0lu", model->title, number);
        return true;
    }
    return false;
}

/* By a gfx target, or by a code name such as Ellesmere or Navi 22. */
static const struct chip *find_chip(const char *words)
{
    const struct chip *chip = amd_chip_with_id(0);
    for (const char *at = words; *at && !*chip->gfx; at += strspn(at, " /:")) {
        size_t length = strcspn(at, " /:");
        char word[16];
        if (text_starts(at, "navi ") || text_starts(at, "vega 20"))
            snprintf(word, sizeof word, "%.4s%.2s", at, at + strlen("navi "));
        else
            STORE_PART(word, at, text_starts(at, "gfx") ? 3 + strspn(at + 3, HEX_DIGITS) : length);
        if (length >= 4 && length < 64)
            chip = text_starts(word, "gfx") ? amd_chip_with_gfx(word)
                                            : amd_chip_with_alias(word, strlen(word));
        at += length;
    }
    return chip;
}

/* "1002:67df" or "0x1002:0x67DF"; 0 if there is none. */
static uint32_t find_id(const char *words, uint32_t vendor_id)
{
    char mark[8];
    snprintf(mark, sizeof mark, "%04x:", vendor_id);
    const char *id = text_after(words, mark);
    id = id && text_starts(id, "0x") ? id + 2 : id;
    return id && strspn(id, HEX_DIGITS) == 4 ? (uint32_t)strtoul(id, NULL, 16) : 0;
}

static struct gpu_facts *add_gpu(struct snapshot *snapshot, const struct gpu_facts *gpu)
{
    for (struct gpu_facts *known = snapshot->gpus; known < snapshot->gpus + snapshot->gpu_count;
         known++) {
        bool placed = known->pci.address[0] && gpu->pci.address[0];
        if (placed ? strcmp(known->pci.address, gpu->pci.address) == 0
                   : known->pci.vendor_id == gpu->pci.vendor_id && chip_of(known) == chip_of(gpu))
            return known;
    }
    if (snapshot->gpu_count == MAX_PCI_GPUS)
        return NULL;
    snapshot->gpus[snapshot->gpu_count] = *gpu;
    return &snapshot->gpus[snapshot->gpu_count++];
}

static void read_lspci(struct paste *paste, const struct line *line)
{
    const char *words = line->words, *start = words + 1;
    struct gpu_facts gpu = {0};
    uint32_t vendor_id = text_matches(words, "amd/ati|advanced micro") ? AMD
                         : strstr(words, "nvidia")                     ? NVIDIA
                         : strstr(words, "intel")                      ? INTEL
                                                                       : 0;
    paste->gpu = NULL;
    if (!vendor_id)
        return;
    gpu.integrated = vendor_id == INTEL;
    find_model(words, vendor_id, &gpu);
    gpu.pci.vendor_id = vendor_id;
    gpu.pci.device_id = find_id(words, vendor_id);
    if (vendor_id == AMD && *find_chip(words)->gfx)
        STORE(gpu.gfx, find_chip(words)->gfx);
    size_t length = strspn(start, HEX_DIGITS ":.");
    if (length == strlen("03:00.0") || length == strlen("0000:03:00.0"))
        snprintf(gpu.pci.address, sizeof gpu.pci.address, "%s%.*s", length < 8 ? "0000:" : "",
                 (int)length, start);
    paste->gpu = add_gpu(paste->snapshot, &gpu);
}

/* lspci names the modules that could serve a card after the one that does, if one does. */
static void read_binding(struct paste *paste, const struct line *line)
{
    const char *driver = text_after(line->words, "kernel driver in use: ");
    if (driver)
        STORE_PART(paste->gpu->pci.kernel_driver, driver, strcspn(driver, " "));
    else if (strstr(line->words, "kernel modules: "))
        paste->gpu->unbound = !paste->gpu->pci.kernel_driver[0];
    else if (line->is_command || text_matches(line->words, "audio device| bridge|controller"))
        paste->gpu = NULL;
}

/* ROCm takes a board's name from its PCI id, but its target from an override if there is one. */
void gpus_compare_board(struct paste *paste, const struct line *line)
{
    struct gpu_facts named = {0};
    bool is_board = text_matches(line->words, "board name|marketing name");
    const char *target = text_after(line->words, " name: gfx");
    target = target ? target : text_after(line->words, "device name gfx");
    if (is_board)
        STORE(paste->board_target,
              find_model(line->words, AMD, &named) && named.gfx[0] == 'g' ? named.gfx : "");
    else if (target)
        snprintf(paste->stated_target, sizeof paste->stated_target, "gfx%.*s",
                 (int)size_min(strspn(target, HEX_DIGITS), 8), target);
    if (text_starts(line->text, "Agent ") || line->is_command)
        paste->halves = 0;
    paste->halves |= is_board ? 1 : target ? 2 : 0;
    if (paste->halves != 3)
        return;
    /* The last digit may differ within a family, and between the makers' lists. */
    size_t length = strlen(paste->board_target);
    if (length && paste->stated_target[0] &&
        strncmp(paste->board_target, paste->stated_target, length - 1) != 0)
        paste->snapshot->clues[CLUE_DISGUISED] = true;
    paste->halves = 0;
    paste->board_target[0] = paste->stated_target[0] = '\0';
}

static void read_rocminfo(struct paste *paste, const struct line *line)
{
    const char *gfx = text_starts(line->text, "Name: gfx") ? line->text + strlen("Name: ") : NULL;
    if (gfx) {
        struct gpu_facts gpu = {.pci.vendor_id = AMD};
        STORE_PART(gpu.gfx, gfx, strcspn(gfx, " :"));
        if ((paste->gpu = add_gpu(paste->snapshot, &gpu)))
            paste->gpu->in_kfd = true;
    } else if (text_starts(line->text, "Agent ")) {
        paste->gpu = NULL;
    } else if (paste->gpu && text_starts(line->text, "Marketing Name: ")) {
        STORE(paste->gpu->name, text_after(line->text, ": "));
    }
}

/* "on the xe driver", inxi's "driver: i915" and lshw's "driver=radeon". */
static void read_spoken_binding(struct paste *paste, const char *words)
{
    static const char *const modules[] = {"xe", "i915", "radeon", "nouveau"};
    static const char *const forms[][2] = {
        {"driver: ", " "},   {"driver=", " "},     {"bound to ", " "}, {"the ", " kernel "},
        {"the ", " driver"}, {"the ", " module "}, {"in use: ", " "},
    };
    if (!text_matches(words, "driver|bound|module&!blacklist| not |instead"))
        return;
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        for (size_t j = 0; j < COUNT_OF(forms); j++) {
            char phrase[32];
            snprintf(phrase, sizeof phrase, "%s%s%s", forms[j][0], modules[i], forms[j][1]);
            if (strstr(words, phrase)) {
                paste->module = modules[i];
                paste->module_vendor = i < 2 ? INTEL : i == 2 ? AMD : NVIDIA;
            }
        }
    }
}

static void mention(struct paste *paste, const struct gpu_facts *gpu)
{
    EACH_OF (gpu_facts, known, paste->mentions, paste->mention_count)
        if (strcmp(known->name, gpu->name) == 0 && chip_of(known) == chip_of(gpu))
            return;
    if (paste->mention_count < MAX_MENTIONS)
        paste->mentions[paste->mention_count++] = *gpu;
}

/* A Ryzen whose number ends in G, U or H has graphics, which up to the 5000s are Vega. */
static void read_ryzen(struct paste *paste, const char *words)
{
    const char *at = text_after(words, "ryzen ");
    for (int i = 0; i < 2 && at && strspn(at, "0123456789") != 4; i++)
        at = text_after(at, " ");
    if (!at || strspn(at, "0123456789") != 4 || !at[4] || !strchr("guh", at[4]))
        return;
    struct gpu_facts gpu = {.pci.vendor_id = AMD, .integrated = true};
    STORE(gpu.gfx, *at < '4' ? "gfx902" : *at < '6' ? "gfx90c" : "");
    paste->ryzen = gpu;
}

static void read_mentions(struct paste *paste, const char *words)
{
    static const uint32_t vendors[] = {AMD, NVIDIA, INTEL};
    if (text_matches(words, "previous|old card|friend|another machine|other machine|used to have|"
                            " require| supported gpus|amdgpu_targets|processor:"))
        return;
    /* "From an RX 570 to an RX 6600" */
    const char *from = text_after(words, " from a"), *to = from ? strstr(from, " to a") : NULL;
    from = text_after(words, "replac");
    to = to || !from ? to : strstr(from, " with a");
    for (size_t i = 0; i < COUNT_OF(vendors); i++) {
        struct gpu_facts gpu = {0};
        if (find_model(to ? to : words, vendors[i], &gpu))
            mention(paste, &gpu);
    }
    read_ryzen(paste, words);
    char spelled[LINE_BYTES + 16];
    spell_processors(words, spelled, sizeof spelled);
    for (size_t i = 0; i < COUNT_OF(hints); i++)
        if (!(paste->hints >> i & 1) && text_matches(spelled, hints[i].pattern))
            paste->hints |= 1U << i;
    paste->means_integrated |=
        text_matches(words, "igpu|integrated|laptop|onboard|on-board| nuc|openvino|vaapi");
    struct gpu_facts gpu = {.pci = {.vendor_id = AMD, .device_id = find_id(words, AMD)}};
    if (!gpu.pci.device_id && text_matches(words, "gfx|amd|radeon|drm|gpu"))
        STORE(gpu.gfx, find_chip(words)->gfx);
    if (*chip_of(&gpu)->gfx)
        mention(paste, &gpu);
}

void gpus_read_line(struct paste *paste, const struct line *line)
{
    if (text_matches(line->words, "vga compatible controller|display controller|3d controller")) {
        read_lspci(paste, line);
        return;
    }
    paste->has_zluda |= text_matches(line->words, "zluda");
    read_rocminfo(paste, line);
    if (paste->gpu)
        read_binding(paste, line);
    if (!paste->gpu)
        read_spoken_binding(paste, line->words);
    read_mentions(paste, line->words);
}

/* One that names a chip and a model is the most telling, and a card more than an integrated GPU. */
static const struct gpu_facts *best_mention(const struct paste *paste, uint32_t vendor_id)
{
    const struct gpu_facts *best = NULL;
    int best_rank = -1;
    EACH_OF (gpu_facts, gpu, paste->mentions, paste->mention_count) {
        bool has_chip = gpu->gfx[0] || gpu->pci.device_id;
        int rank = 4 * has_chip + 2 * (gpu->name[0] != '\0') + !chip_is_integrated(gpu);
        if (gpu->pci.vendor_id == vendor_id && rank > best_rank) {
            best = gpu;
            best_rank = rank;
        }
    }
    return best;
}

static void adopt_mention(struct snapshot *snapshot, const struct gpu_facts *spoken)
{
    for (struct gpu_facts *gpu = snapshot->gpus; gpu < snapshot->gpus + snapshot->gpu_count;
         gpu++) {
        if (gpu->pci.vendor_id != spoken->pci.vendor_id ||
            (spoken->gfx[0] && chip_is_integrated(gpu) && !chip_is_integrated(spoken)))
            continue;
        if (!gpu->gfx[0] && !gpu->pci.device_id)
            STORE(gpu->gfx, spoken->gfx);
        return;
    }
    add_gpu(snapshot, spoken);
}

static void adopt_hint(struct paste *paste)
{
    struct snapshot *snapshot = paste->snapshot;
    const bool *clues = snapshot->clues;
    bool names_intel = paste->hints >> (COUNT_OF(hints) - 1);
    /* A processor's name tells of its graphics only to someone who means to use them. */
    bool uses_intel =
        clues[CLUE_HAS_INTEL] || clues[CLUE_HAS_BEIGNET] || paste->means_integrated || names_intel;
    /* On its own, clinfo's output tells of no complaint, and its strings name makers too. */
    if (snapshot->gpu_count || clues[CLUE_HAS_NO_GPU] ||
        (snapshot->source != SOURCE_TEXT && snapshot->platform_count && !clues[CLUE_COMPLAINT]))
        return;
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        if (!(paste->hints >> i & 1) || (hints[i].vendor_id == INTEL && !uses_intel) ||
            (hints[i].vendor_id == NVIDIA && (clues[CLUE_HAS_ROCM] || paste->has_zluda)) ||
            (names_intel && strcmp(hints[i].pattern, CUDA_HINT) == 0))
            continue;
        struct gpu_facts gpu = {.pci.vendor_id = hints[i].vendor_id};
        STORE(gpu.gfx, hints[i].chip);
        add_gpu(snapshot, &gpu);
        return;
    }
    if (paste->ryzen.pci.vendor_id)
        add_gpu(snapshot, &paste->ryzen);
}

void gpus_finish(struct paste *paste)
{
    static const uint32_t vendors[] = {AMD, NVIDIA, INTEL};
    struct snapshot *snapshot = paste->snapshot;
    snapshot_adopt_gpus(snapshot);
    for (size_t i = 0; i < COUNT_OF(vendors); i++)
        if (best_mention(paste, vendors[i]))
            adopt_mention(snapshot, best_mention(paste, vendors[i]));
    adopt_hint(paste);
    for (struct gpu_facts *gpu = snapshot->gpus; gpu < snapshot->gpus + snapshot->gpu_count;
         gpu++) {
        if (paste->module && gpu->pci.vendor_id == paste->module_vendor &&
            !gpu->pci.kernel_driver[0])
            STORE(gpu->pci.kernel_driver, paste->module);
    }
    snapshot_adopt_gpus(snapshot);
}
