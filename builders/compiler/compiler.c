#include "builders/compiler/compiler.h"

#include <inttypes.h>
#include <sys/param.h>

#include "builders/compiler/choice.h"
#include "builders/compiler/passes.h"
#include "builders/compiler/ports.h"
#include "builders/compiler/row_op.h"
#include "builders/compiler/scales.h"
#include "runtime/base/dtype.h"
#include "runtime/device/cublas.h"
#include "runtime/graph/op.h"

typedef struct compiler {
    sn_arena *arena;
    sn_program *program;
    sn_chooser chooser;
    cJSON *kernels;
    sn_map numbers; /* from a kernel's text to its number, counting from 1 */
    sn_words faults;
    sn_scales scales;
    bool cublas;   /* a launch calls it */
    size_t latest; /* the last launch's kernel */
} compiler;

static size_t add_kernel(compiler *c, sn_unit *unit, const sn_job *job, const char *label)
{
    bool foreign = !unit->header;
    const char *entry = foreign ? sn_node_text(job->node, "entry")
                                : sn_arena_printf(c->arena, "sn_%s", job->kind->class);
    const char *text = foreign ? sn_node_text(job->node, "source") : sn_unit_body(unit, job, entry);
    const char *key = !foreign
                          ? text
                          : sn_arena_printf(c->arena, "%s %d %d %d %d %s", entry, unit->block[0],
                                            unit->block[1], unit->block[2], unit->shared, text);
    void **number = sn_map_slot(&c->numbers, c->arena, key);
    cJSON *kernel;

    if (*number)
        return (uintptr_t)*number - 1;
    *SN_PUSH(c->arena, c->program->kernels, c->program->kernel_count) = (sn_kernel){
        label, foreign ? text : sn_arena_printf(c->arena, "%s%s", sn_unit_prelude(unit), text),
        foreign};
    *number = (void *)c->program->kernel_count;
    kernel = sn_json_append(c->kernels);
    cJSON_AddStringToObject(kernel, "entry", entry);
    cJSON_AddStringToObject(kernel, "label", label);
    cJSON_AddItemToObject(kernel, "block", cJSON_CreateIntArray(unit->block, 3));
    cJSON_AddNumberToObject(kernel, "shared", unit->shared);
    cJSON_AddBoolToObject(kernel, "overlap", !foreign && unit->l->chip->overlap);
    return c->program->kernel_count - 1;
}

/* The least that the job must move: each buffer once, but of a table only the rows that it gives.
 */
static const char *bytes_of(sn_arena *arena, const sn_job *job)
{
    const char *sum = "0", *written = NULL;

    for (size_t i = 0; i < job->write_count + job->read_count; i++) {
        size_t read = i - job->write_count, earlier = 0;
        const sn_buffer *buffer = i < job->write_count ? job->writes[i] : job->reads[read];
        sn_size size = sn_size_span(arena, buffer->value, 0, buffer->value->rank);
        const char *bytes;

        while (i >= job->write_count && job->reads[earlier] != buffer)
            earlier++;
        if (i >= job->write_count && earlier < read)
            continue;
        size.number *= (int64_t)sn_dtype_size(buffer->value->dtype);
        bytes = sn_size_text(arena, size);
        written = written ? written : bytes;
        if (job->kind == &sn_job_rows && buffer->value->kind == SN_VALUE_WEIGHT)
            bytes = sn_arena_printf(arena, "min(%s,%s)", bytes, written);
        sum = i ? sn_arena_printf(arena, "%s+%s", sum, bytes) : bytes;
    }
    return sum;
}

static cJSON *add_entry(cJSON *launches, cJSON *launch, const sn_job *job,
                        const sn_job_summary *summary, const char *when)
{
    cJSON_AddItemToArray(launches, launch);
    cJSON_AddStringToObject(launch, "name", summary->name);
    cJSON_AddStringToObject(launch, "class", job->kind->class);
    if (when)
        cJSON_AddStringToObject(launch, "when", when);
    return launch;
}

static void add_launch(compiler *c, cJSON *launches, sn_lowering *l, const sn_job *job,
                       const sn_job_summary *summary, const sn_tile *tile, const char *when)
{
    sn_unit unit = {l,
                    c->arena,
                    .args = cJSON_CreateArray(),
                    .before = cJSON_CreateArray(),
                    .grid = {"1", "1", "1"},
                    .block = {tile->threads, 1, 1},
                    .shared = tile->shared,
                    .resident = MAX(1, tile->resident)};
    const char *label = tile->name ? sn_arena_printf(c->arena, "%s, %s", summary->label, tile->name)
                                   : summary->label;
    const char *flops = summary->flops;
    cJSON *launch;

    tile->kind->write(&unit, job, tile);
    while ((launch = cJSON_DetachItemFromArray(unit.before, 0))) {
        add_entry(launches, launch, job, summary, when);
        c->cublas = true, flops = "0";
    }
    c->latest = add_kernel(c, &unit, job, label);
    launch = add_entry(launches, cJSON_CreateObject(), job, summary, when);
    cJSON_AddStringToObject(launch, "flops", flops);
    cJSON_AddStringToObject(launch, "bytes", bytes_of(c->arena, job));
    cJSON_AddNumberToObject(launch, "kernel", (double)c->latest);
    cJSON_AddItemToObject(launch, "grid", cJSON_CreateStringArray(unit.grid, 3));
    cJSON_AddItemToObject(launch, "args", unit.args);
    cJSON_Delete(unit.before);
    sn_buf_free(&unit.config);
}

static sn_status add_job(compiler *c, cJSON *launches, sn_lowering *l, sn_job *job,
                         const char *outer, bool alone);

static sn_status add_apart(compiler *c, cJSON *launches, sn_lowering *l, const sn_job *job,
                           const char *when)
{
    for (size_t i = 0; i < job->part_count; i++) {
        sn_part part = *job->parts[i];
        sn_job own = *part.alone;

        part.job = &own, part.operands = part.common = 0;
        own.parts[0] = &part;
        SN_TRY(add_job(c, launches, l, &own, when, true));
    }
    return SN_OK;
}

/* The condition for the choice's `i`th tile, within `outer`. NULL is always. */
static const char *when_of(sn_arena *arena, const sn_choice *choice, size_t i, const char *rows,
                           const char *outer)
{
    const char *when;

    if (choice->count == 1)
        return outer;
    when = sn_arena_printf(arena, "%s>%" PRId64, rows, i ? choice->stretches[i - 1].rows : 0);
    if (i + 1 < choice->count)
        when = sn_arena_printf(arena, "%s&&%s<=%" PRId64, when, rows, choice->stretches[i].rows);
    return outer ? sn_arena_printf(arena, "%s&&%s", outer, when) : when;
}

/* A product that is `alone` only by a choice is named so, and takes no other site's name. */
static sn_status add_job(compiler *c, cJSON *launches, sn_lowering *l, sn_job *job,
                         const char *outer, bool alone)
{
    sn_choice *choice;
    sn_job_summary summary;

    sn_row_programs_write(l, job);
    SN_TRY(job->kind->summarise(&summary, l, job));
    if (!job->kind->list) {
        add_launch(c, launches, l, job, &summary, &(sn_tile){.kind = job->kind}, NULL);
        return SN_OK;
    }
    if (alone)
        summary.name = sn_arena_printf(c->arena, "alone.%s", summary.name);
    SN_TRY(sn_choose(&choice, &c->chooser, l, job, &summary));
    for (size_t i = 0; i < choice->count; i++) {
        const sn_tile *tile = choice->stretches[i].tile;
        const char *when = when_of(c->arena, choice, i, summary.rows, outer);

        if (tile->kind->write)
            add_launch(c, launches, l, job, &summary, tile, when);
        else
            SN_TRY(add_apart(c, launches, l, job, when));
        choice->site.kernel = c->latest;
    }
    return SN_OK;
}

static cJSON *words_json(sn_words words)
{
    return words.count ? cJSON_CreateStringArray(words.items, (int)words.count)
                       : cJSON_CreateArray();
}

static sn_status add_function(compiler *c, cJSON *entry, sn_lowering *l)
{
    cJSON *launches;

    SN_TRY(sn_fuse(l));
    sn_merge(l);
    SN_TRY(sn_scales_apply(&c->scales, l));
    sn_assign_slots(l);
    cJSON_AddStringToObject(entry, "name", l->function->name);
    sn_ports_of_function(entry, l->function);
    launches = cJSON_AddArrayToObject(entry, "launches");
    for (size_t i = 0; i < l->job_count; i++)
        SN_TRY(add_job(c, launches, l, l->jobs[i], NULL, false));
    cJSON_AddItemToObject(entry, "slots", words_json(l->slots));
    return SN_OK;
}

sn_status sn_compile(sn_program *out, sn_arena *arena, const sn_compile_request *request,
                     sn_error *err)
{
    const sn_graph *graph = request->graph;
    cJSON *plan = cJSON_CreateObject(), *functions;
    compiler c = {arena, out, {request, out}, .scales.given = request->scales};
    const sn_chip *chip;
    bool prepares;

    *out = (sn_program){plan};
    SN_TRY(sn_json_own(arena, plan, err));
    SN_TRY(sn_chip_find(&chip, request->target, err));
    SN_TRY(sn_spell_out(&graph, arena, err));
    if (request->fp8_attention)
        SN_TRY(sn_take_fp8_attention(&graph, chip, arena, err));
    if (request->fp8)
        SN_TRY(sn_take_fp8(&graph, chip, arena, err));
    if (request->quantized)
        SN_TRY(sn_expand_weights(&graph, arena, err));
    SN_TRY(sn_hoist(&graph, &prepares, arena, err));
    sn_ports_of_graph(plan, graph, graph->function_count - prepares, arena);
    c.kernels = cJSON_AddArrayToObject(plan, "kernels");
    functions = cJSON_AddArrayToObject(plan, "functions");
    for (size_t i = 0; i < graph->function_count; i++)
        SN_TRY(add_function(
            &c,
            i + prepares < graph->function_count ? sn_json_append(functions)
                                                 : cJSON_AddObjectToObject(plan, "prepare"),
            &(sn_lowering){arena, graph, &graph->functions[i], chip, &c.faults, err}));
    cJSON_AddItemToObject(plan, "faults", words_json(c.faults));
    if (c.cublas)
        cJSON_AddItemToObject(plan, "libraries",
                              words_json((sn_words){(const char *[]){SN_CUBLAS}, 1}));
    if (graph->dtype == SN_F16)
        SN_TRY(sn_scales_finish(&c.scales, err));
    return sn_chooser_finish(&c.chooser, arena, err);
}
