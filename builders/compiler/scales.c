#include "builders/compiler/scales.h"

#include <string.h>

#include "runtime/base/suggest.h"
#include "runtime/graph/op.h"

static sn_status check_readers(const sn_lowering *l, const sn_job *job)
{
    for (size_t i = 0; !job->part_count && i < job->read_count; i++)
        if (job->reads[i]->scale)
            return sn_fail(l->err, SN_ERR_UNSUPPORTED,
                           "%s cannot take a scale, as %s reads it; build it in bf16",
                           sn_site_name(l->arena, job->reads[i]->value->name), job->node->op->name);
    return SN_OK;
}

sn_status sn_scales_apply(sn_scales *scales, const sn_lowering *l)
{
    for (size_t i = 0; scales->given && i < l->job_count; i++) {
        const sn_job *job = l->jobs[i];

        SN_TRY(check_readers(l, job));
        for (size_t j = 0; j < job->part_count; j++) {
            sn_buffer *buffer = job->parts[j]->to;
            const char *name = sn_site_name(l->arena, buffer->value->name);
            const cJSON *scale = sn_json_get(scales->given, name);

            if (strcmp(buffer->kind, "slot") != 0)
                continue;
            if (!sn_words_has(scales->names, name))
                sn_words_add(&scales->names, l->arena, name);
            buffer->scale = scale && buffer->value->dtype == SN_F16 ? scale->valuedouble : 0;
        }
    }
    return SN_OK;
}

sn_status sn_scales_finish(const sn_scales *scales, sn_error *err)
{
    const cJSON *scale;

    cJSON_ArrayForEach (scale, scales->given)
        if (!sn_words_has(scales->names, scale->string)) {
            sn_error_set(err, SN_ERR_INVALID, "no value called %s is kept between kernels",
                         scale->string);
            if (scales->names.count)
                sn_error_suggest(err, scale->string, scales->names.items);
            return SN_ERR_INVALID;
        }
    return SN_OK;
}
