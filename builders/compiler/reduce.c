/* Launches of kernels/reduce.cuh. */
#include "builders/compiler/kind.h"
#include "runtime/graph/op.h"

enum { THREADS = 256 };

sn_status sn_job_summarise(sn_job_summary *out, const sn_lowering *l, const sn_job *job)
{
    const char *label = job->node->op->name;

    (void)l;
    *out = (sn_job_summary){job->node->outputs[0]->name, label, label, "1", "0"};
    return SN_OK;
}

static void write_reduce(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const sn_value *x = job->node->inputs[0];
    int axis = (int)sn_node_number(job->node, "axis");
    sn_size inner = sn_size_span(unit->arena, x, axis + 1, x->rank);
    const char *columns = sn_size_text(unit->arena, inner);
    int lanes = 32;

    (void)tile;
    while (!inner.terms.count && lanes >= 2 * inner.number)
        lanes /= 2;
    sn_unit_define(unit, "THREADS", unit->block[0] = THREADS);
    sn_unit_define(unit, "LANES", lanes);
    sn_unit_define(unit, "MAX", sn_node_is(job->node, "max"));
    sn_unit_define(unit, "MEAN", sn_node_is(job->node, "mean"));
    unit->header = "reduce.cuh";
    unit->call = sn_arena_printf(
        unit->arena, "reduce<C>(%s, %s, @{%s}, @{%s})", sn_buffer_code(unit->arena, job->reads[0]),
        sn_buffer_code(unit->arena, job->writes[0]), x->shape[axis].text, columns);
    unit->grid[0] = sn_arena_printf(
        unit->arena, "%s*cdiv(%s,%d)",
        sn_size_text(unit->arena, sn_size_span(unit->arena, x, 0, axis)), columns, lanes);
}

const sn_job_kind sn_job_reduce = {"reduce", sn_job_summarise, .write = write_reduce};
