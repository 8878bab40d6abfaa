/* Launches of kernels/rows.cuh. A tile is so many lanes, each with so many runs of 8 columns. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "builders/compiler/kind.h"

enum { RUN = 8, MOST_LANES = 1024, MOST_RUNS = 8, LEAST_THREADS = 128 };

static int operands_of(const sn_job *job)
{
    int most = 0;

    for (size_t i = 0; i < job->part_count; i++)
        most = MAX(most, job->parts[i]->operands);
    return most;
}

static sn_status summarise(sn_job_summary *out, const sn_lowering *l, const sn_job *job)
{
    const sn_part *part = job->parts[0];

    if (part->whole_row && part->width > MOST_LANES * MOST_RUNS * RUN)
        return sn_fail(l->err, SN_ERR_UNSUPPORTED, "%s: a norm can be at most %d wide",
                       part->root->name, MOST_LANES * MOST_RUNS * RUN);
    *out = (sn_job_summary){part->root->name, .rows = sn_size_text(l->arena, part->rows), "0"};
    out->label =
        sn_arena_printf(l->arena, "%s %" PRId64, part->whole_row ? "norm" : "rows", part->width);
    out->shape = sn_arena_printf(l->arena, "%s, %zu parts, %d operands", out->label,
                                 job->part_count, operands_of(job));
    return SN_OK;
}

static void add(sn_tiles *out, const sn_lowering *l, int lanes, int runs, int chunk)
{
    *SN_PUSH(l->arena, out->items, out->count) = (sn_tile){
        sn_arena_printf(l->arena, "%dx%d", lanes, runs), lanes,        runs, .chunk = chunk,
        .threads = lanes > 32 ? lanes : LEAST_THREADS,   .resident = 1};
}

/*
 * With fewer lanes a warp has several rows, which share the loads of their common operands. Two
 * runs are tried first, so a part with the widest span, which is two runs of 8 lanes, takes those.
 */
static void add_narrow(sn_tiles *out, const sn_lowering *l, int runs, int most_lanes)
{
    for (int lanes = 8; lanes < most_lanes; lanes *= 2)
        for (int each = 2; each <= 5; each++)
            if (runs % (lanes * each) == 0) {
                add(out, l, lanes, each, lanes * each * RUN);
                break;
            }
}

static void list(sn_tiles *out, const sn_lowering *l, const sn_job *job)
{
    const sn_part *part = job->parts[0];
    int runs = (int)MIN(howmany(part->width, RUN), MOST_LANES * MOST_RUNS), lanes = 1;

    while (lanes < MIN(runs, part->whole_row ? 16 : 32))
        lanes *= 2;
    if (!part->whole_row) {
        for (int each = 1; each <= MIN(4, howmany(runs, lanes)); each *= 2)
            add(out, l, lanes, each, lanes * each * RUN);
        add_narrow(out, l, runs, lanes);
        return;
    }
    for (; lanes <= MOST_LANES && lanes < 2 * runs; lanes *= 2)
        if (howmany(runs, lanes) <= (lanes == MOST_LANES ? MOST_RUNS : 5))
            add(out, l, lanes, howmany(runs, lanes), (int)part->width);
}

/*
 * Starting blocks, and then the warps' instructions in turn on each scheduler, or else the memory:
 * its bandwidth, and its latency for as many warps at a time as the registers hold.
 */
static double cost(const sn_lowering *l, const sn_job *job, const sn_tile *tile,
                   const sn_binding *point)
{
    const sn_part *part = job->parts[0];
    double rows =
        sn_lowering_eval(l, sn_size_text(l->arena, part->rows), point) * (double)job->part_count;
    double warps = rows * ceil((double)part->width / tile->chunk) * tile->m / 32;
    double sums = !part->whole_row ? 0 : tile->m > 32 ? 40 + tile->m / 16.0 : 24;
    double instructions = 40 + sums + tile->n * (24 + 20.0 * operands_of(job));
    double bytes = rows * (double)part->width * 2 * (1 + operands_of(job));
    double waits = 2500 * warps / l->chip->sms * (32 + 16 * tile->n) / 2048;
    double starts = 210 * warps * 32 / tile->threads / l->chip->sms;

    return 1500 + instructions + starts +
           fmax(warps / (4 * l->chip->sms) * instructions, hypot(bytes / 4000, waits));
}

static void write_rows(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const sn_part *part = job->parts[0];
    const char *rows = sn_size_text(unit->arena, part->rows);

    unit->header = "rows.cuh";
    sn_unit_define(unit, "THREADS", tile->threads);
    sn_unit_define(unit, "LANES", tile->m);
    sn_unit_define(unit, "RUNS", tile->n);
    sn_unit_define(unit, "CHUNK", tile->chunk);
    unit->call =
        sn_arena_printf(unit->arena, "rows<C%s>(@{%s}, args)", sn_unit_parts(unit, job), rows);
    unit->grid[0] = sn_arena_printf(unit->arena, "cdiv(%s*%" PRId64 ",%d)", rows,
                                    howmany(part->width, tile->chunk), tile->threads / tile->m);
    unit->grid[1] = sn_arena_printf(unit->arena, "%zu", job->part_count);
}

const sn_job_kind sn_job_rows = {"rows", summarise, list, cost, write_rows};
