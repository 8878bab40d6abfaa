#include "runtime/plan/plan.h"

#include <limits.h>
#include <string.h>

#include "runtime/base/dtype.h"
#include "runtime/base/expr.h"
#include "runtime/device/cublas.h"

typedef struct reader {
    sn_arena *arena;
    const sn_json *doc;
    sn_plan *plan;
    sn_error *err;
} reader;

static const char *const buffer_kinds[] = {"input", "output", "weight", "slot", "state", "fault"};

/* Points `array` at one zeroed element for each item of `list`, which may be absent. */
#define ALLOCATE(r, array, list)                                                                   \
    SN_ALLOCATE(array, (r)->arena, (size_t)cJSON_GetArraySize(list), (r)->err)

static const char *text_or(const cJSON *object, const char *key, const char *otherwise)
{
    const char *text = cJSON_GetStringValue(sn_json_get(object, key));

    return text ? text : otherwise;
}

static sn_status read_number(uint32_t *out, const reader *r, const cJSON *object, const char *key)
{
    int64_t value;

    SN_TRY(sn_json_int(&value, r->doc, object, key, r->err));
    if (value < 0 || value > INT_MAX)
        return sn_json_fail(r->err, r->doc, object, "%lld is out of range", (long long)value);
    *out = (uint32_t)value;
    return SN_OK;
}

static sn_status read_list(const cJSON **out, const reader *r, const cJSON *object, const char *key,
                           size_t count)
{
    SN_TRY(sn_json_array(out, r->doc, object, key, r->err));
    if ((size_t)cJSON_GetArraySize(*out) != count)
        return sn_json_fail(r->err, r->doc, *out, "must have %zu items", count);
    return SN_OK;
}

static sn_status read_numbers(uint32_t *out, const reader *r, const cJSON *object, const char *key,
                              size_t count)
{
    const cJSON *list, *item;

    SN_TRY(read_list(&list, r, object, key, count));
    cJSON_ArrayForEach (item, list)
        SN_TRY(read_number(out++, r, item, NULL));
    return SN_OK;
}

static sn_status read_texts(const char **out, const reader *r, const cJSON *object, const char *key,
                            size_t count)
{
    const cJSON *list, *item;

    SN_TRY(read_list(&list, r, object, key, count));
    cJSON_ArrayForEach (item, list)
        SN_TRY(sn_json_string(out++, r->doc, item, NULL, r->err));
    return SN_OK;
}

static sn_status read_words(sn_words *out, const reader *r, const cJSON *list)
{
    const cJSON *item;
    const char *text;

    cJSON_ArrayForEach (item, list) {
        SN_TRY(sn_json_string(&text, r->doc, item, NULL, r->err));
        if (!sn_words_add(out, r->arena, text))
            return sn_fail_memory(r->err);
    }
    return SN_OK;
}

sn_status sn_axes_read(sn_axes *out, const sn_json *doc, const cJSON *list, sn_error *err)
{
    const cJSON *item;

    out->count = 0;
    cJSON_ArrayForEach (item, list) {
        sn_axis *axis = &out->items[out->count];

        if (out->count++ == SN_MAX_AXES)
            return sn_json_fail(err, doc, list, "has more than %d axes", SN_MAX_AXES);
        SN_TRY(sn_json_string(&axis->name, doc, item, "name", err));
        SN_TRY(sn_json_int(&axis->min, doc, item, "min", err));
        SN_TRY(sn_json_int(&axis->max, doc, item, "max", err));
        axis->pad = cJSON_IsTrue(sn_json_get(item, "pad"));
    }
    return SN_OK;
}

int sn_axes_find(const sn_axes *axes, const char *name)
{
    for (size_t i = 0; i < axes->count; i++)
        if (!strcmp(axes->items[i].name, name))
            return (int)i;
    return -1;
}

static sn_status read_extent(sn_extent *out, const reader *r, const cJSON *node, bool fixed)
{
    if (cJSON_IsNumber(node)) {
        SN_TRY(sn_json_int(&out->number, r->doc, node, NULL, r->err));
        if (!(out->text = sn_arena_printf(r->arena, "%lld", (long long)out->number)))
            return sn_fail_memory(r->err);
    } else {
        SN_TRY(sn_json_string(&out->text, r->doc, node, NULL, r->err));
        if (sn_expr_eval(&out->number, out->text, NULL, 0, NULL))
            out->number = -1;
    }
    out->axis = sn_axes_find(&r->plan->axes, out->text);
    if (fixed && out->number < 0)
        return sn_json_fail(r->err, r->doc, node, "must be a fixed size");
    return SN_OK;
}

static sn_status read_port(sn_port *port, const reader *r, const cJSON *node, bool fixed)
{
    const cJSON *shape, *item, *fill = sn_json_get(node, "fill");
    const char *dtype;
    sn_tensor tensor;

    SN_TRY(read_words(&port->names, r, sn_json_get(node, "names")));
    if (port->names.count)
        port->name = port->names.items[0];
    else
        SN_TRY(sn_json_string(&port->name, r->doc, node, "name", r->err));
    SN_TRY(sn_json_string(&dtype, r->doc, node, "dtype", r->err));
    if (!sn_dtype_parse(&port->dtype, dtype))
        return sn_json_fail(r->err, r->doc, node, "has the unknown dtype %s", dtype);
    SN_TRY(sn_json_array(&shape, r->doc, node, "shape", r->err));
    if (cJSON_GetArraySize(shape) > SN_MAX_RANK)
        return sn_json_fail(r->err, r->doc, shape, "has more than %d extents", SN_MAX_RANK);
    cJSON_ArrayForEach (item, shape)
        SN_TRY(read_extent(&port->shape[port->rank++], r, item, fixed));
    port->passing = cJSON_IsTrue(sn_json_get(node, "passing"));
    port->encoded = cJSON_IsTrue(sn_json_get(node, "encoded"));
    if ((port->optional = fill))
        SN_TRY(sn_json_number(&port->fill, r->doc, fill, NULL, r->err));
    if (sn_json_get(node, "pad_fill"))
        SN_TRY(sn_json_number(&port->pad_fill, r->doc, node, "pad_fill", r->err));
    return fixed ? sn_port_tensor(&tensor, port, NULL, r->err) : SN_OK;
}

static sn_status read_ports(sn_ports *out, const reader *r, const cJSON *list, bool fixed)
{
    const cJSON *item;

    SN_TRY(ALLOCATE(r, out->items, list));
    cJSON_ArrayForEach (item, list)
        SN_TRY(read_port(&out->items[out->count++], r, item, fixed));
    return SN_OK;
}

static sn_status read_buffer(size_t *out, const reader *r, const sn_routine *routine,
                             const cJSON *node)
{
    const cJSON *pair;
    const char *kind;
    uint32_t index;

    SN_TRY(read_list(&pair, r, node, NULL, 2));
    SN_TRY(sn_json_string(&kind, r->doc, pair->child, NULL, r->err));
    SN_TRY(read_number(&index, r, pair->child->next, NULL));
    for (size_t i = 0; i < SN_BUFFER_KINDS; i++)
        if (!strcmp(kind, buffer_kinds[i]) &&
            (*out = routine->first[i] + index) < routine->first[i + 1])
            return SN_OK;
    return sn_json_fail(r->err, r->doc, node, "there is no %s %u", kind, index);
}

static sn_status read_windows(sn_argument *map, const reader *r, const cJSON *node)
{
    const cJSON *list, *item;
    int *corner = map->corners;

    SN_TRY(read_numbers(map->steps, r, node, "steps", SN_COUNT(map->steps)));
    SN_TRY(read_list(&list, r, node, "corners", SN_COUNT(map->corners)));
    cJSON_ArrayForEach (item, list)
        *corner++ = item->valueint;
    return map->rank == 4 ? SN_OK : sn_json_fail(r->err, r->doc, node, "must have 4 dims");
}

static sn_status read_map(sn_argument *map, const reader *r, const cJSON *node)
{
    map->rank = (uint32_t)cJSON_GetArraySize(sn_json_get(node, "dims"));
    if (map->rank < 1 || map->rank > SN_MAX_MAP_RANK)
        return sn_json_fail(r->err, r->doc, node, "must have 1 to %d dims", SN_MAX_MAP_RANK);
    SN_TRY(read_texts(map->dims, r, node, "dims", map->rank));
    SN_TRY(read_texts(map->strides, r, node, "strides", map->rank - 1));
    SN_TRY(read_numbers(map->box, r, node, "box", map->rank));
    SN_TRY(read_number(&map->element, r, node, "element"));
    SN_TRY(read_number(&map->swizzle, r, node, "swizzle"));
    if (__builtin_popcount(map->element) != 1 || map->element > 8)
        return sn_json_fail(r->err, r->doc, node, "its element must be 1, 2, 4 or 8 bytes");
    if (map->swizzle && map->swizzle != 32 && map->swizzle != 64 && map->swizzle != 128)
        return sn_json_fail(r->err, r->doc, node, "its swizzle must be 0, 32, 64 or 128");
    return sn_json_get(node, "steps") ? read_windows(map, r, node) : SN_OK;
}

static sn_status read_argument(sn_argument *arg, const reader *r, const sn_routine *routine,
                               const cJSON *node)
{
    static const char *const kinds[] = {"i32", "i64", "f32", "pointer", "map"};
    const cJSON *value = NULL;
    double number;

    for (size_t i = 0; !value && i < SN_COUNT(kinds); i++)
        value = sn_json_get(node, kinds[arg->kind = (sn_argument_kind)i]);
    if (!value)
        return sn_json_fail(r->err, r->doc, node, "is not a known kind of argument");
    if (arg->kind < SN_ARGUMENT_F32)
        return sn_json_string(&arg->expression, r->doc, value, NULL, r->err);
    if (arg->kind == SN_ARGUMENT_F32) {
        SN_TRY(sn_json_number(&number, r->doc, value, NULL, r->err));
        arg->number = (float)number;
        return SN_OK;
    }
    SN_TRY(read_buffer(&arg->buffer, r, routine, value));
    return arg->kind == SN_ARGUMENT_MAP ? read_map(arg, r, node) : SN_OK;
}

static sn_status read_product(sn_launch *launch, const reader *r, const cJSON *node)
{
    enum { POINTERS = 4, SIZES = 4 };
    bool fits = launch->argument_count == POINTERS + SIZES;

    for (size_t i = 0; fits && i < launch->argument_count; i++)
        fits = launch->arguments[i].kind == (i < POINTERS ? SN_ARGUMENT_POINTER : SN_ARGUMENT_I64);
    if (!fits || strcmp(text_or(node, "library", ""), SN_CUBLAS) != 0 ||
        !sn_dtype_parse(&launch->dtype, text_or(node, "dtype", "")))
        return sn_json_fail(r->err, r->doc, node, "is not a call of " SN_CUBLAS);
    launch->library = true;
    return SN_OK;
}

static sn_status read_launch(sn_launch *launch, const reader *r, const sn_routine *routine,
                             const cJSON *node)
{
    const cJSON *list = sn_json_get(node, "args"), *item;
    uint32_t kernel;

    *launch = (sn_launch){text_or(node, "name", "unnamed"), text_or(node, "class", "other"),
                          text_or(node, "flops", "0"), text_or(node, "bytes", "0"),
                          text_or(node, "when", "1")};
    SN_TRY(ALLOCATE(r, launch->arguments, list));
    cJSON_ArrayForEach (item, list)
        SN_TRY(read_argument(&launch->arguments[launch->argument_count++], r, routine, item));
    if (sn_json_get(node, "library"))
        return read_product(launch, r, node);
    SN_TRY(read_number(&kernel, r, node, "kernel"));
    if ((launch->kernel = kernel) >= r->plan->kernel_count)
        return sn_json_fail(r->err, r->doc, node, "there is no kernel %u", kernel);
    return read_texts(launch->grid, r, node, "grid", 3);
}

static void number_buffers(sn_routine *routine, const sn_plan *plan)
{
    const size_t counts[] = {routine->inputs.count,
                             routine->outputs.count,
                             plan->weights.count + plan->prepare.outputs.count,
                             routine->slots.count,
                             plan->state.count,
                             1};

    for (size_t i = 0; i < SN_BUFFER_KINDS; i++)
        routine->first[i + 1] = routine->first[i] + counts[i];
}

static sn_status read_routine(sn_routine *routine, const reader *r, const cJSON *node)
{
    const cJSON *list = sn_json_get(node, "launches"), *item;

    routine->json = node;
    SN_TRY(sn_json_string(&routine->name, r->doc, node, "name", r->err));
    SN_TRY(read_ports(&routine->inputs, r, sn_json_get(node, "inputs"), false));
    SN_TRY(read_ports(&routine->outputs, r, sn_json_get(node, "outputs"),
                      routine == &r->plan->prepare));
    SN_TRY(read_words(&routine->slots, r, sn_json_get(node, "slots")));
    number_buffers(routine, r->plan);
    SN_TRY(ALLOCATE(r, routine->launches, list));
    cJSON_ArrayForEach (item, list)
        SN_TRY(read_launch(&routine->launches[routine->launch_count++], r, routine, item));
    return SN_OK;
}

static sn_status read_kernel(sn_plan_kernel *kernel, const reader *r, const cJSON *node)
{
    SN_TRY(sn_json_string(&kernel->entry, r->doc, node, "entry", r->err));
    kernel->label = text_or(node, "label", kernel->entry);
    kernel->overlap = cJSON_IsTrue(sn_json_get(node, "overlap"));
    if (sn_json_get(node, "shared"))
        SN_TRY(read_number(&kernel->shared, r, node, "shared"));
    return read_numbers(kernel->block, r, node, "block", 3);
}

sn_status sn_plan_read(const sn_plan **out, sn_arena *arena, const sn_json *doc, sn_error *err)
{
    sn_plan *plan = SN_NEW(arena, sn_plan, 1);
    const reader *r = &(reader){arena, doc, plan, err};
    const cJSON *root = doc->root, *item;
    const cJSON *kernels = sn_json_get(root, "kernels"), *routines = sn_json_get(root, "functions");

    if (!plan)
        return sn_fail_memory(err);
    plan->json = root;
    SN_TRY(sn_axes_read(&plan->axes, doc, sn_json_get(root, "axes"), err));
    SN_TRY(read_ports(&plan->weights, r, sn_json_get(root, "weights"), true));
    SN_TRY(read_ports(&plan->state, r, sn_json_get(root, "state"), true));
    SN_TRY(read_words(&plan->faults, r, sn_json_get(root, "faults")));
    SN_TRY(ALLOCATE(r, plan->kernels, kernels));
    cJSON_ArrayForEach (item, kernels)
        SN_TRY(read_kernel(&plan->kernels[plan->kernel_count++], r, item));
    if ((item = sn_json_get(root, "prepare")))
        SN_TRY(read_routine(&plan->prepare, r, item));
    SN_TRY(ALLOCATE(r, plan->routines, routines));
    cJSON_ArrayForEach (item, routines)
        SN_TRY(read_routine(&plan->routines[plan->routine_count++], r, item));
    if (!plan->routine_count)
        return sn_json_fail(err, doc, root, "has no function");
    *out = plan;
    return SN_OK;
}

sn_status sn_plan_fault(const sn_plan *plan, int64_t number, int64_t value, sn_error *err)
{
    const char *message = (uint64_t)number - 1 < plan->faults.count
                              ? plan->faults.items[number - 1]
                              : "a kernel met the bad value {}";
    const char *mark = strstr(message, "{}");

    if (!mark)
        return sn_fail(err, SN_ERR_INVALID, "%s", message);
    return sn_fail(err, SN_ERR_INVALID, "%.*s%lld%s", (int)(mark - message), message,
                   (long long)value, mark + 2);
}

bool sn_point_equal(const sn_point *a, const sn_point *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (a->axes[i].value != b->axes[i].value)
            return false;
    return true;
}

sn_tensor sn_port_fixed(const sn_port *port)
{
    sn_tensor tensor = {port->name, port->dtype, port->rank};

    for (int i = 0; i < port->rank; i++)
        tensor.shape[i] = port->shape[i].number;
    return tensor;
}

sn_status sn_port_tensor(sn_tensor *out, const sn_port *port, const sn_point *point, sn_error *err)
{
    *out = sn_port_fixed(port);
    for (int i = 0; point && i < port->rank; i++) {
        const sn_extent *extent = &port->shape[i];

        if (extent->axis >= 0)
            out->shape[i] = point->axes[extent->axis].value;
        else if (extent->number < 0)
            SN_TRY(sn_expr_eval(&out->shape[i], extent->text, point->axes, point->count, err));
    }
    if (!sn_tensor_is_sound(out))
        return sn_fail(err, SN_ERR_INVALID, "%s would have an impossible size", port->name);
    return SN_OK;
}

void sn_error_append_port(sn_error *err, const sn_port *port)
{
    sn_error_append(err, "%s [", sn_dtype_name(port->dtype));
    for (int i = 0; i < port->rank; i++)
        sn_error_append(err, "%s%s", i ? ", " : "", port->shape[i].text);
    sn_error_append(err, "]");
}
