/* Launches of kernels/attention_hopper.cuh and attention_portable.cuh. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "builders/compiler/kind.h"
#include "runtime/graph/op.h"

enum { BATCH, TOKENS, HEADS, WIDTH };
/* What the loop takes, and what it can do with where three warpgroups share the registers. */
enum { LOOP_REGISTERS = 48, LEAST_LOOP_REGISTERS = 32 };

static bool is_joined(const sn_value *value)
{
    const sn_node *node = value->producer;

    return sn_node_is(node, "concat") && node->input_count == 2 &&
           sn_node_number(node, "axis") == TOKENS;
}

void sn_attention_operands(const sn_value **out, const sn_graph *graph, const sn_node *node)
{
    const sn_value *k = node->inputs[SN_K], *v = node->inputs[SN_V];

    for (size_t i = 0; i < SN_ATTENTION_OPERANDS; i++)
        out[i] = i < node->input_count ? node->inputs[i] : NULL;
    if (is_joined(k) && is_joined(v) &&
        sn_value_shapes_equal(graph, k->producer->inputs[0], v->producer->inputs[0])) {
        out[SN_PREFIX_K] = k->producer->inputs[0], out[SN_K] = k->producer->inputs[1];
        out[SN_PREFIX_V] = v->producer->inputs[0], out[SN_V] = v->producer->inputs[1];
    }
}

static const sn_dim *shape_of(const sn_job *job, int operand)
{
    return job->node->inputs[operand]->shape;
}

static bool is_fp8(const sn_job *job)
{
    return job->node->inputs[SN_Q]->dtype == SN_U8;
}

static bool has_fp8_values(const sn_job *job)
{
    return job->node->inputs[SN_V]->dtype == SN_U8;
}

/* A head's width in 16-bit elements, which is how the loops count bytes too. */
static int depth_of(const sn_value *value)
{
    return (int)value->shape[WIDTH].value >> (value->dtype == SN_U8);
}

/* The columns of the second product. */
static int channels_of(const sn_job *job)
{
    return (int)shape_of(job, SN_Q)[WIDTH].value + has_fp8_values(job) * SN_ONES_ROWS;
}

/* Of so many tiles of queries, and so many of keys and of values. */
static int shared_bytes(const sn_job *job, const sn_tile *tile, int queries, int stages)
{
    return 2 * ((queries * tile->m + stages * tile->n) * depth_of(job->node->inputs[SN_Q]) +
                stages * tile->n * (channels_of(job) >> has_fp8_values(job)));
}

static bool is_causal(const sn_job *job)
{
    return sn_node_number(job->node, "causal") != 0;
}

static sn_status summarise(sn_job_summary *out, const sn_lowering *l, const sn_job *job)
{
    const sn_dim *q = shape_of(job, SN_Q), *k = shape_of(job, SN_K);
    int64_t width = q[WIDTH].value;

    *out =
        (sn_job_summary){job->node->outputs[0]->name, .rows = sn_dim_product(l->arena, q, 2).text};
    if (width > 128)
        return sn_fail(l->err, SN_ERR_UNSUPPORTED,
                       "%s: attention that is causal, masked or grouped takes heads of up to 128, "
                       "not %" PRId64,
                       out->name, width);
    if (!(sn_node_number(job->node, "scale") > 0))
        return sn_fail(l->err, SN_ERR_UNSUPPORTED, "%s: attention needs a positive scale",
                       out->name);
    out->label = sn_arena_printf(l->arena, "%sattention %" PRId64 "x%" PRId64,
                                 is_fp8(job) ? "fp8 " : "", q[HEADS].value, width);
    out->shape = sn_arena_printf(l->arena, "%s, %s by %s%s", out->label, q[TOKENS].text,
                                 k[TOKENS].text, is_causal(job) ? ", causal" : "");
    out->flops = sn_arena_printf(l->arena, "%s*(%s)*%" PRId64, out->rows, k[TOKENS].text,
                                 (is_causal(job) ? 2 : 4) * q[HEADS].value * width);
    return SN_OK;
}

static void add(sn_tiles *out, const sn_lowering *l, sn_tile tile, int registers)
{
    tile.name = sn_arena_printf(l->arena, "%dx%d", tile.m, tile.n);
    tile.resident = sn_chip_resident(l->chip, tile.threads, registers, tile.shared);
    if (tile.resident)
        *SN_PUSH(l->arena, out->items, out->count) = tile;
}

/* A thread's share of the scores, of them again as weights, and of the output, twice for e4m3. */
static int registers_of(const sn_job *job, int n)
{
    return has_fp8_values(job) ? 5 * n / 8 + channels_of(job) : 3 * n / 4 + channels_of(job) / 2;
}

static int hopper_shared(const sn_job *job, const sn_tile *tile, int queries)
{
    return shared_bytes(job, tile, queries, tile->stages) + 16 * queries + 32 * tile->stages;
}

static void list_hopper(sn_tiles *out, const sn_lowering *l, const sn_job *job)
{
    static const int shapes[][2] = {{64, 64},   {64, 128},  {128, 64}, {128, 80},
                                    {128, 128}, {128, 176}, {192, 128}};

    for (size_t i = 0; i < SN_COUNT(shapes); i++) {
        sn_tile tile = {.m = shapes[i][0], .n = shapes[i][1], .stages = 2, .query_stages = 1};
        int registers = registers_of(job, tile.n) + LOOP_REGISTERS;
        bool lends = tile.m > 64 && registers > sn_chip_registers(2 * tile.m + 32, 1);

        if ((has_fp8_values(job) && SN_VALUES_CHUNK % tile.n) ||
            (tile.m == 192 &&
             registers_of(job, tile.n) + LEAST_LOOP_REGISTERS > sn_chip_lent_registers(tile.m)))
            continue;
        tile.stages += has_fp8_values(job);
        tile.threads = 2 * tile.m + (lends ? 128 : 32);
        registers = lends ? sn_chip_registers(tile.threads, 1) : MIN(255, registers);
        /* The next tile's queries come early, where that crowds out no other block. */
        tile.query_stages +=
            !is_causal(job) &&
            sn_chip_resident(l->chip, tile.threads, registers, hopper_shared(job, &tile, 2)) ==
                sn_chip_resident(l->chip, tile.threads, registers, hopper_shared(job, &tile, 1));
        tile.shared = hopper_shared(job, &tile, tile.query_stages);
        add(out, l, tile, registers);
    }
}

static void list_portable(sn_tiles *out, const sn_lowering *l, const sn_job *job)
{
    for (int m = 64; m <= 128; m *= 2)
        for (int n = 32; n <= 128; n *= 2) {
            sn_tile tile = {.m = m, .n = n, .threads = 128};
            int registers = m / 64 * registers_of(job, n) + LOOP_REGISTERS;

            tile.shared = shared_bytes(job, &tile, 1, 1);
            /* Scores and weights are not all alive at once, so a little over the limit still fits.
             */
            if (registers <= 280)
                add(out, l, tile, MIN(registers, 255));
        }
}

/* A prefix's keys fill blocks of their own. */
static double prefix_length(const sn_lowering *l, const sn_job *job, const sn_binding *point)
{
    const sn_value *operands[SN_ATTENTION_OPERANDS], *const *prefix = &operands[SN_PREFIX_K];

    sn_attention_operands(operands, l->graph, job->node);
    return *prefix ? sn_lowering_eval(l, (*prefix)->shape[TOKENS].text, point) : 0;
}

static double cost(const sn_lowering *l, const sn_job *job, const sn_tile *tile,
                   const sn_binding *point)
{
    const sn_dim *q = shape_of(job, SN_Q);
    double queries = sn_lowering_eval(l, q[TOKENS].text, point), m = tile->m, n = tile->n;
    double keys = sn_lowering_eval(l, shape_of(job, SN_K)[TOKENS].text, point);
    double width = (double)q[WIDTH].value;
    double blocks =
        sn_lowering_eval(l, q[BATCH].text, point) * (double)q[HEADS].value * ceil(queries / m);
    double turns = ceil(blocks / l->chip->sms), together = fmin(turns, tile->resident);
    double prefix = prefix_length(l, job, point);
    double steps = ceil(prefix / n) + ceil((keys - prefix) / n);
    double products = (4 - is_fp8(job) - has_fp8_values(job)) * m * n * width / l->chip->operations;
    /* A third warpgroup fills the gaps in the softmax, and has the longer start and end. */
    double softmax = (m * n / 14 + m * width / 100 + 100) * (tile->m == 192 ? 0.68 : 1);
    double ends = !l->chip->hopper ? 1200 : tile->m == 192 ? 4300 : 2400;
    bool overlaps = tile->threads * together > 256;

    if (is_causal(job) && turns > 1)
        steps = fmax(1, steps - (queries - m) / n / 2);
    /* A lone warpgroup reads shared memory more for each product. */
    if (l->chip->hopper)
        products *= tile->m == 64 ? 1.35 : 1;
    else
        products = hypot(products, 8 * n * width / 64 + m * width / 64);
    return 2500 + turns * (steps * (overlaps ? hypot(products, softmax) : products + softmax) +
                           ends / together);
}

/* Sets the config, and gives the call that takes these operands' texts. */
static void write_common(sn_unit *unit, const sn_job *job, const sn_tile *tile,
                         const sn_value *const *operands, const char *const *texts)
{
    const sn_dim *q = shape_of(job, SN_Q), *k = shape_of(job, SN_K);
    const sn_value *bias = operands[SN_BIAS];
    const sn_lowering *l = unit->l;

    sn_unit_define(unit, "M", tile->m);
    sn_unit_define(unit, "N", tile->n);
    sn_unit_define(unit, "WIDTH", q[WIDTH].value);
    sn_unit_define(unit, "DEPTH", depth_of(operands[SN_Q]));
    sn_unit_define(unit, "FP8_VALUES", has_fp8_values(job));
    sn_unit_define(unit, "FP8_RESULT", job->node->outputs[0]->dtype == SN_U8);
    sn_unit_define(unit, "HEADS", q[HEADS].value);
    sn_unit_define(unit, "KV_HEADS", k[HEADS].value);
    sn_unit_define(unit, "CAUSAL", is_causal(job));
    sn_unit_define(unit, "MASKED", operands[SN_MASK] != NULL);
    sn_unit_define(unit, "SPANS", operands[SN_SPANS] != NULL);
    sn_unit_define(unit, "BIAS_HEADS", bias ? bias->shape[1].value : 0);
    sn_unit_define(unit, "PREFIX", operands[SN_PREFIX_K] != NULL);
    sn_buf_printf(&unit->config, "static constexpr float SCALE = %s;\n",
                  sn_float_code(unit->arena, sn_node_number(job->node, "scale")));
    unit->call = sn_arena_printf(
        unit->arena,
        "attention<C>(%s, %s, %s, %s, %s, {%s, %s, %s, @{%s}, @{%s}, @{%s}, @{%s}, @{%s}, %s, "
        "@{%s}, @{%s}%s})",
        texts[SN_Q], texts[SN_K], texts[SN_V], texts[operands[SN_PREFIX_K] ? SN_PREFIX_K : SN_K],
        texts[operands[SN_PREFIX_V] ? SN_PREFIX_V : SN_V],
        sn_buffer_code(unit->arena, job->writes[0]), sn_value_code(l, operands[SN_MASK]),
        sn_value_code(l, operands[SN_SPANS]), q[BATCH].text, q[TOKENS].text,
        operands[SN_PREFIX_K] ? operands[SN_PREFIX_K]->shape[TOKENS].text : "0", k[TOKENS].text,
        operands[SN_SPANS] ? operands[SN_SPANS]->shape[BATCH].text : "0", sn_value_code(l, bias),
        bias ? bias->shape[0].text : "0", bias ? bias->shape[2].text : "0",
        is_fp8(job) ? sn_arena_printf(unit->arena, ", %s, %s, %s", sn_value_code(l, operands[SN_Q]),
                                      sn_value_code(l, operands[SN_KEY_SCALES]),
                                      sn_value_code(l, operands[SN_VALUE_TERMS]))
                    : "");
    unit->grid[0] = sn_arena_printf(unit->arena, "(%s)*%" PRId64 "*cdiv(%s,%d)", q[BATCH].text,
                                    q[HEADS].value, q[TOKENS].text, tile->m);
}

/* Of [batch, rows, columns] in 16-bit elements, a box of `down` rows and up to 64 of `across`. */
static const char *map_rows(sn_unit *unit, const sn_value *value, const char *rows,
                            const char *columns, int down, int across)
{
    const char *pitch = sn_arena_printf(unit->arena, "2*%s", columns);
    int slab = MIN(across, 64);

    return sn_unit_map(
        unit, &(sn_tensor_map){sn_lowering_buffer(unit->l, value),
                               3,
                               2 * slab,
                               {columns, rows, value->shape[BATCH].text},
                               {pitch, sn_arena_printf(unit->arena, "(%s)*%s", rows, pitch)},
                               {slab, down, 1}});
}

static const char *map_heads(sn_unit *unit, const sn_value *value, int tokens)
{
    return map_rows(
        unit, value, value->shape[TOKENS].text,
        sn_arena_printf(unit->arena, "%" PRId64, value->shape[HEADS].value * depth_of(value)),
        tokens, depth_of(value));
}

/* Values in e4m3 are [batch, heads, channels, keys]. */
static const char *map_fp8_values(sn_unit *unit, const sn_value *v, int keys)
{
    return map_rows(unit, v, sn_dim_product(unit->arena, v->shape + 1, 2).text,
                    sn_arena_printf(unit->arena, "(%s)/2", v->shape[3].text),
                    (int)v->shape[2].value, keys / 2);
}

static void write_hopper(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const sn_value *operands[SN_ATTENTION_OPERANDS];
    const char *maps[SN_ATTENTION_OPERANDS] = {0};

    sn_attention_operands(operands, unit->l->graph, job->node);
    for (int i = 0; i < SN_ATTENTION_OPERANDS; i++)
        if (i == SN_V && has_fp8_values(job))
            maps[i] = map_fp8_values(unit, operands[i], tile->n);
        else if (operands[i] && (i < SN_MASK || i >= SN_PREFIX_K))
            maps[i] = map_heads(unit, operands[i], i == SN_Q ? tile->m : tile->n);
    write_common(unit, job, tile, operands, maps);
    sn_unit_define(unit, "STAGES", tile->stages);
    sn_unit_define(unit, "QUERY_STAGES", tile->query_stages);
    sn_unit_define(unit, "THREADS", tile->threads);
    sn_unit_define(unit, "LENT", sn_chip_lent_registers(tile->m));
    unit->header = "attention_hopper.cuh";
    unit->fp8 = is_fp8(job);
    unit->wgmma[0] = tile->n;
    unit->wgmma[1] = channels_of(job);
    /* Causal tiles differ in length, so the card deals them out as its multiprocessors come free.
     */
    if (!is_causal(job))
        unit->grid[0] =
            sn_arena_printf(unit->arena, "min(%s,sms*%d)", unit->grid[0], tile->resident);
}

static void write_portable(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const sn_value *operands[SN_ATTENTION_OPERANDS];
    const char *pointers[SN_ATTENTION_OPERANDS];

    sn_attention_operands(operands, unit->l->graph, job->node);
    for (int i = 0; i < SN_ATTENTION_OPERANDS; i++)
        pointers[i] =
            sn_arena_printf(unit->arena, "(const real *)%s", sn_value_code(unit->l, operands[i]));
    write_common(unit, job, tile, operands, pointers);
    unit->header = "attention_portable.cuh";
}

const sn_job_kind sn_job_hopper_attention = {"attention", summarise, list_hopper, cost,
                                             write_hopper};
const sn_job_kind sn_job_portable_attention = {"attention", summarise, list_portable, cost,
                                               write_portable};
