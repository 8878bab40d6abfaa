#include "builders/compiler/unit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *sn_buffer_code(sn_arena *arena, const sn_buffer *buffer)
{
    return buffer ? sn_arena_printf(arena, "${%zu}", buffer->id) : "nullptr";
}

const char *sn_value_code(const sn_lowering *l, const sn_value *value)
{
    return sn_buffer_code(l->arena, sn_lowering_buffer(l, value));
}

const char *sn_dtype_code(sn_dtype dtype)
{
    return dtype == SN_I64 ? "i64" : dtype == SN_F32 ? "float" : dtype == SN_U8 ? "u8" : "real";
}

const char *sn_float_code(sn_arena *arena, double number)
{
    return sn_arena_printf(arena, "(float)%a", number);
}

void sn_unit_define(sn_unit *unit, const char *name, int64_t value)
{
    sn_buf_printf(&unit->config, "static constexpr int %s = %" PRId64 ";\n", name, value);
}

static cJSON *add_argument(sn_unit *unit, const char *kind, cJSON *value)
{
    cJSON *argument = cJSON_CreateObject();

    cJSON_AddItemToObjectCS(argument, kind, value);
    cJSON_AddItemToArray(unit->args, argument);
    return argument;
}

static cJSON *buffer_json(const sn_buffer *buffer)
{
    cJSON *pair = cJSON_CreateArray();

    cJSON_AddItemToArray(pair, cJSON_CreateString(buffer->kind));
    cJSON_AddItemToArray(pair, cJSON_CreateNumber((double)buffer->index));
    return pair;
}

const char *sn_unit_map(sn_unit *unit, const sn_tensor_map *map)
{
    cJSON *argument = add_argument(unit, "map", buffer_json(map->buffer));

    cJSON_AddNumberToObject(argument, "element", 2);
    cJSON_AddItemToObject(argument, "dims", cJSON_CreateStringArray(map->dims, map->rank));
    cJSON_AddItemToObject(argument, "strides",
                          cJSON_CreateStringArray(map->strides, map->rank - 1));
    cJSON_AddItemToObject(argument, "box", cJSON_CreateIntArray(map->box, map->rank));
    cJSON_AddNumberToObject(argument, "swizzle", map->swizzle);
    if (*map->steps) {
        cJSON_AddItemToObject(argument, "steps", cJSON_CreateIntArray(map->steps, 2));
        cJSON_AddItemToObject(argument, "corners", cJSON_CreateIntArray(map->corners, 4));
    }
    return sn_arena_printf(unit->arena, "&map%d", cJSON_GetArraySize(unit->args) - 1);
}

void sn_unit_pointer(sn_unit *unit, const sn_buffer *buffer)
{
    add_argument(unit, "pointer", buffer_json(buffer));
}

void sn_unit_integer(sn_unit *unit, const char *kind, const char *expression)
{
    add_argument(unit, kind, cJSON_CreateString(expression));
}

const char *sn_unit_parts(sn_unit *unit, const sn_job *job)
{
    const char *list = "";

    for (size_t i = 0; i < job->part_count; i++)
        list = sn_arena_printf(unit->arena, "%s, Part%zu", list, i);
    return list;
}

typedef struct arguments {
    sn_words marks, declarations;
} arguments;

static size_t number_of(arguments *all, sn_unit *unit, const char *mark)
{
    const char *type = "u32 ";
    size_t number = 0;

    while (number < all->marks.count && strcmp(all->marks.items[number], mark) != 0)
        number++;
    if (number < all->marks.count)
        return number;
    if (*mark == '$') {
        const sn_buffer *buffer = unit->l->buffers[strtoul(mark + 2, NULL, 10)];

        sn_unit_pointer(unit, buffer);
        type = sn_arena_printf(unit->arena, "%s *", sn_dtype_code(buffer->value->dtype));
    } else {
        sn_unit_integer(unit, "i32", mark + 2);
    }
    sn_words_add(&all->marks, unit->arena, mark);
    sn_words_add(&all->declarations, unit->arena,
                 sn_arena_printf(unit->arena, "%sa%zu", type, number));
    return number;
}

static void add_filled(sn_buf *out, arguments *all, sn_unit *unit, const char *text)
{
    for (size_t plain; text[plain = strcspn(text, "$@")];) {
        int length = (int)strcspn(text + plain, "}");

        sn_buf_add(out, text, plain);
        sn_buf_printf(
            out, "args.a%zu",
            number_of(all, unit, sn_arena_printf(unit->arena, "%.*s", length, text + plain)));
        text += plain + length + 1;
    }
    sn_buf_printf(out, "%s", text);
}

static void add_entry(sn_buf *out, const sn_unit *unit, const arguments *all, int maps,
                      const char *entry)
{
    sn_buf_printf(out, "extern \"C\" __global__ void __launch_bounds__(%d, %d)", unit->block[0],
                  unit->resident);
    if (unit->cluster > 1)
        sn_buf_printf(out, " __cluster_dims__(%d, 1, 1)", unit->cluster);
    sn_buf_printf(out, "\n%s(", entry);
    for (int i = 0; i < maps; i++)
        sn_buf_printf(out, "const __grid_constant__ Map map%d, ", i);
    for (size_t i = 0; i < all->marks.count; i++)
        sn_buf_printf(out, "%s%s", i ? ", " : "", all->declarations.items[i]);
    sn_buf_printf(out, ")\n{\nconst Args args = {");
    for (size_t i = 0; i < all->marks.count; i++)
        sn_buf_printf(out, "a%zu, ", i);
    sn_buf_printf(out, "};\n");
}

const char *sn_unit_body(sn_unit *unit, const sn_job *job, const char *entry)
{
    int maps = cJSON_GetArraySize(unit->args);
    sn_buf parts = {0}, call = {0}, out = {0};
    arguments all = {0};
    const char *body;

    for (size_t i = 0; i < job->part_count; i++)
        add_filled(&parts, &all, unit, job->parts[i]->code);
    add_filled(&call, &all, unit, unit->call);
    sn_buf_printf(&out, "struct C {\n%s};\nstruct Args {\n", sn_buf_text(&unit->config));
    for (size_t i = 0; i < all.marks.count; i++)
        sn_buf_printf(&out, "%s;\n", all.declarations.items[i]);
    sn_buf_printf(&out, "};\n%s", sn_buf_text(&parts));
    add_entry(&out, unit, &all, maps, entry);
    body = sn_arena_printf(unit->arena, "%s%s;\n}\n", sn_buf_text(&out), sn_buf_text(&call));
    sn_buf_free(&parts);
    sn_buf_free(&call);
    sn_buf_free(&out);
    return body;
}

static void add_wgmma(sn_buf *out, int width, bool held, bool fp8)
{
    int sums = width / 2;

    sn_buf_printf(out,
                  "static SN_DEVICE void %s(float (&d)[%d], %s) {\n"
                  "asm volatile(\"{ .reg .pred p; setp.ne.b32 p, %%%d, 0; "
                  "wgmma.mma_async.sync.aligned.m64n%d%s {",
                  held ? "held" : "shared", sums,
                  held ? "const u32 *a, u64 b, int add" : "u64 a, u64 b, int add", sums, width,
                  fp8 ? "k32.f32.e4m3.e4m3" : "k16.f32.\" SN_REAL \".\" SN_REAL \"");
    for (int i = 0; i < sums; i++)
        sn_buf_printf(out, "%s%%%d", i ? ", " : "", i);
    if (held)
        sn_buf_printf(out, "}, {%%%d, %%%d, %%%d, %%%d}, %%%d, p, 1, 1%s; }\" :", sums + 2,
                      sums + 3, sums + 4, sums + 5, sums + 1, fp8 ? "" : ", 1");
    else
        sn_buf_printf(out, "}, %%%d, %%%d, p, 1, 1%s; }\" :", sums + 2, sums + 1,
                      fp8 ? "" : ", 0, 0");
    for (int i = 0; i < sums; i++)
        sn_buf_printf(out, "%s \"+f\"(d[%d])", i ? "," : "", i);
    sn_buf_printf(out, " : %s);\n}\n",
                  held ? "\"r\"(add), \"l\"(b), \"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3])"
                       : "\"r\"(add), \"l\"(b), \"l\"(a)");
}

const char *sn_unit_prelude(const sn_unit *unit)
{
    sn_buf out = {0};
    const char *prelude;

    sn_buf_printf(&out, "#define SN_BF16 %d\n#include \"%s\"\n", unit->l->graph->dtype == SN_BF16,
                  unit->header);
    for (int i = 0; i < 2; i++) {
        int width = unit->wgmma[i];

        if (!width || (i && width == unit->wgmma[0]))
            continue;
        sn_buf_printf(&out, "template <> struct Wgmma<%d> {\n", width);
        for (int held = 0; held < 2; held++)
            if (unit->wgmma[held] == width)
                add_wgmma(&out, width, held, unit->fp8);
        sn_buf_printf(&out, "};\n");
    }
    prelude = sn_arena_strdup(unit->arena, sn_buf_text(&out));
    sn_buf_free(&out);
    return prelude;
}
