/* The saved form of a snapshot. One table of fields drives both writing and reading. */
#include "doctor/snapshot.h"

#include "base/json.h"
#include "base/json_parse.h"
#include "base/sizes.h"
#include "base/text.h"
#include "doctor/redact.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define MAX_VALUES_MIB 32

#define MARKER "clinfer_snapshot"

enum field_kind {
    FIELD_TEXT,  /* may hold a private name */
    FIELD_WORD,  /* cannot, and must survive a host that is called "fedora" */
    FIELD_GROUP, /* is left out unless it is a well-known one: its number says as much */
    FIELD_FLAG,
    FIELD_NUMBER,
    FIELD_ENUM,
};

struct field {
    const char *key;
    enum field_kind kind;
    size_t offset, size;
    const char *const *names; /* of an enum's values, ending with NULL */
};

#define MEMBER(member) offsetof(RECORD, member), sizeof(((RECORD *)0)->member)
/* clang-format off */
#define TEXT(key, member) {key, FIELD_TEXT, MEMBER(member), NULL}
#define WORD(key, member) {key, FIELD_WORD, MEMBER(member), NULL}
#define GROUP(key, member) {key, FIELD_GROUP, MEMBER(member), NULL}
#define FLAG(key, member) {key, FIELD_FLAG, MEMBER(member), NULL}
#define NUMBER(key, member) {key, FIELD_NUMBER, MEMBER(member), NULL}
#define ENUM(key, member, names) {key, FIELD_ENUM, MEMBER(member), names}

static const char *const sources[] = {
    [SOURCE_HOST] = "host", [SOURCE_CLINFO] = "clinfo", [SOURCE_CLINFO_LIST] = "clinfo-list",
    [SOURCE_TEXT] = "text", NULL};
static const char *const sandboxes[] = {
    [SANDBOX_NONE] = "none", [SANDBOX_DOCKER] = "docker", [SANDBOX_PODMAN] = "podman",
    [SANDBOX_CONTAINER] = "container", [SANDBOX_FLATPAK] = "flatpak", [SANDBOX_SNAP] = "snap", NULL};
static const char *const node_states[] = {
    [NODE_MISSING] = "missing", [NODE_OPENS] = "opens", [NODE_DENIED] = "denied",
    [NODE_BLOCKED] = "blocked", [NODE_FAILS] = "fails",
    [NODE_UNTRIED] = "untried", NULL};
static const char *const loader_kinds[] = {
    [LOADER_NONE] = "none", [LOADER_OCL_ICD] = "ocl-icd", [LOADER_KHRONOS] = "khronos", NULL};
static const char *const icd_states[] = {
    [ICD_NOT_STARTED] = "not-started", [ICD_WORKS] = "works", [ICD_FILE_UNREADABLE] = "unreadable",
    [ICD_FILE_EMPTY] = "empty", [ICD_LOAD_FAILED] = "load-failed",
    [ICD_NOT_A_DRIVER] = "not-a-driver", [ICD_NO_PLATFORM] = "no-platform",
    [ICD_DUPLICATE] = "duplicate", [ICD_CRASHED] = "crashed", [ICD_HUNG] = "hung",
    [ICD_WITHHELD] = "withheld", NULL};
static const char *const device_types[] = {
    [DEVICE_OTHER] = "other", [DEVICE_CPU] = "cpu", [DEVICE_GPU] = "gpu", NULL};
static const char *const stages[] = {
    [SELFTEST_OPEN] = "open", [SELFTEST_BUILD] = "build", [SELFTEST_RUN] = "run",
    [SELFTEST_GEMM] = "gemm", NULL};
static const char *const outcomes[] = {
    [SELFTEST_PASSED] = "passed", [SELFTEST_FAILED] = "failed", [SELFTEST_WRONG] = "wrong",
    [SELFTEST_CRASHED] = "crashed", [SELFTEST_HUNG] = "hung", NULL};
static const char *const path_kinds[] = {
    [PATH_NONE] = "nothing", [PATH_FILE] = "file", [PATH_DIRECTORY] = "directory", NULL};
/* clang-format on */

#define RECORD struct snapshot
static const struct field top_fields[] = {ENUM("source", source, sources), {0}};
static const struct field system_fields[] = {
    WORD("name", system.name),
    WORD("id", system.id),
    WORD("like", system.like),
    WORD("release", system.release),
    TEXT("kernel", system.kernel),
    FLAG("assumed", system.assumed),
    ENUM("sandbox", system.sandbox, sandboxes),
    FLAG("needs_no_sudo", system.needs_no_sudo),
    FLAG("selinux_enforcing", system.selinux_enforcing),
    FLAG("kernel_log_read", system.kernel_log_read),
    FLAG("has_kfd_topology", system.has_kfd_topology),
    FLAG("has_nvidia_uvm", system.has_nvidia_uvm),
    {0},
};
static const struct field loader_fields[] = {
    ENUM("kind", loader.loader.kind, loader_kinds),
    TEXT("path", loader.loader.path),
    TEXT("problem", loader.loader.problem),
    TEXT("vendor_directory", loader.loader.vendor_directory),
    FLAG("reads_vendors", loader.loader.reads_vendors),
    FLAG("reads_filenames", loader.loader.reads_filenames),
    FLAG("reads_vendor_path", loader.loader.reads_vendor_path),
    TEXT("system_path", loader.system_path),
    FLAG("has_unversioned_name", loader.has_unversioned_name),
    FLAG("lacks_opencl_3", loader.lacks_opencl_3),
    FLAG("joint_tried", loader.joint_tried),
    ENUM("joint_outcome", loader.joint_outcome, outcomes),
    TEXT("joint_problem", loader.joint_problem),
    WORD("joint_platforms", loader.joint_platforms),
    {0},
};
static const struct field software_fields[] = {
    WORD("mesa", software.mesa),
    FLAG("mesa_removed", software.mesa_removed),
    WORD("rocm", software.rocm),
    WORD("intel", software.intel),
    WORD("clblast", software.clblast),
    TEXT("clblast_problem", software.clblast_problem),
    WORD("nvidia_module", software.nvidia_module),
    WORD("nvidia_library", software.nvidia_library),
    TEXT("nvidia_path", software.nvidia_path),
    TEXT("amd_libdrm_path", software.amd_libdrm_path),
    FLAG("has_libclc_spirv", software.has_libclc_spirv),
    FLAG("has_libclc_headers", software.has_libclc_headers),
    WORD("libclc_targets", software.libclc_targets),
    {0},
};
static const struct field program_fields[] = {
    TEXT("name", program.name),
    TEXT("unit", program.unit),
    TEXT("user", program.user),
    TEXT("application", program.application),
    FLAG("examined", program.examined),
    FLAG("traced", program.traced),
    FLAG("has_variables", program.has_variables),
    FLAG("is_user_unit", program.is_user_unit),
    ENUM("sandbox", program.sandbox, sandboxes),
    TEXT("loader", program.loader),
    TEXT("vendor_directory", program.vendor_directory),
    WORD("wanted_loader", program.wanted_loader),
    TEXT("icd_files", program.icd_files),
    TEXT("drivers", program.drivers),
    WORD("closed_node", program.closed_node),
    ENUM("node_state", program.node_state, node_states),
    WORD("restrictions", program.restrictions),
    WORD("unseen", program.unseen),
    {0},
};
static const struct field clue_fields[] = {
    FLAG("platforms_listed", clues[CLUE_PLATFORMS_LISTED]),
    FLAG("icds_listed", clues[CLUE_ICDS_LISTED]),
    FLAG("no_platform", clues[CLUE_NO_PLATFORM]),
    FLAG("no_gpu", clues[CLUE_NO_GPU]),
    FLAG("one_of_two", clues[CLUE_ONE_OF_TWO]),
    FLAG("found_again", clues[CLUE_FOUND_AGAIN]),
    FLAG("driver_current", clues[CLUE_DRIVER_CURRENT]),
    FLAG("only_others", clues[CLUE_ONLY_OTHERS]),
    FLAG("on_topic", clues[CLUE_ON_TOPIC]),
    FLAG("complaint", clues[CLUE_COMPLAINT]),
    FLAG("crashes", clues[CLUE_CRASHES]),
    FLAG("hangs", clues[CLUE_HANGS]),
    FLAG("segfault", clues[CLUE_SEGFAULT]),
    FLAG("in_llvm", clues[CLUE_IN_LLVM]),
    FLAG("uses_opengl", clues[CLUE_USES_OPENGL]),
    FLAG("fails_at_work", clues[CLUE_FAILS_AT_WORK]),
    FLAG("wrong_results", clues[CLUE_WRONG_RESULTS]),
    FLAG("listed_twice", clues[CLUE_LISTED_TWICE]),
    FLAG("wrong_device", clues[CLUE_WRONG_DEVICE]),
    FLAG("took_cpu", clues[CLUE_TOOK_CPU]),
    FLAG("has_device", clues[CLUE_HAS_DEVICE]),
    FLAG("disguised", clues[CLUE_DISGUISED]),
    FLAG("wants_cpu", clues[CLUE_WANTS_CPU]),
    FLAG("has_no_gpu", clues[CLUE_HAS_NO_GPU]),
    FLAG("buffer_limit", clues[CLUE_BUFFER_LIMIT]),
    FLAG("long_kernel", clues[CLUE_LONG_KERNEL]),
    FLAG("small_memory", clues[CLUE_SMALL_MEMORY]),
    FLAG("build_fails", clues[CLUE_BUILD_FAILS]),
    FLAG("empty_build_log", clues[CLUE_EMPTY_BUILD_LOG]),
    FLAG("compiler_speaks", clues[CLUE_COMPILER_SPEAKS]),
    FLAG("every_program", clues[CLUE_EVERY_PROGRAM]),
    FLAG("program_has_gpu", clues[CLUE_PROGRAM_HAS_GPU]),
    FLAG("refused", clues[CLUE_REFUSED]),
    FLAG("no_opencl_in_it", clues[CLUE_NO_OPENCL_IN_IT]),
    FLAG("built_without", clues[CLUE_BUILT_WITHOUT]),
    FLAG("needs_fp16", clues[CLUE_NEEDS_FP16]),
    FLAG("stalls", clues[CLUE_STALLS]),
    FLAG("needs_fp64", clues[CLUE_NEEDS_FP64]),
    FLAG("no_dev_name", clues[CLUE_NO_DEV_NAME]),
    FLAG("loader_fails", clues[CLUE_LOADER_FAILS]),
    FLAG("dev_name_fails", clues[CLUE_DEV_NAME_FAILS]),
    FLAG("lacks_library", clues[CLUE_LACKS_LIBRARY]),
    FLAG("loader_variable", clues[CLUE_LOADER_VARIABLE]),
    FLAG("sdk_script", clues[CLUE_SDK_SCRIPT]),
    FLAG("sdk_loader", clues[CLUE_SDK_LOADER]),
    FLAG("second_folder", clues[CLUE_SECOND_FOLDER]),
    FLAG("rocm_clinfo", clues[CLUE_ROCM_CLINFO]),
    FLAG("rocminfo_works", clues[CLUE_ROCMINFO_WORKS]),
    FLAG("empty_platform", clues[CLUE_EMPTY_PLATFORM]),
    FLAG("works_outside", clues[CLUE_WORKS_OUTSIDE]),
    FLAG("something_works", clues[CLUE_SOMETHING_WORKS]),
    FLAG("fails_outside", clues[CLUE_FAILS_OUTSIDE]),
    FLAG("works_as_root", clues[CLUE_WORKS_AS_ROOT]),
    FLAG("other_user_works", clues[CLUE_OTHER_USER_WORKS]),
    FLAG("root_cures", clues[CLUE_ROOT_CURES]),
    FLAG("fails_as_root", clues[CLUE_FAILS_AS_ROOT]),
    FLAG("in_groups", clues[CLUE_IN_GROUPS]),
    FLAG("lacks_groups", clues[CLUE_LACKS_GROUPS]),
    FLAG("only_video_group", clues[CLUE_ONLY_VIDEO_GROUP]),
    FLAG("service", clues[CLUE_SERVICE]),
    FLAG("strict_unit", clues[CLUE_STRICT_UNIT]),
    FLAG("selinux", clues[CLUE_SELINUX]),
    FLAG("conda", clues[CLUE_CONDA]),
    FLAG("conda_bridged", clues[CLUE_CONDA_BRIDGED]),
    FLAG("bundled", clues[CLUE_BUNDLED]),
    FLAG("word_size", clues[CLUE_WORD_SIZE]),
    FLAG("from_desktop", clues[CLUE_FROM_DESKTOP]),
    FLAG("remote", clues[CLUE_REMOTE]),
    FLAG("read_only_home", clues[CLUE_READ_ONLY_HOME]),
    FLAG("wsl", clues[CLUE_WSL]),
    FLAG("virtual_machine", clues[CLUE_VIRTUAL_MACHINE]),
    FLAG("desktop_guest", clues[CLUE_DESKTOP_GUEST]),
    FLAG("lesser_slot", clues[CLUE_LESSER_SLOT]),
    FLAG("small_bar", clues[CLUE_SMALL_BAR]),
    FLAG("after_suspend", clues[CLUE_AFTER_SUSPEND]),
    FLAG("after_upgrade", clues[CLUE_AFTER_UPGRADE]),
    FLAG("driver_upgraded", clues[CLUE_DRIVER_UPGRADED]),
    FLAG("no_reboot", clues[CLUE_NO_REBOOT]),
    FLAG("worked_before", clues[CLUE_WORKED_BEFORE]),
    FLAG("older_works", clues[CLUE_OLDER_WORKS]),
    FLAG("restart_cures", clues[CLUE_RESTART_CURES]),
    FLAG("secure_boot", clues[CLUE_SECURE_BOOT]),
    FLAG("uses_dkms", clues[CLUE_USES_DKMS]),
    FLAG("powered_off", clues[CLUE_POWERED_OFF]),
    FLAG("module_fails", clues[CLUE_MODULE_FAILS]),
    FLAG("cuda_works", clues[CLUE_CUDA_WORKS]),
    FLAG("video_works", clues[CLUE_VIDEO_WORKS]),
    FLAG("nodes_passed", clues[CLUE_NODES_PASSED]),
    FLAG("only_dri_passed", clues[CLUE_ONLY_DRI_PASSED]),
    FLAG("no_nodes_passed", clues[CLUE_NO_NODES_PASSED]),
    FLAG("ready_image", clues[CLUE_READY_IMAGE]),
    FLAG("has_rocm", clues[CLUE_HAS_ROCM]),
    FLAG("has_amdgpu_pro", clues[CLUE_HAS_AMDGPU_PRO]),
    FLAG("has_amd_opencl", clues[CLUE_HAS_AMD_OPENCL]),
    FLAG("has_mesa", clues[CLUE_HAS_MESA]),
    FLAG("has_clover", clues[CLUE_HAS_CLOVER]),
    FLAG("clover_device", clues[CLUE_CLOVER_DEVICE]),
    FLAG("has_rusticl", clues[CLUE_HAS_RUSTICL]),
    FLAG("has_pocl", clues[CLUE_HAS_POCL]),
    FLAG("clblast", clues[CLUE_CLBLAST]),
    FLAG("has_beignet", clues[CLUE_HAS_BEIGNET]),
    FLAG("driver_installed", clues[CLUE_DRIVER_INSTALLED]),
    FLAG("nothing_installed", clues[CLUE_NOTHING_INSTALLED]),
    FLAG("left_out", clues[CLUE_LEFT_OUT]),
    FLAG("driver_removed", clues[CLUE_DRIVER_REMOVED]),
    FLAG("has_nvidia", clues[CLUE_HAS_NVIDIA]),
    FLAG("has_intel", clues[CLUE_HAS_INTEL]),
    {0},
};
_Static_assert(COUNT_OF(clue_fields) == CLUE_COUNT + 1, "every clue is saved");
static const struct field choice_fields[] = {
    WORD("platform", choice.platform),
    TEXT("device", choice.device),
    TEXT("reason", choice.reason),
    {0},
};
#undef RECORD

#define RECORD struct gpu_facts
static const struct field gpu_fields[] = {
    WORD("address", pci.address),
    NUMBER("vendor_id", pci.vendor_id),
    NUMBER("device_id", pci.device_id),
    WORD("kernel_driver", pci.kernel_driver),
    TEXT("name", name),
    WORD("gfx", gfx),
    WORD("render_node", render_node),
    FLAG("in_kfd", in_kfd),
    FLAG("unbound", unbound),
    FLAG("integrated", integrated),
    {0},
};
#undef RECORD

#define RECORD struct node_facts
static const struct field node_fields[] = {
    WORD("path", path),
    ENUM("state", state, node_states),
    NUMBER("mode", mode),
    NUMBER("group_id", group_id),
    GROUP("group", group),
    FLAG("mode_allows", mode_allows),
    {0},
};
#undef RECORD

#define RECORD struct icd_facts
static const struct field icd_fields[] = {
    TEXT("file", icd.file),       TEXT("library", icd.library),
    TEXT("path", icd.path),       ENUM("state", icd.state, icd_states),
    TEXT("problem", icd.problem), TEXT("output", icd.output),
    TEXT("found_at", found_at),   {0},
};
#undef RECORD

#define RECORD struct unread_icd
static const struct field unread_fields[] = {
    TEXT("file", file), TEXT("library", library), FLAG("misnamed", misnamed), {0}};
#undef RECORD

#define RECORD struct platform_facts
static const struct field platform_fields[] = {
    WORD("name", platform.name), TEXT("version", platform.version),        NUMBER("icd", icd),
    FLAG("cut_off", cut_off),    FLAG("needs_variables", needs_variables), {0},
};
#undef RECORD

#define RECORD struct device_facts
static const struct field device_fields[] = {
    NUMBER("platform", platform),
    TEXT("name", device.name),
    WORD("board", device.board),
    ENUM("type", device.type, device_types),
    NUMBER("vendor_id", device.vendor_id),
    NUMBER("pci_id", device.pci_id),
    WORD("pci_address", device.pci_address),
    TEXT("version", device.version),
    TEXT("driver_version", device.driver_version),
    NUMBER("global_memory", device.global_memory),
    NUMBER("unreported_memory", device.unreported_memory),
    NUMBER("free_memory", device.free_memory),
    NUMBER("max_allocation", device.max_allocation),
    NUMBER("max_group_size", device.max_group_size),
    NUMBER("local_memory", device.local_memory),
    FLAG("integrated", device.integrated),
    FLAG("has_fp16", device.has_fp16),
    FLAG("has_watchdog", has_watchdog),
    FLAG("needs_variables", needs_variables),
    FLAG("tested", tested),
    ENUM("stage", test.stage, stages),
    ENUM("outcome", test.outcome, outcomes),
    FLAG("died_in_use", test.died_in_use),
    TEXT("problem", test.problem),
    {0},
};
#undef RECORD

#define RECORD struct variable
static const struct field variable_fields[] = {
    WORD("name", name), TEXT("value", value), ENUM("names", names, path_kinds), {0}};
#undef RECORD

#define RECORD struct log_line
static const struct field log_fields[] = {TEXT("text", text), NUMBER("number", number), {0}};
#undef RECORD

/* An object, or if `capacity` is not 0 a list of objects. */
struct section {
    const char *key;
    const struct field *fields;
    size_t offset, item_size, capacity, count_offset;
};

#define LIST_OF(array, count)                                                                      \
    offsetof(struct snapshot, array), sizeof(*((struct snapshot *)0)->array),                      \
        COUNT_OF(((struct snapshot *)0)->array), offsetof(struct snapshot, count)

static const struct section sections[] = {
    {.key = "system", .fields = system_fields},
    {"gpus", gpu_fields, LIST_OF(gpus, gpu_count)},
    {"nodes", node_fields, LIST_OF(nodes, node_count)},
    {.key = "loader", .fields = loader_fields},
    {"icds", icd_fields, LIST_OF(icds, icd_count)},
    {"unread_icds", unread_fields, LIST_OF(unread, unread_count)},
    {"platforms", platform_fields, LIST_OF(platforms, platform_count)},
    {"devices", device_fields, LIST_OF(devices, device_count)},
    {"variables", variable_fields, LIST_OF(variables, variable_count)},
    {.key = "software", .fields = software_fields},
    {"log", log_fields, LIST_OF(log, log_count)},
    {.key = "clues", .fields = clue_fields},
    {.key = "program", .fields = program_fields},
    {"program_variables", variable_fields, LIST_OF(program_variables, program_variable_count)},
    {.key = "choice", .fields = choice_fields},
};

static json_t *text_to_json(const char *text, struct identity *identity)
{
    struct bytes clean = {0};
    redact(text, identity, &clean);
    json_t *value = clean.failed ? NULL : json_string(clean.data);
    bytes_free(&clean);
    return value;
}

static json_t *field_to_json(const struct field *field, const void *member,
                             struct identity *identity)
{
    switch (field->kind) {
    case FIELD_TEXT:
        return text_to_json(member, identity);
    case FIELD_WORD:
        return text_to_json(member, NULL);
    case FIELD_GROUP:
        return text_to_json(redact_is_public(member, strlen(member)) ? member : "", NULL);
    case FIELD_FLAG:
        return json_boolean(*(const bool *)member);
    case FIELD_NUMBER:
        if (field->size == sizeof(uint32_t))
            return json_integer(*(const uint32_t *)member);
        return json_integer((json_int_t)(*(const uint64_t *)member & INT64_MAX));
    default:
        return json_string(field->names[*(const unsigned *)member]);
    }
}

/* Takes `object`, and returns it or NULL. */
static json_t *record_to_json(json_t *object, const struct field *fields, const void *record,
                              struct identity *identity)
{
    for (const struct field *field = fields; field->key; field++) {
        json_t *value = field_to_json(field, (const char *)record + field->offset, identity);
        object = json_merge(object, json_pack("{so}", field->key, value));
    }
    return object;
}

static json_t *section_to_json(const struct section *section, const char *snapshot,
                               struct identity *identity)
{
    if (!section->capacity)
        return record_to_json(json_object(), section->fields, snapshot, identity);
    json_t *list = json_array();
    for (size_t i = 0; i < *(const size_t *)(snapshot + section->count_offset); i++) {
        const char *record = snapshot + section->offset + i * section->item_size;
        json_append(&list, record_to_json(json_object(), section->fields, record, identity));
    }
    return list;
}

/* NULL if out of memory. */
static json_t *snapshot_to_json(const struct snapshot *snapshot, struct identity *identity)
{
    json_t *top = json_pack("{si,ss}", MARKER, SNAPSHOT_VERSION, "written_by", PACKAGE_STRING);
    top = record_to_json(top, top_fields, snapshot, identity);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        json_t *value = section_to_json(&sections[i], (const char *)snapshot, identity);
        top = json_merge(top, json_pack("{so}", sections[i].key, value));
    }
    return top;
}

clinfer_status snapshot_write(const struct snapshot *snapshot, struct identity *identity,
                              struct bytes *json, clinfer_error *error)
{
    /* Twice, because a later field may give away a name that an earlier one holds. */
    json_t *first = snapshot_to_json(snapshot, identity);
    json_t *top = first ? snapshot_to_json(snapshot, identity) : NULL;
    json_decref(first);
    json_write(json, top, JSON_INDENT(1) | JSON_ENSURE_ASCII);
    return bytes_append_text(json, "\n") ? CLINFER_OK : FAIL_MEMORY(error, "snapshot");
}

static bool number_from_json(const struct field *field, const json_t *value, void *member)
{
    json_int_t number = json_integer_value(value);
    if (field->size == sizeof(uint32_t))
        *(uint32_t *)member = (uint32_t)number;
    else
        *(uint64_t *)member = (uint64_t)number;
    return json_is_integer(value) && number >= 0 &&
           (field->size != sizeof(uint32_t) || number <= UINT32_MAX);
}

/* Returns NULL, or what was expected. */
static const char *field_from_json(const struct field *field, const json_t *value, void *member)
{
    const char *text = json_string_value(value);
    switch (field->kind) {
    case FIELD_FLAG:
        *(bool *)member = json_is_true(value);
        return json_is_boolean(value) ? NULL : "true or false";
    case FIELD_NUMBER:
        return number_from_json(field, value, member) ? NULL : "a whole number in range";
    case FIELD_ENUM:
        for (unsigned i = 0; text && field->names[i]; i++) {
            if (strcmp(text, field->names[i]) == 0) {
                *(unsigned *)member = i;
                return NULL;
            }
        }
        return "one of its known values";
    default:
        text_store(member, field->size, text ? text : "");
        return text ? NULL : "a string";
    }
}

static clinfer_status record_from_json(const char *name, const struct section *section,
                                       const json_t *object, char *record, clinfer_error *error)
{
    if (!json_is_object(object))
        return FAIL(error, CLINFER_ERROR_INPUT, name, "an object is expected in '%s'",
                    section->key);
    for (const struct field *field = section->fields; field->key; field++) {
        const json_t *value = json_object_get(object, field->key);
        const char *expected = value ? field_from_json(field, value, record + field->offset) : NULL;
        if (!expected)
            continue;
        char *found = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        error_set(error, CLINFER_ERROR_INPUT, name, "'%s' in '%s' is %.80s, not %s", field->key,
                  section->key, found ? found : "something else", expected);
        free(found);
        return CLINFER_ERROR_INPUT;
    }
    return CLINFER_OK;
}

static clinfer_status section_from_json(const char *name, const struct section *section,
                                        const json_t *value, char *snapshot, clinfer_error *error)
{
    if (!section->capacity)
        return record_from_json(name, section, value, snapshot, error);
    if (!json_is_array(value) || json_array_size(value) > section->capacity)
        return FAIL(error, CLINFER_ERROR_INPUT, name, "'%s' is not a list of at most %zu entries",
                    section->key, section->capacity);
    *(size_t *)(snapshot + section->count_offset) = json_array_size(value);
    clinfer_status status = CLINFER_OK;
    for (size_t i = 0; i < json_array_size(value) && status == CLINFER_OK; i++)
        status = record_from_json(name, section, json_array_get(value, i),
                                  snapshot + section->offset + i * section->item_size, error);
    return status;
}

/* Checks the indexes, and works out again what is not saved. */
static clinfer_status link_records(const char *name, struct snapshot *snapshot,
                                   clinfer_error *error)
{
    for (size_t i = 0; i < snapshot->platform_count; i++) {
        struct platform_facts *facts = &snapshot->platforms[i];
        if (facts->icd >= (snapshot->source == SOURCE_HOST ? snapshot->icd_count : 1))
            return FAIL(error, CLINFER_ERROR_INPUT, name, "platform %zu has no entry in 'icds'", i);
        facts->platform.driver = driver_from_platform(facts->platform.name);
    }
    for (size_t i = 0; i < snapshot->device_count; i++)
        if (snapshot->devices[i].platform >= snapshot->platform_count)
            return FAIL(error, CLINFER_ERROR_INPUT, name, "device %zu has no platform", i);
    snapshot_identify_devices(snapshot);
    snapshot_adopt_gpus(snapshot);
    return CLINFER_OK;
}

static clinfer_status check_marker(const char *name, const json_t *top, clinfer_error *error)
{
    const json_t *marker = json_object_get(top, MARKER);
    json_int_t version = json_integer_value(marker);
    if (version == SNAPSHOT_VERSION)
        return CLINFER_OK;
    if (version > SNAPSHOT_VERSION)
        return FAIL(error, CLINFER_ERROR_INPUT, name,
                    "a snapshot of version %lld needs a newer clinfer; this one reads version %d",
                    (long long)version, SNAPSHOT_VERSION);
    if (marker)
        return FAIL(error, CLINFER_ERROR_INPUT, name,
                    "a damaged snapshot: '" MARKER "' is not a whole number from 1 on");
    error_set(error, CLINFER_ERROR_INPUT, name, "JSON, but not a snapshot");
    error_hint(error,
               "snapshots come from 'clinfer doctor --save FILE'; plain clinfo output works too");
    return CLINFER_ERROR_INPUT;
}

clinfer_status snapshot_read(const char *name, const char *json, struct snapshot *snapshot,
                             clinfer_error *error)
{
    json_error_t problem;
    json_t *top =
        json_parse_within(MAX_VALUES_MIB, json, strlen(json), JSON_DISABLE_EOF_CHECK, &problem);
    if (json_ran_out(top, &problem))
        return FAIL_MEMORY(error, name);
    if (!top)
        return FAIL(error, CLINFER_ERROR_INPUT, name, "a damaged snapshot: line %d: %s",
                    problem.line, problem.text);
    const struct section top_section = {.key = "snapshot", .fields = top_fields};
    clinfer_status status = check_marker(name, top, error);
    if (status == CLINFER_OK)
        status = record_from_json(name, &top_section, top, (char *)snapshot, error);
    for (size_t i = 0; i < COUNT_OF(sections) && status == CLINFER_OK; i++) {
        const json_t *value = json_object_get(top, sections[i].key);
        if (value)
            status = section_from_json(name, &sections[i], value, (char *)snapshot, error);
    }
    json_decref(top);
    return status == CLINFER_OK ? link_records(name, snapshot, error) : status;
}
