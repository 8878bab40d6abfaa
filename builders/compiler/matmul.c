/* Launches of kernels/matmul.cuh. */
#include "builders/compiler/kind.h"

enum { THREADS = 128, SIDE = 64 };

static sn_status summarise(sn_job_summary *out, const sn_lowering *l, const sn_job *job)
{
    const sn_value *a = job->node->inputs[0], *product = job->node->outputs[0];

    *out = (sn_job_summary){product->name, "matmul", "matmul", "1"};
    out->flops =
        sn_arena_printf(l->arena, "2*(%s)*%s", a->shape[a->rank - 1].text,
                        sn_size_text(l->arena, sn_size_span(l->arena, product, 0, a->rank)));
    return SN_OK;
}

static void write_matmul(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const sn_value *a = job->node->inputs[0], *b = job->node->inputs[1];
    const char *m = a->shape[a->rank - 2].text, *n = b->shape[a->rank - 2].text;

    (void)tile;
    unit->header = "matmul.cuh";
    unit->block[0] = THREADS;
    unit->shared = 2 * SIDE * SIDE * 2;
    unit->call = sn_arena_printf(
        unit->arena, "matmul(%s, %s, %s, @{%s}, @{%s}, @{%s})",
        sn_buffer_code(unit->arena, job->reads[0]), sn_buffer_code(unit->arena, job->reads[1]),
        sn_buffer_code(unit->arena, job->writes[0]), m, n, a->shape[a->rank - 1].text);
    unit->grid[0] = sn_arena_printf(
        unit->arena, "%s*cdiv(%s,%d)*cdiv(%s,%d)",
        sn_size_text(unit->arena, sn_size_span(unit->arena, a, 0, a->rank - 2)), m, SIDE, n, SIDE);
}

const sn_job_kind sn_job_matmul = {"matmul", summarise, .write = write_matmul};
