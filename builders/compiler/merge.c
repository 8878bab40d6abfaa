/* Sibling jobs share a launch: q, k and v in one GEMM, or their norms in one row kernel. */
#include <string.h>

#include "builders/compiler/kind.h"

enum { LOOK_BACK = 64 };

static bool are_siblings(const sn_lowering *l, const sn_job *job, const sn_job *later)
{
    const sn_part *a = job->parts[0], *b = later->parts[0];

    if (job->kind != later->kind || !a || job->part_count == SN_MAX_PARTS || a->from || b->from ||
        strcmp(sn_size_text(l->arena, a->rows), sn_size_text(l->arena, b->rows)) != 0)
        return false;
    if (!a->product_count)
        return a->width == b->width && a->whole_row == b->whole_row;
    return a->product_count == 1 && b->product_count == 1 &&
           sn_value_base(a->products[0]->inputs[0]) == sn_value_base(b->products[0]->inputs[0]);
}

/* The first of the jobs so far that `job` could join: all that it reads is made before that one. */
static size_t earliest(const sn_job *job, size_t count)
{
    size_t first = count > LOOK_BACK ? count - LOOK_BACK : 0;

    for (size_t i = 0; i < job->read_count; i++)
        if (job->reads[i]->writer && job->reads[i]->writer->order >= first)
            first = job->reads[i]->writer->order + 1;
    return first;
}

static void absorb(const sn_lowering *l, sn_job *host, const sn_job *job)
{
    (host->parts[host->part_count++] = job->parts[0])->job = host;
    *SN_PUSH(l->arena, host->writes, host->write_count) = job->writes[0];
    for (size_t i = 0; i < job->read_count; i++)
        *SN_PUSH(l->arena, host->reads, host->read_count) = job->reads[i];
}

void sn_merge(sn_lowering *l)
{
    size_t count = 0;

    for (size_t i = 0; i < l->job_count; i++) {
        sn_job *job = l->jobs[i];
        size_t at = earliest(job, count);

        if (job->part_count && job->parts[0]->product_count)
            job->parts[0]->alone = memcpy(SN_NEW(l->arena, sn_job, 1), job, sizeof *job);
        while (at < count && !are_siblings(l, l->jobs[at], job))
            at++;
        if (at < count) {
            absorb(l, l->jobs[at], job);
        } else {
            job->order = count;
            l->jobs[count++] = job;
        }
        for (size_t j = 0; j < job->write_count; j++)
            job->writes[j]->writer = l->jobs[at];
    }
    l->job_count = count;
}
