/* Launches of kernels/group_norm.cuh. */
#include <inttypes.h>
#include <sys/param.h>

#include "builders/compiler/kind.h"
#include "runtime/graph/op.h"

enum { THREADS = 256, COLUMNS = 64 };

static void begin(sn_unit *unit, const sn_value *moments)
{
    unit->header = "group_norm.cuh";
    sn_unit_define(unit, "THREADS", unit->block[0] = THREADS);
    sn_unit_define(unit, "CHUNK", SN_MOMENTS_CHUNK);
    unit->grid[1] = moments->shape[0].text;
}

static const char *code_of(sn_unit *unit, const sn_value *value)
{
    return value ? sn_value_code(unit->l, value) : "(real *)0";
}

static void write_moments(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const sn_value *x = job->node->inputs[0], *moments = job->node->outputs[0];
    int64_t channels = moments->shape[3].value;

    (void)tile;
    begin(unit, moments);
    sn_unit_define(unit, "COLUMNS", COLUMNS);
    unit->call =
        sn_arena_printf(unit->arena, "moments<C>(%s, %s, @{%s}, @{%" PRId64 "})", code_of(unit, x),
                        code_of(unit, moments),
                        sn_dim_product(unit->arena, x->shape + 1, x->rank - 2).text, channels);
    unit->grid[0] = sn_arena_printf(unit->arena, "(%s)*%" PRId64, moments->shape[1].text,
                                    howmany(channels, COLUMNS));
}

static void write_terms(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const sn_node *node = job->node;

    (void)tile;
    begin(unit, node->inputs[0]);
    unit->call = sn_arena_printf(unit->arena, "group_terms<C>(%s, %s, %s, %s, @{%s}, @{%s}, %s)",
                                 code_of(unit, node->inputs[0]), code_of(unit, node->inputs[1]),
                                 code_of(unit, node->inputs[2]), code_of(unit, node->outputs[0]),
                                 sn_node_text(node, "places"), node->inputs[0]->shape[3].text,
                                 sn_float_code(unit->arena, sn_node_number(node, "eps")));
    unit->grid[0] = sn_arena_printf(unit->arena, "%.0f", sn_node_number(node, "groups"));
}

const sn_job_kind sn_job_moments = {"moments", sn_job_summarise, .write = write_moments};
const sn_job_kind sn_job_group_terms = {"group_terms", sn_job_summarise, .write = write_terms};
