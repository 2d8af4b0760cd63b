#include "cli/commands/doctor_survey.h"

#include "api/tools.h"
#include "cli/support/progress.h"
#include "cli/support/report.h"

struct survey {
    clinfer_tool tool;
    bool has_fault;
};

static void begin_device(clinfer_tool *tool, const json_t *device)
{
    (void)tool;
    report_note("checking and timing the kernels on %s (%s)", json_text_at(device, "device"),
                json_text_at(device, "platform"));
}

static void note_verdict(clinfer_tool *tool, const json_t *check)
{
    ((struct survey *)tool)->has_fault |=
        option_find_choice("wrong failed crashed hung", json_text_at(check, "verdict")) >= 0;
}

static void show_progress(void *user, const char *label, double fraction)
{
    (void)user;
    report_debug("checking %s", label);
    progress_show("checking", fraction, label);
}

int doctor_survey(const clinfer_device_options *devices, const struct text_list *only,
                  double seconds, json_t **result)
{
    struct survey survey = {.tool = {devices, only->items, only->count, seconds, show_progress,
                                     begin_device, note_verdict, .results = json_array()}};
    clinfer_error error;
    clinfer_status outcome = clinfer_tools_survey(&survey.tool, &error);
    progress_clear();
    int status = report_status(outcome, &error);

    json_t *asked = json_array();
    for (size_t index = 0; index < only->count; index++)
        json_append(&asked, json_from_text(only->items[index]));
    *result = json_merge(*result, json_pack("{s:s, s:o, s:o}", "version", clinfer_version(), "only",
                                            asked, "devices", survey.tool.results));
    /* Without the device that was asked for, the findings are still worth reading. */
    bool is_whole = status == EXIT_DONE || status == EXIT_NO_DEVICE;
    if (is_whole && *result && clinfer_tools_redact(*result))
        return status == EXIT_DONE && survey.has_fault ? EXIT_FAILED : status;
    json_decref(*result);
    *result = NULL;
    return is_whole ? report_no_memory() : status;
}
