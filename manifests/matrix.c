#include "manifests/matrix.h"

#include <string.h>

#include "runtime/base/expr.h"
#include "runtime/base/suggest.h"
#include "runtime/base/target.h"

enum { MOST_AXES = 14, MOST_COMBINATIONS = 5000000, LONGEST_STEM = 1000, OTHER_RANK = 3 };

static int rank_of(const char *axis)
{
    static const char *const order[] = {"batch", "seq", "dims", "", "dtype", "arch"};

    for (int rank = 0; rank < (int)SN_COUNT(order); rank++)
        if (!strcmp(order[rank], axis))
            return rank;
    return OTHER_RANK;
}

static sn_status check_name(const sn_json *doc, const cJSON *node, sn_error *err)
{
    static const char *taken[] = {SN_TAKEN_NAMES};
    const char *name = node->string;

    if (!*name || name[sn_expr_name_length(name)] || strchr(name, '.'))
        return sn_json_fail(err, doc, node, "an axis's name may hold only letters, digits and _");
    if (sn_words_has((sn_words){taken, SN_COUNT(taken)}, name))
        return sn_json_fail(err, doc, node, "{%s} means something else; rename the axis", name);
    return SN_OK;
}

static sn_status read_value(sn_matrix_axis *axis, sn_arena *arena, const sn_json *doc,
                            const cJSON *node, sn_error *err)
{
    sn_coordinate *value = SN_PUSH(arena, axis->values, axis->count);
    int64_t min, max;

    SN_TRY(sn_coordinate_read(value, arena, axis->name, doc, node, err));
    if (!strcmp(axis->name, "dims") && !cJSON_IsObject(value->json) &&
        (!cJSON_IsArray(value->json) || cJSON_GetArraySize(value->json) != 2 ||
         value->json->child->valuedouble < 1 || value->json->child->next->valuedouble < 1))
        return sn_json_fail(err, doc, node,
                            "must be a height and a width, as in \"dims\": [[768, 1344]]");
    if (rank_of(axis->name) < 2 && !cJSON_IsString(value->json) &&
        (!sn_coordinate_bounds(&min, &max, value) || min < 1))
        return sn_json_fail(err, doc, node, "must be a whole number above 0, or a range of them");
    return SN_OK;
}

/* An axis that the base has keeps its place among those of its rank. */
static sn_matrix_axis *place_axis(sn_matrix *matrix, sn_arena *arena, const char *name)
{
    size_t at;

    for (at = 0; at < matrix->axis_count; at++)
        if (!strcmp(matrix->axes[at].name, name))
            return &matrix->axes[at];
    SN_PUSH(arena, matrix->axes, matrix->axis_count);
    for (; at && rank_of(matrix->axes[at - 1].name) > rank_of(name); at--)
        matrix->axes[at] = matrix->axes[at - 1];
    return &matrix->axes[at];
}

static sn_status read_axis(sn_matrix *matrix, sn_arena *arena, const sn_json *doc,
                           const cJSON *node, sn_error *err)
{
    sn_matrix_axis *axis;

    SN_TRY(check_name(doc, node, err));
    axis = place_axis(matrix, arena, node->string);
    *axis = (sn_matrix_axis){node->string, node};
    if (!cJSON_IsArray(node))
        return read_value(axis, arena, doc, node, err);
    for (const cJSON *child = node->child; child; child = child->next)
        SN_TRY(read_value(axis, arena, doc, child, err));
    if (!axis->count)
        memmove(axis, axis + 1,
                (size_t)(matrix->axes + --matrix->axis_count - axis) * sizeof *axis);
    return SN_OK;
}

static sn_status read_exclusions(sn_matrix *matrix, sn_arena *arena, const sn_json *doc,
                                 const cJSON *node, sn_error *err)
{
    bool lone = cJSON_IsObject(node);

    if (!node)
        return SN_OK;
    SN_TRY(lone ? SN_OK : sn_json_array(&node, doc, node, NULL, err));
    for (const cJSON *child = lone ? node : node->child; child; child = lone ? NULL : child->next) {
        if (!cJSON_IsObject(child) || !child->child)
            return sn_json_fail(err, doc, child, "must be an object that gives values by axis");
        *SN_PUSH(arena, matrix->exclusions, matrix->exclusion_count) = child;
    }
    return SN_OK;
}

sn_status sn_matrix_read(sn_matrix *out, sn_arena *arena, const sn_matrix *base, const sn_json *doc,
                         const cJSON *owner, sn_error *err)
{
    const cJSON *node = sn_json_get(owner, "matrix");

    *out = (sn_matrix){0};
    for (size_t i = 0; i < base->axis_count; i++)
        *SN_PUSH(arena, out->axes, out->axis_count) = base->axes[i];
    for (size_t i = 0; i < base->exclusion_count; i++)
        *SN_PUSH(arena, out->exclusions, out->exclusion_count) = base->exclusions[i];
    SN_TRY(read_exclusions(out, arena, doc, sn_json_get(owner, "exclude"), err));
    if (!node)
        return SN_OK;
    SN_TRY(sn_json_object(&node, doc, node, NULL, err));
    for (const cJSON *child = node->child; child && out->axis_count <= MOST_AXES + base->axis_count;
         child = child->next)
        SN_TRY(strcmp(child->string, "exclude") != 0
                   ? read_axis(out, arena, doc, child, err)
                   : read_exclusions(out, arena, doc, child, err));
    if (out->axis_count > MOST_AXES)
        return sn_json_fail(err, doc, node, "has more than %d axes", MOST_AXES);
    return SN_OK;
}

sn_status sn_matrix_check_exclusions(const sn_matrix *matrix, size_t first, sn_words axes,
                                     const sn_json *doc, sn_error *err)
{
    for (size_t i = first; i < matrix->exclusion_count; i++)
        for (const cJSON *term = matrix->exclusions[i]->child; term; term = term->next)
            if (!sn_words_has(axes, term->string)) {
                sn_status st = sn_json_fail(err, doc, term, "there is no such axis");

                if (axes.count)
                    sn_error_suggest(err, term->string, axes.items);
                return st;
            }
    return SN_OK;
}

/* A list is one tuple where the axis has tuples and the list has numbers; else it is a choice. */
static sn_status read_term(sn_words *out, sn_arena *arena, const sn_matrix_axis *axis,
                           const sn_json *doc, const cJSON *term, sn_error *err)
{
    bool one =
        !cJSON_IsArray(term) || (cJSON_IsArray(axis->values->json) && cJSON_IsNumber(term->child));

    for (const cJSON *node = one ? term : term->child; node; node = one ? NULL : node->next) {
        sn_coordinate value;

        SN_TRY(sn_coordinate_read(&value, arena, axis->name, doc, node, err));
        sn_words_add(out, arena, value.text);
    }
    return SN_OK;
}

/* For each axis the values that it names; none for any. */
typedef struct exclusion {
    sn_words values[MOST_AXES];
} exclusion;

/* One that names an axis which the model lacks does not apply to it. */
static sn_status compile_exclusions(exclusion **out, size_t *count, sn_arena *arena,
                                    const sn_matrix *matrix, const sn_json *doc, sn_error *err)
{
    for (size_t i = 0; i < matrix->exclusion_count; i++) {
        int unmatched = cJSON_GetArraySize(matrix->exclusions[i]);
        exclusion rule = {0};

        for (size_t j = 0; j < matrix->axis_count; j++) {
            const cJSON *term = sn_json_get(matrix->exclusions[i], matrix->axes[j].name);

            if (term)
                SN_TRY(read_term(&rule.values[j], arena, &matrix->axes[j], doc, term, err));
            unmatched -= rule.values[j].count > 0;
        }
        if (!unmatched)
            *SN_PUSH(arena, *out, *count) = rule;
    }
    return SN_OK;
}

static bool is_excluded(const sn_artifact *artifact, const exclusion *rules, size_t count)
{
    for (const exclusion *rule = rules; count--; rule++) {
        size_t at = 0;

        while (
            at < artifact->axis_count &&
            (!rule->values[at].count || sn_words_has(rule->values[at], artifact->axes[at]->text)))
            at++;
        if (at == artifact->axis_count)
            return true;
    }
    return false;
}

static const char *make_stem(sn_arena *arena, const char *name, const sn_artifact *artifact,
                             const char *const *prefixes)
{
    size_t size = strlen(name) + 1 + strlen(artifact->model->name) + 1;
    char *stem, *end;

    for (size_t i = 0; i < artifact->axis_count; i++)
        size += 1 + strlen(prefixes[i]) + strlen(artifact->axes[i]->text);
    stem = SN_NEW(arena, char, size);
    end = stpcpy(stpcpy(stpcpy(stem, name), "_"), artifact->model->name);
    for (size_t i = 0; i < artifact->axis_count; i++)
        end = stpcpy(stpcpy(stpcpy(end, "_"), prefixes[i]), artifact->axes[i]->text);
    return stem;
}

/* Graphs and sources give dtype and arch a meaning, where other builders take them as labels. */
static sn_status check_meaning(const sn_model *model, const sn_matrix *matrix, const sn_json *doc,
                               sn_error *err)
{
    bool graph = model->kind->packages, has_arch = false, has_dtype = false;

    for (const sn_matrix_axis *axis = matrix->axes; axis < matrix->axes + matrix->axis_count;
         axis++) {
        bool arch = !strcmp(axis->name, "arch"), dtype = !strcmp(axis->name, "dtype");

        has_arch |= arch;
        has_dtype |= dtype;
        for (const sn_coordinate *value = axis->values; value < axis->values + axis->count;
             value++) {
            const char *wanted = NULL;
            sn_target target;
            int64_t min, max;

            if (arch && !sn_target_parse(&target, value->text))
                wanted = "CUDA targets such as sm_80 and sm_90a";
            if (graph && dtype && strcmp(value->text, "fp16") != 0 &&
                strcmp(value->text, "bf16") != 0 && strcmp(value->text, "fp8") != 0)
                wanted = "fp16, bf16 or fp8";
            if (graph && !arch && !dtype && strcmp(axis->name, "dims") != 0 &&
                !sn_coordinate_bounds(&min, &max, value))
                wanted = "whole numbers or ranges";
            if (wanted)
                return sn_json_fail(err, doc, axis->node, "the %s model %s takes %s, not %s",
                                    model->kind->name, model->name, wanted, value->text);
        }
    }
    if (!has_arch || (graph && !has_dtype))
        return sn_json_fail(err, doc, model->entry, "needs an axis in its matrix such as %s",
                            has_arch ? "\"dtype\": [\"fp16\"]" : "\"arch\": [\"sm_80\"]");
    return SN_OK;
}

sn_status sn_matrix_count(size_t *sum, const sn_matrix *matrix, const sn_json *doc,
                          const cJSON *owner, sn_error *err)
{
    size_t own = 1;

    for (size_t i = 0; i < matrix->axis_count && own <= MOST_COMBINATIONS; i++)
        own *= matrix->axes[i].count;
    if ((*sum += own) > MOST_COMBINATIONS)
        return sn_json_fail(err, doc, owner, "the matrix has more than %d combinations",
                            MOST_COMBINATIONS);
    return SN_OK;
}

sn_status sn_matrix_expand(sn_manifest *manifest, sn_arena *arena, sn_model *model,
                           const sn_matrix *matrix, sn_error *err)
{
    const char *prefixes[MOST_AXES];
    size_t total = 1, rule_count = 0;
    exclusion *rules = NULL;

    if (model->kind->targets)
        SN_TRY(check_meaning(model, matrix, manifest->doc, err));
    SN_TRY(compile_exclusions(&rules, &rule_count, arena, matrix, manifest->doc, err));
    for (size_t i = 0; i < matrix->axis_count; i++) {
        int rank = rank_of(matrix->axes[i].name);

        prefixes[i] = rank == OTHER_RANK ? matrix->axes[i].name : rank ? "" : "bs";
        total *= matrix->axes[i].count;
    }
    for (size_t number = 0; number < total; number++) {
        sn_artifact artifact = {model, .axis_count = matrix->axis_count};

        artifact.axes = SN_NEW(arena, const sn_coordinate *, matrix->axis_count);
        for (size_t i = matrix->axis_count, rest = number; i--; rest /= matrix->axes[i].count)
            artifact.axes[i] = &matrix->axes[i].values[rest % matrix->axes[i].count];
        if (is_excluded(&artifact, rules, rule_count))
            continue;
        artifact.stem = make_stem(arena, manifest->name, &artifact, prefixes);
        if (strlen(artifact.stem) > LONGEST_STEM)
            return sn_json_fail(err, manifest->doc, model->entry,
                                "the stem %.60s... has over %d characters", artifact.stem,
                                LONGEST_STEM);
        *SN_PUSH(arena, manifest->artifacts, manifest->artifact_count) = artifact;
        model->artifact_count++;
    }
    if (!model->artifact_count)
        return sn_json_fail(err, manifest->doc, model->entry, "every combination is excluded");
    return SN_OK;
}
