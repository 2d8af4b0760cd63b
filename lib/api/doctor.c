#include <clinfer/doctor.h>

#include "api/required.h"
#include "api/settings.h"
#include "base/view.h"
#include "doctor/choice.h"
#include "doctor/gather.h"
#include "doctor/overview.h"
#include "doctor/paste/paste.h"
#include "doctor/text.h"

#include <stdlib.h>
#include <string.h>

#define WHAT "the diagnosis"

struct clinfer_diagnosis {
    struct snapshot snapshot;
    struct diagnosis diagnosis;
    struct overview overview;
    clinfer_finding *findings; /* in the diagnosis's arena */
    struct bytes variables;    /* the drivers' own, when this machine was examined */
    struct bytes json;
    bool was_saved; /* so this machine's names mean nothing in it */
};

static clinfer_status publish(clinfer_diagnosis *handle, clinfer_error *error)
{
    static const char *const certainties[] = {
        [CERTAIN] = "certain", [LIKELY] = "likely", [UNDECIDED] = "undecided"};
    handle->findings = arena_allocate(&handle->diagnosis.arena, handle->diagnosis.finding_count,
                                      sizeof *handle->findings);
    if (!handle->findings)
        return FAIL_MEMORY(error, WHAT);
    for (size_t i = 0; i < handle->diagnosis.finding_count; i++) {
        const struct finding *finding = &handle->diagnosis.findings[i];
        handle->findings[i] = (clinfer_finding){
            .id = finding->fault->id,
            .severity = (clinfer_severity)finding->severity,
            .summary = view_of_bytes(&finding->summary).data,
            .evidence = view_of_bytes(&finding->evidence).data,
            .consequence = finding->fault->effect,
            .fix = view_of_bytes(&finding->fix).data,
            .certainty = certainties[finding->certainty],
            .decider = finding->decider ? finding->decider : "",
        };
    }
    return handle->diagnosis.failed ? FAIL_MEMORY(error, WHAT) : CLINFER_OK;
}

static clinfer_status judge(clinfer_diagnosis *handle, clinfer_error *error)
{
    diagnosis_free(&handle->diagnosis);
    handle->diagnosis = (struct diagnosis){.snapshot = &handle->snapshot};
    handle->overview.count = 0;
    diagnosis_run(&handle->diagnosis);
    overview_make(&handle->diagnosis, &handle->overview);
    return publish(handle, error);
}

static clinfer_status hand_over(clinfer_status status, clinfer_diagnosis **diagnosis)
{
    if (status != CLINFER_OK) {
        clinfer_diagnosis_free(*diagnosis);
        *diagnosis = NULL;
    }
    return status;
}

static clinfer_status examine_drivers(clinfer_diagnosis *handle,
                                      const clinfer_device_options *options, bool again,
                                      clinfer_error *error)
{
    struct device_settings settings;
    clinfer_status status = settings_read(options, &settings, error);
    const struct selection_input choosing = {.policy = &settings.policy,
                                             .request = settings.request,
                                             .measure = settings_measure,
                                             .measure_user = &settings,
                                             .logger = &settings.logger};
    if (status == CLINFER_OK)
        status = gather_drivers(&choosing, again, &handle->snapshot, error);
    settings_free(&settings);
    return status;
}

clinfer_status clinfer_diagnosis_of_host(const clinfer_device_options *options,
                                         clinfer_diagnosis **diagnosis, clinfer_error *error)
{
    RETURN_IF_NULL(error, diagnosis);
    clinfer_diagnosis *handle = *diagnosis = calloc(1, sizeof *handle);
    if (!handle)
        return FAIL_MEMORY(error, WHAT);
    driver_variables_cache_key(&handle->variables);
    gather_system(pci_root(), &handle->snapshot);
    clinfer_status status = examine_drivers(handle, options, false, error);
    if (status == CLINFER_OK) {
        gather_software("", &handle->snapshot);
        status = judge(handle, error);
    }
    return hand_over(status, diagnosis);
}

static clinfer_status require_host(const clinfer_diagnosis *diagnosis, clinfer_error *error)
{
    RETURN_IF_NULL(error, diagnosis);
    if (!diagnosis->variables.data)
        return FAIL(error, CLINFER_ERROR_INPUT, WHAT, "it is not of this machine");
    return CLINFER_OK;
}

clinfer_status clinfer_diagnosis_add_command(clinfer_diagnosis *diagnosis,
                                             const char *const *arguments, int echo,
                                             clinfer_error *error)
{
    RETURN_IF_NULL(error, diagnosis);
    RETURN_IF_NULL(error, arguments);
    RETURN_IF_NULL(error, arguments[0]);
    clinfer_status status = require_host(diagnosis, error);
    if (status == CLINFER_OK)
        status = gather_command(arguments, echo, &diagnosis->snapshot, error);
    return status == CLINFER_OK ? judge(diagnosis, error) : status;
}

clinfer_status clinfer_diagnosis_add_process(clinfer_diagnosis *diagnosis, long process,
                                             clinfer_error *error)
{
    clinfer_status status = require_host(diagnosis, error);
    if (status == CLINFER_OK)
        status = gather_process(process, &diagnosis->snapshot, error);
    return status == CLINFER_OK ? judge(diagnosis, error) : status;
}

clinfer_status clinfer_diagnosis_add_service(clinfer_diagnosis *diagnosis, const char *unit,
                                             clinfer_error *error)
{
    RETURN_IF_NULL(error, diagnosis);
    RETURN_IF_NULL(error, unit);
    clinfer_status status = require_host(diagnosis, error);
    if (status == CLINFER_OK)
        status = gather_service(unit, &diagnosis->snapshot, error);
    return status == CLINFER_OK ? judge(diagnosis, error) : status;
}

clinfer_status clinfer_diagnosis_update(clinfer_diagnosis *diagnosis,
                                        const clinfer_device_options *options, clinfer_error *error)
{
    if (require_host(diagnosis, error) != CLINFER_OK)
        return CLINFER_ERROR_INPUT;
    struct bytes variables = {0};
    driver_variables_cache_key(&variables);
    bool changed = strcmp(view_of_bytes(&variables).data, diagnosis->variables.data) != 0;
    bytes_free(&variables);
    if (!changed)
        return CLINFER_OK;
    clinfer_status status = examine_drivers(diagnosis, options, true, error);
    return status == CLINFER_OK ? judge(diagnosis, error) : status;
}

/* A snapshot may be pasted inside a code fence, or below a few words. */
static const char *find_json(const char *text)
{
    const char *start = text + strspn(text, " \t\n"),
               *marker = strstr(text, "\"clinfer_snapshot\"");
    if (*start == '{')
        return start;
    return marker ? memrchr(text, '{', (size_t)(marker - text)) : NULL;
}

static clinfer_status read_paste(const char *name, const char *text, struct snapshot *snapshot,
                                 clinfer_error *error)
{
    clinfer_status status = paste_read(name, text, snapshot, error);
    return status == CLINFER_OK && snapshot->source != SOURCE_TEXT ? choice_guess(snapshot, error)
                                                                   : status;
}

static clinfer_status read_snapshot(const char *name, const char *text, clinfer_diagnosis *handle,
                                    clinfer_error *error)
{
    const char *json = find_json(text);
    handle->was_saved = json;
    if (json)
        return snapshot_read(name, json, &handle->snapshot, error);
    clinfer_status status = read_paste(name, text, &handle->snapshot, error);
    if (status != CLINFER_OK || paste_is_relevant(&handle->snapshot))
        return status;
    error_set(error, CLINFER_ERROR_INPUT, name,
              "neither a snapshot nor a text that tells of a GPU or of OpenCL");
    error_hint(error, "give it the output of clinfo, or of the program that fails");
    return CLINFER_ERROR_INPUT;
}

clinfer_status clinfer_diagnosis_of_text(const char *name, const char *text, size_t size,
                                         clinfer_diagnosis **diagnosis, clinfer_error *error)
{
    RETURN_IF_NULL(error, diagnosis);
    *diagnosis = NULL;
    RETURN_IF_NULL(error, name);
    RETURN_IF_NULL_ARRAY(error, text, size);
    struct bytes plain = {0};
    text_from_pasted(text, size, &plain);
    clinfer_diagnosis *handle = *diagnosis = plain.failed ? NULL : calloc(1, sizeof *handle);
    clinfer_status status =
        handle ? read_snapshot(name, plain.data, handle, error) : FAIL_MEMORY(error, WHAT);
    if (status == CLINFER_OK)
        status = judge(handle, error);
    bytes_free(&plain);
    return hand_over(status, diagnosis);
}

clinfer_status clinfer_diagnosis_of_log(const char *text, size_t size,
                                        clinfer_diagnosis **diagnosis, clinfer_error *error)
{
    RETURN_IF_NULL(error, diagnosis);
    *diagnosis = NULL;
    RETURN_IF_NULL_ARRAY(error, text, size);
    struct bytes plain = {0};
    text_from_pasted(text, size, &plain);
    clinfer_diagnosis *handle = *diagnosis = plain.failed ? NULL : calloc(1, sizeof *handle);
    clinfer_status status = handle ? read_paste("the log", plain.data, &handle->snapshot, error)
                                   : FAIL_MEMORY(error, WHAT);
    if (status == CLINFER_OK && !handle->snapshot.system.id[0]) {
        gather_distribution(pci_root(), &handle->snapshot);
        handle->snapshot.system.assumed = true;
    }
    if (status == CLINFER_OK)
        status = judge(handle, error);
    bytes_free(&plain);
    return hand_over(status, diagnosis);
}

const clinfer_finding *clinfer_diagnosis_finding(const clinfer_diagnosis *diagnosis, size_t index)
{
    return diagnosis && diagnosis->findings && index < diagnosis->diagnosis.finding_count
               ? &diagnosis->findings[index]
               : NULL;
}

const clinfer_fact *clinfer_diagnosis_fact(const clinfer_diagnosis *diagnosis, size_t index)
{
    return diagnosis && index < diagnosis->overview.count ? &diagnosis->overview.facts[index]
                                                          : NULL;
}

clinfer_status clinfer_diagnosis_snapshot(clinfer_diagnosis *diagnosis, const char **json,
                                          clinfer_error *error)
{
    RETURN_IF_NULL(error, json);
    *json = NULL;
    RETURN_IF_NULL(error, diagnosis);
    struct identity identity = {0};
    if (!diagnosis->was_saved)
        identity_of_host(&identity);
    bytes_free(&diagnosis->json);
    clinfer_status status =
        snapshot_write(&diagnosis->snapshot, &identity, &diagnosis->json, error);
    identity_free(&identity);
    *json = status == CLINFER_OK ? diagnosis->json.data : NULL;
    return status;
}

void clinfer_diagnosis_free(clinfer_diagnosis *diagnosis)
{
    if (!diagnosis)
        return;
    diagnosis_free(&diagnosis->diagnosis);
    bytes_free(&diagnosis->variables);
    bytes_free(&diagnosis->json);
    free(diagnosis);
}
