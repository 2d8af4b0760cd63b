#include "backend/opencl/tune/race.h"

#include "backend/opencl/tune/device_profile.h"
#include "backend/opencl/tune/timing.h"
#include "platform/clblast.h"

#include <math.h>

/* Of a layer's products: the square one, which is the quickest that fills the device. */
#define RACED_PRODUCT 2

static bool has_quantised_weight(const struct node *node)
{
    return node->op == OP_MATMUL && type_is_quantised(node->in[IN_WEIGHT]->type);
}

bool race_is_due(const struct opencl *opencl, const struct node *node, struct recipe *clblast)
{
    struct tuning tuning = opencl->tuning;
    if ((node->op != OP_MATMUL && node->op != OP_GEMM) || node_is_fused(node) ||
        device_profile_of(opencl->target.device)->is_processor ||
        (tuning.gemm_compared && (tuning.batch_compared || !has_quantised_weight(node))))
        return false;
    tuning.fused_is_faster &= tuning.batch_compared;
    tuning.batch_compared = tuning.gemm_compared = true;
    tuning.gemm_is_faster = false;
    struct target favouring_clblast = opencl->target;
    favouring_clblast.tuning = &tuning;
    struct recipe recipes[MAX_RECIPES];
    const char *obstacle;
    if (recipes_for(&favouring_clblast, node, recipes, &obstacle) == 0)
        return false;
    *clblast = recipes[0];
    return clblast->method == METHOD_CLBLAST;
}

/* INFINITY if it fails. */
static double seconds_of(struct opencl *opencl, struct recipe recipe)
{
    const struct device *device = opencl->target.device;
    const struct clblast *clblast;
    if (clblast_load(&clblast, NULL) != CLINFER_OK)
        return INFINITY;
    struct layer_products timed =
        layer_products_for(TUNED_CLBLAST, &usual_layer, device, device_memory(device));
    struct timing_request request = {.products = {timed.products[RACED_PRODUCT]},
                                     .recipes = {recipe},
                                     .count = 1,
                                     .memory = SIZE_MAX,
                                     .check = recipe.method != METHOD_CLBLAST};
    struct timing_reply reply;
    struct probe_question question = {.depends_on = clblast->identity};
    return timing_ask(opencl->probe, question, &request, &reply, NULL) == CLINFER_OK
               ? reply.seconds[0]
               : INFINITY;
}

static bool wins(const struct opencl *opencl, const char *name, double ours, double rival)
{
    if (!isfinite(ours) || !isfinite(rival))
        return isfinite(ours);
    log_debug(opencl->logger, "the %s kernel takes %ld us, against %ld us", name,
              lround(ours * 1e6), lround(rival * 1e6));
    return ours < rival * CLEAR_MARGIN;
}

void race_run(struct opencl *opencl, const struct node *node, bool clblast_works)
{
    struct tuning *tuning = &opencl->tuning;
    struct target portable = opencl->target;
    portable.dot = DOT_NONE;
    bool with_fused = has_quantised_weight(node) && !tuning->batch_compared;
    bool gemm_wins = gemm_kernel_is_faster(&portable),
         fused_wins = fused_matmul_is_faster(&portable);
    double clblast = clblast_works ? seconds_of(opencl, default_clblast(&portable)) : INFINITY;
    if (clblast_works) {
        double gemm = seconds_of(opencl, default_gemm(&portable));
        if (!tuning->gemm_compared)
            gemm_wins = wins(opencl, "gemm", gemm, clblast);
        if (with_fused)
            fused_wins = wins(opencl, "matmul", seconds_of(opencl, large_matmul(&portable)),
                              gemm_wins ? gemm : clblast);
    }
    tuning->gemm_compared = true;
    tuning->gemm_is_faster = gemm_wins;
    tuning->batch_compared |= with_fused;
    tuning->fused_is_faster = fused_wins;
}
