#include "backend/opencl/trial/verdict.h"

#include "backend/opencl/trial/trial.h"
#include "backend/opencl/tune/race.h"
#include "platform/clblast.h"
#include "platform/linking.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct verdict {
    struct trial trial;
    clinfer_error outcome;
};

static clinfer_status ask_probe(struct opencl *opencl, const struct trial *trial,
                                clinfer_error *error)
{
    const struct clblast *clblast = NULL;
    if (trial->recipe.method == METHOD_CLBLAST) {
        clinfer_status status = linking_check(opencl->target.device, NULL, NULL, error);
        if (status == CLINFER_OK)
            status = clblast_load(&clblast, error);
        if (status != CLINFER_OK)
            return status;
    }
    char depends_on[sizeof clblast->identity + 32];
    snprintf(depends_on, sizeof depends_on, "%016" PRIx64 " %s", kernels_hash(),
             clblast ? clblast->identity : "");
    struct probe_question question = {.job = OPENCL_TRIAL_JOB,
                                      .request = trial,
                                      .request_size = sizeof *trial,
                                      .depends_on = depends_on};
    struct bytes binaries = {0};
    clinfer_status status = probe_ask(opencl->probe, &question, &binaries, error);
    if (status == CLINFER_OK)
        status = programs_import(&opencl->programs, &binaries, error);
    bytes_free(&binaries);
    return status;
}

/* NULL when out of memory. */
static const clinfer_error *outcome_of(struct opencl *opencl, const struct trial *trial)
{
    for (size_t index = 0; index < opencl->verdict_count; index++) {
        // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): no padding, and no NaN
        if (memcmp(&opencl->verdicts[index].trial, trial, sizeof *trial) == 0)
            return &opencl->verdicts[index].outcome;
    }
    if (!array_reserve(&opencl->verdicts, &opencl->verdict_capacity, opencl->verdict_count + 1,
                       sizeof *opencl->verdicts))
        return NULL;
    struct verdict *verdict = &opencl->verdicts[opencl->verdict_count];
    *verdict = (struct verdict){.trial = *trial};
    clinfer_error error = {0};
    clinfer_status status = ask_probe(opencl, trial, &error);
    if (status == CLINFER_ERROR_MEMORY)
        return NULL;
    char method[64] = "its kernel";
    if (trial->recipe.method != METHOD_SIMPLE)
        snprintf(method, sizeof method,
                 trial->recipe.method == METHOD_CLBLAST ? "CLBlast" : "the %s kernel",
                 method_name(trial->recipe.method));
    if (recipe_tier(&trial->recipe) > TIER_PORTABLE)
        snprintf(method + strlen(method), sizeof method - strlen(method), " (%s tier)",
                 tier_name(recipe_tier(&trial->recipe)));
    if (status != CLINFER_OK)
        error_set(&verdict->outcome, CLINFER_ERROR_DEVICE, opencl->base.name, "%s: %s", method,
                  error.why);
    log_debug(opencl->logger, "%s: %s %s", op_traits(trial->form.op)->name, method,
              status == CLINFER_OK ? "passed" : "failed");
    opencl->verdict_count++;
    return &verdict->outcome;
}

enum support verdict_choose(struct opencl *opencl, const struct node *node, struct recipe *recipe,
                            clinfer_error *why)
{
    struct trial trial;
    if (race_is_due(opencl, node, &trial)) {
        const clinfer_error *outcome = outcome_of(opencl, &trial);
        race_run(opencl, node, outcome && outcome->status == CLINFER_OK);
    }
    trial.form = form_of(node);
    struct recipe recipes[MAX_RECIPES];
    const char *obstacle;
    size_t count = recipes_for(&opencl->target, node, recipes, &obstacle);
    while (count > 0 && race_next_tier(opencl, node, recipes))
        count = recipes_for(&opencl->target, node, recipes, &obstacle);
    if (obstacle)
        error_set(why, CLINFER_ERROR_UNSUPPORTED, opencl->base.name, "%s", obstacle);
    if (count == 0)
        return obstacle ? SUPPORT_FAULT : SUPPORT_DECLINED;
    enum support support = SUPPORT_YES;
    for (size_t index = 0; index < count; index++) {
        trial.recipe = *recipe = recipes[index];
        const clinfer_error *outcome = outcome_of(opencl, &trial);
        if (!outcome) {
            error_set(why, CLINFER_ERROR_MEMORY, opencl->base.name, "out of memory");
            break;
        }
        if (outcome->status == CLINFER_OK)
            return support;
        if (support != SUPPORT_SUBSTITUTE)
            *why = *outcome;
        support = recipe_tier(recipe) > TIER_PORTABLE ? SUPPORT_LOWER_TIER : SUPPORT_SUBSTITUTE;
    }
    return SUPPORT_FAULT;
}
